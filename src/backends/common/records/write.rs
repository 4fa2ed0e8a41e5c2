//! Writing shards of records, and their indexes.

use std::fs::{self, File};
use std::io::Write;

use flate2::write::GzEncoder;

use super::{Layout, RecordFormat};
use crate::backend::Writer;
use crate::data::{Batch, aligned};
use crate::error::{Context, Result};

/// Records are written once this many bytes of them wait, while they are still in the CPU's cache.
const FLUSH_AT: usize = 512 << 10;

pub(super) struct RecordWriter<F> {
    layout: Layout,
    format: F,
    shard: Option<Shard>,
    buffer: Vec<u8>,
    written: u64,
}

enum Shard {
    Plain { file: File, index: Vec<u8>, size: usize },
    Gzip(Box<GzEncoder<File>>),
}

impl Shard {
    fn note_record(&mut self, length: usize) {
        if let Self::Plain { index, size, .. } = self {
            for (number, end) in [(*size, b' '), (length, b'\n')] {
                index.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
                index.push(end);
            }
            *size += length;
        }
    }

    fn drain(&mut self, buffer: &mut Vec<u8>) -> std::io::Result<()> {
        match self {
            Self::Plain { file, .. } => file.write_all(buffer)?,
            Self::Gzip(encoder) => encoder.write_all(buffer)?,
        }
        buffer.clear();
        Ok(())
    }
}

impl<F: RecordFormat> RecordWriter<F> {
    pub(super) fn create(layout: Layout, format: F) -> Result<Self> {
        fs::create_dir(&layout.folder).at(&layout.folder)?;
        Ok(Self { layout, format, shard: None, buffer: Vec::new(), written: 0 })
    }
}

impl<F: RecordFormat> Writer for RecordWriter<F> {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let start = self.written;
        self.written += batch.rows() as u64;
        for rows in aligned(start..self.written, self.layout.per_shard) {
            let number = rows.start / self.layout.per_shard;
            let path = self.layout.path(number);
            let mut shard = if let Some(shard) = self.shard.take() {
                shard
            } else {
                let file = File::create_new(&path).at(&path)?;
                match self.layout.gzip {
                    Some(level) => Shard::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::new(level.into())))),
                    None => Shard::Plain { file, index: Vec::new(), size: 0 },
                }
            };
            for row in rows.clone() {
                let before = self.buffer.len();
                self.format.encode(batch, (row - start) as usize, row, &mut self.buffer)?;
                shard.note_record(self.buffer.len() - before);
                if self.buffer.len() >= FLUSH_AT {
                    shard.drain(&mut self.buffer).at(&path)?;
                }
            }
            let complete = rows.end == self.layout.rows_of(number).end;
            if complete {
                self.buffer.extend_from_slice(F::TRAILER);
            }
            shard.drain(&mut self.buffer).at(&path)?;
            match shard {
                _ if !complete => self.shard = Some(shard),
                Shard::Gzip(encoder) => drop(encoder.finish().at(&path)?),
                Shard::Plain { index, .. } => {
                    let path = self.layout.index_path(number);
                    fs::write(&path, index).at(&path)?;
                }
            }
        }
        Ok(())
    }

    /// Each shard was completed with its last row.
    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
