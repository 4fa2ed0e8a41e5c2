//! The bytes of some column chunks of a user's file, which may be in a bucket.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::base::error::Result;
use crate::data::steps;
use crate::storage::s3::PART;
use crate::storage::{mirror, overlap};

pub(in crate::formats) enum ColumnChunks {
    File(File),
    /// Each chunk, with its offset in the file.
    Fetched(Vec<(u64, Bytes)>),
}

impl ColumnChunks {
    pub(in crate::formats) fn open<'a>(
        path: &Path,
        chunks: impl IntoIterator<Item = &'a ColumnChunkMetaData>,
    ) -> Result<Self> {
        let Some(object) = mirror::object(path) else { return Ok(Self::File(File::open(path)?)) };
        let ranges = chunks.into_iter().map(ColumnChunkMetaData::byte_range).map(|(start, size)| start..start + size);
        let fetch = |range: Range<u64>| {
            let parts = overlap(steps(range.clone(), PART as u64).collect(), |part| Ok(object.range(part)?))?;
            Ok((range.start, parts.concat().into()))
        };
        overlap(ranges.collect(), fetch).map(Self::Fetched)
    }
}

/// The rest of the chunk in which `offset` lies.
fn rest(chunks: &[(u64, Bytes)], offset: u64) -> Result<Bytes, ParquetError> {
    let chunk = chunks.iter().find(|(start, bytes)| (*start..start + bytes.len() as u64).contains(&offset));
    let (start, bytes) = chunk.ok_or_else(|| ParquetError::EOF("a page lies outside its column".to_owned()))?;
    Ok(bytes.slice((offset - start) as usize..))
}

impl Length for ColumnChunks {
    fn len(&self) -> u64 {
        match self {
            Self::File(file) => file.len(),
            Self::Fetched(chunks) => chunks.iter().map(|(start, bytes)| start + bytes.len() as u64).max().unwrap_or(0),
        }
    }
}

impl ChunkReader for ColumnChunks {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match self {
            Self::File(file) => Box::new(file.get_read(start)?),
            Self::Fetched(chunks) => Box::new(rest(chunks, start)?.reader()),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match self {
            Self::File(file) => file.get_bytes(start, length),
            Self::Fetched(_) if length == 0 => Ok(Bytes::new()),
            Self::Fetched(chunks) => rest(chunks, start)?.get_bytes(0, length),
        }
    }
}
