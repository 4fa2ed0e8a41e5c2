//! Writing shards of records, and their indexes.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use flate2::write::GzEncoder;

use super::{Layout, RecordFormat};
use crate::backend::Writer;
use crate::base::error::{Context, Result};
use crate::data::{Batch, aligned};
use crate::storage;

/// Records are written once this many bytes of them wait, while they are still in the CPU's cache.
const FLUSH_AT: usize = 512 << 10;

pub(super) struct RecordWriter<F> {
    layout: Layout,
    format: F,
    shard: Option<Shard>,
    /// One is filled while the other is written.
    buffers: [Vec<u8>; 2],
    /// The rows that are still to come.
    left: Range<u64>,
}

struct Shard {
    sink: Sink,
    index: Index,
    /// Whether an earlier writer began it, and its index.
    is_resumed: bool,
}

enum Sink {
    Plain(storage::Sink),
    Gzip(Box<GzEncoder<storage::Sink>>),
}

impl Sink {
    fn drain(&mut self, buffer: &mut Vec<u8>) -> std::io::Result<()> {
        match self {
            Self::Plain(file) => file.write_all(buffer)?,
            Self::Gzip(encoder) => encoder.write_all(buffer)?,
        }
        buffer.clear();
        Ok(())
    }
}

#[derive(Default)]
struct Index {
    text: Vec<u8>,
    end: usize,
}

impl Index {
    fn add(&mut self, length: usize) {
        for (number, after) in [(self.end, b' '), (length, b'\n')] {
            self.text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            self.text.push(after);
        }
        self.end += length;
    }
}

impl<F: RecordFormat> RecordWriter<F> {
    pub(super) fn create(layout: Layout, format: F, rows: Range<u64>) -> Result<Self> {
        if rows.start == 0 || !layout.grows {
            layout.folder.create_dir().at(&layout.folder)?;
        }
        let path = layout.path(rows.start / layout.per_shard);
        let shard = (!rows.start.is_multiple_of(layout.per_shard)).then(|| Self::resume(&path).at(&path));
        Ok(Self { shard: shard.transpose()?, layout, format, buffers: Default::default(), left: rows })
    }

    /// Opens an uncompressed shard, and takes its trailer off.
    fn resume(path: &storage::Location) -> std::io::Result<Shard> {
        let file = File::options().append(true).open(path.address())?;
        let end = file.metadata()?.len().saturating_sub(F::TRAILER.len() as u64);
        file.set_len(end)?;
        let index = Index { text: Vec::new(), end: end as usize };
        Ok(Shard { sink: Sink::Plain(storage::Sink::File(file)), index, is_resumed: true })
    }
}

impl<F: RecordFormat> Writer for RecordWriter<F> {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let start = self.left.start;
        self.left.start += batch.rows() as u64;
        for rows in aligned(start..self.left.start, self.layout.per_shard) {
            let number = rows.start / self.layout.per_shard;
            let path = self.layout.path(number);
            let mut shard = if let Some(shard) = self.shard.take() {
                shard
            } else {
                let file = path.create().at(&path)?;
                let sink = match self.layout.gzip {
                    Some(level) => Sink::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::new(level.into())))),
                    None => Sink::Plain(file),
                };
                Shard { sink, index: Index::default(), is_resumed: false }
            };
            let ([full, filling], mut left) = (&mut self.buffers, rows.clone());
            while !left.is_empty() {
                let idle = full.is_empty();
                let mut encode = || {
                    while filling.len() < FLUSH_AT
                        && let Some(row) = left.next()
                    {
                        let before = filling.len();
                        self.format.encode(batch, (row - start) as usize, row, filling)?;
                        shard.index.add(filling.len() - before);
                    }
                    Ok(())
                };
                let (written, encoded): (_, Result<()>) =
                    if idle { (Ok(()), encode()) } else { rayon::join(|| shard.sink.drain(full), encode) };
                written.at(&path).and(encoded)?;
                std::mem::swap(full, filling);
            }
            let complete = rows.end == self.layout.rows_of(number).end.min(self.left.end);
            if complete {
                full.extend_from_slice(F::TRAILER);
            }
            shard.sink.drain(full).at(&path)?;
            match shard.sink {
                _ if !complete => self.shard = Some(shard),
                Sink::Gzip(encoder) => encoder.finish().and_then(storage::Sink::finish).at(&path)?,
                Sink::Plain(file) => {
                    let index = self.layout.index_path(number);
                    self.layout.medium.each([Some(file), None], false, |file| match file {
                        Some(file) => file.finish().at(&path),
                        None if shard.is_resumed => index.append(&shard.index.text).at(&index),
                        None => index.write(&shard.index.text).at(&index),
                    })?;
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
