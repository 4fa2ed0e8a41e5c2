//! Reading uncompressed shards at any row, through their indexes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::os::unix::fs::FileExt;

use rayon::prelude::*;

use super::stream::Stream;
use super::{Layout, RecordFormat};
use crate::backends::common::chunks::with_buffer;
use crate::backends::common::{Select, each};
use crate::data::{ColumnMut, Selection, aligned};
use crate::error::{Context, Error, ErrorKind, Result};

/// Records are read this many bytes at a time, and decoded while they are in the CPU's cache.
const READ_SIZE: u64 = 256 << 10;
/// With more shards than this, none is kept open.
const OPEN_FILES: u64 = 256;

pub(super) struct IndexedReader<F> {
    layout: Layout,
    format: F,
    shards: BTreeMap<u64, Shard>,
}

struct Shard {
    file: Option<File>,
    /// Where each record starts, and where the last one ends.
    offsets: Vec<u64>,
}

/// The offsets in an index. Each record must start where the last one ended, so that damage to
/// the index cannot lead to another valid record.
fn parse_index(mut text: &[u8]) -> Result<Vec<u64>> {
    fn number(text: &mut &[u8], end: u8) -> Option<u64> {
        let (mut value, mut digits) = (0, 0);
        while let Some(digit @ b'0'..=b'9') = text.get(digits).filter(|_| digits < 18) {
            value = value * 10 + u64::from(digit - b'0');
            digits += 1;
        }
        *text = text[digits..].strip_prefix(&[end]).filter(|_| digits > 0)?;
        Some(value)
    }
    let (mut offsets, mut end) = (vec![0], 0);
    while !text.is_empty() {
        match (number(&mut text, b' '), number(&mut text, b'\n')) {
            (Some(offset), Some(length)) if offset == end => end += length,
            _ => {
                return Err(Error::failed(format!(
                    "line {} is not the next record's offset and length",
                    offsets.len()
                )));
            }
        }
        offsets.push(end);
    }
    Ok(offsets)
}

impl<F: RecordFormat> IndexedReader<F> {
    pub(super) fn new(layout: Layout, format: F) -> Self {
        Self { layout, format, shards: BTreeMap::new() }
    }

    fn load(&self, number: u64) -> Result<Shard> {
        let (path, index_path) = (self.layout.path(number), self.layout.index_path(number));
        let rows = self.layout.rows_of(number).count();
        let file = File::open(&path).at(&path)?;
        let offsets = match fs::read(&index_path) {
            // Other writers leave no index.
            Err(error) if error.kind() == NotFound => self.scan(&file, rows).at(&path)?,
            text => parse_index(&text.at(&index_path)?).at(&index_path)?,
        };
        if offsets.len() != rows + 1 {
            return Err(Error::failed(format!("it lists {} records, not {rows}", offsets.len() - 1))
                .about(index_path.display()));
        }
        let (size, needed) = (file.metadata().at(&path)?.len(), offsets[rows] + F::TRAILER.len() as u64);
        if size < needed {
            return Err(Error::failed(format!("the file is cut off at offset {size}; its index needs {needed} bytes"))
                .about(path.display()));
        }
        Ok(Shard { file: (self.layout.shards() <= OPEN_FILES).then_some(file), offsets })
    }

    fn scan(&self, file: &File, rows: usize) -> Result<Vec<u64>> {
        let mut stream = Stream::new(file);
        let mut offsets = vec![0];
        for _ in 0..rows {
            stream.record(&self.format, |_| Ok(()))?;
            offsets.push(stream.offset);
        }
        stream.end(&self.format).map(|()| offsets)
    }

    /// Reads the records that lie between `offsets` in one call.
    fn read(&self, shard: u64, offsets: &[u64], columns: &mut [ColumnMut]) -> Result<()> {
        let within = |offset: u64| (offset - offsets[0]) as usize;
        with_buffer(within(offsets[offsets.len() - 1]), |buffer| {
            match &self.shards[&shard].file {
                Some(file) => file.read_exact_at(buffer, offsets[0])?,
                None => File::open(self.layout.path(shard))?.read_exact_at(buffer, offsets[0])?,
            }
            offsets.windows(2).try_for_each(|record| {
                let decoded = self.format.decode(&buffer[within(record[0])..within(record[1])], columns);
                decoded.context(|| format!("offset {}", record[0]))
            })
        })
        .context(|| self.layout.path(shard).display().to_string())
    }
}

impl<F: RecordFormat> Select for IndexedReader<F> {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        if let Selection::Regions(_) = selection {
            return Err(Error::new(ErrorKind::NotImplemented, "regions"));
        }
        let per_shard = self.layout.per_shard;
        let spans: Vec<_> = selection.spans().into_iter().flat_map(|span| aligned(span, per_shard)).collect();
        let new: BTreeSet<u64> =
            spans.iter().map(|span| span.start / per_shard).filter(|shard| !self.shards.contains_key(shard)).collect();
        if !new.is_empty() {
            let loaded = new.into_par_iter().map(|number| Ok((number, self.load(number)?)));
            self.shards.extend(loaded.collect::<Result<Vec<_>>>()?);
        }

        let (mut reads, mut cost) = (Vec::new(), 0);
        for span in spans {
            let (shard, first) = (span.start / per_shard, (span.start % per_shard) as usize);
            let mut offsets = &self.shards[&shard].offsets[first..=first + span.count()];
            cost += offsets[offsets.len() - 1] - offsets[0] + 8192;
            while offsets.len() > 1 {
                let records = (offsets.partition_point(|&offset| offset - offsets[0] <= READ_SIZE) - 1).max(1);
                reads.push((shard, &offsets[..=records]));
                offsets = &offsets[records..];
            }
        }

        // Rows of a bytes field have no place until the rows before them are known.
        let sizes: Option<Vec<usize>> = columns.iter().map(|column| column.field().row_size()).collect();
        let Some(sizes) = sizes.filter(|_| cost > 400_000) else {
            return reads.into_iter().try_for_each(|(shard, offsets)| self.read(shard, offsets, columns));
        };
        let mut rest: Vec<_> = columns.iter_mut().map(|column| (column.field(), column.bytes_mut())).collect();
        let shares = reads.into_iter().map(|(shard, offsets)| {
            let share = rest.iter_mut().zip(&sizes).map(|((field, bytes), size)| {
                ColumnMut::new(field, bytes.split_off_mut(..size * (offsets.len() - 1)).unwrap_or_default())
            });
            (shard, offsets, share.collect::<Vec<_>>())
        });
        each(shares.collect(), true, |(shard, offsets, mut share)| self.read(shard, offsets, &mut share))
    }
}
