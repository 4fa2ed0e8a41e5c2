//! The footer of an IPC file, which says where its record batches are.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, MetadataVersion, root_as_footer};
use arrow_schema::SchemaRef;

use crate::base::error::{Context, Error, Result};

/// The footer's length, and the magic.
const TRAILER: u64 = 10;

pub(super) struct Footer {
    pub schema: SchemaRef,
    pub version: MetadataVersion,
    pub dictionaries: Vec<Block>,
    pub batches: Vec<Block>,
}

pub(super) fn range_of(block: &Block) -> Range<u64> {
    let size = (block.metaDataLength() as u64).saturating_add(block.bodyLength() as u64);
    block.offset() as u64..(block.offset() as u64).saturating_add(size)
}

/// Part of a file that is in memory.
pub(super) fn part(file: &Buffer, range: Range<u64>) -> Result<Buffer> {
    if range.start > range.end || range.end > file.len() as u64 {
        return Err(Error::failed(format!(
            "it is cut off at offset {}, and should go on to {}",
            file.len(),
            range.end
        )));
    }
    Ok(file.slice_with_length(range.start as usize, (range.end - range.start) as usize))
}

pub(super) fn decode(decoder: &FileDecoder, block: &Block, bytes: &Buffer) -> Result<RecordBatch> {
    let place = || format!("the record batch at offset {}", block.offset());
    decoder.read_record_batch(block, bytes).context(place)?.ok_or("it is empty").context(place)
}

impl Footer {
    /// `read` gives part of the file, which has `size` bytes.
    pub(super) fn read(size: u64, read: impl Fn(Range<u64>) -> Result<Buffer>) -> Result<Self> {
        let cut = || Error::failed("it has no footer, and so is cut off");
        let end = size.checked_sub(TRAILER).ok_or_else(cut)?;
        let trailer = read(end..size)?.as_slice().try_into().map_err(|_| cut())?;
        let length = read_footer_length(trailer).map_err(|_| cut())?;
        let bytes = read(end.checked_sub(length as u64).ok_or_else(cut)?..end)?;
        let footer = root_as_footer(&bytes).map_err(|_| Error::failed("its footer is damaged"))?;
        let schema = footer.schema().ok_or_else(|| Error::failed("its footer has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(Error::failed("it is big-endian"));
        }
        Ok(Self {
            schema: Arc::new(try_fb_to_schema(schema).context(|| "its schema")?),
            version: footer.version(),
            dictionaries: footer.dictionaries().into_iter().flatten().copied().collect(),
            batches: footer.recordBatches().into_iter().flatten().copied().collect(),
        })
    }

    pub(super) fn decoder(&self) -> FileDecoder {
        FileDecoder::new(self.schema.clone(), self.version)
    }
}
