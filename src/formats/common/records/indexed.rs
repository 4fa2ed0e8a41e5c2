//! Reading uncompressed shards at any row, through their indexes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind::NotFound;
use std::io::Read;
use std::ops::Range;

use super::stream::Stream;
use super::{Layout, RecordFormat};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::data::{ColumnMut, Selection, aligned};
use crate::formats::common::{ReadSelection, in_order, planner};
use crate::storage::RandomAccessFile;
use crate::sys::limits;

/// With more shards than this, none is kept open.
const OPEN_FILES: u64 = 256;

pub(super) struct IndexedReader<F> {
    layout: Layout,
    format: F,
    shards: BTreeMap<u64, Shard>,
}

struct Shard {
    file: RandomAccessFile,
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
        let mut file = path.clone().open().at(&path)?;
        let offsets = match index_path.read() {
            // Other writers leave no index.
            Err(error) if error.kind() == NotFound => self.scan(path.stream().at(&path)?, rows).at(&path)?,
            text => parse_index(&text.at(&index_path)?).at(&index_path)?,
        };
        if offsets.len() != rows + 1 {
            return Err(Error::failed(format!("it lists {} records, not {rows}", offsets.len() - 1)).about(index_path));
        }
        let needed = offsets[rows] + F::TRAILER.len() as u64;
        if let Some(size) = file.size().at(&path)?.filter(|&size| size < needed) {
            return Err(Error::failed(format!("the file is cut off at offset {size}; its index needs {needed} bytes"))
                .about(path));
        }
        if self.layout.shards() > OPEN_FILES.min(limits::files_to_keep_open() as u64) {
            file.close();
        }
        Ok(Shard { file, offsets })
    }

    fn scan(&self, file: impl Read, rows: usize) -> Result<Vec<u64>> {
        let mut stream = Stream::new(file);
        let mut offsets = vec![0];
        for _ in 0..rows {
            stream.record(&self.format, |_| Ok(()))?;
            offsets.push(stream.offset);
        }
        stream.end(&self.format).map(|()| offsets)
    }

    /// Each read is one call, for the records that lie between its offsets.
    fn read(&self, reads: &[(&RandomAccessFile, &[u64])], columns: &mut [ColumnMut]) -> Result<()> {
        in_order(reads, |offsets, bytes| {
            let within = |offset: u64| (offset - offsets[0]) as usize;
            offsets.windows(2).try_for_each(|record| {
                let decoded = self.format.decode(&bytes[within(record[0])..within(record[1])], columns);
                decoded.context(|| format!("offset {}", record[0]))
            })
        })
    }
}

impl<F: RecordFormat> ReadSelection for IndexedReader<F> {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        if let Selection::Regions(_) = selection {
            return Err(Error::new(ErrorKind::NotImplemented, "regions"));
        }
        let Layout { per_shard, medium, .. } = self.layout;
        let spans: Vec<_> = selection.spans().into_iter().flat_map(|span| aligned(span, per_shard)).collect();
        let new: BTreeSet<u64> =
            spans.iter().map(|span| span.start / per_shard).filter(|shard| !self.shards.contains_key(shard)).collect();
        if !new.is_empty() {
            let loaded = medium.map(new, true, |number| Ok((number, self.load(number)?)))?;
            self.shards.extend(loaded);
        }

        let offsets_of = |span: Range<u64>| {
            let (shard, first) = (&self.shards[&(span.start / per_shard)], (span.start % per_shard) as usize);
            (&shard.file, &shard.offsets[first..=first + span.count()])
        };
        let spans: Vec<_> = spans.into_iter().map(offsets_of).collect();
        let sizes = spans.iter().map(|(_, offsets)| (offsets[offsets.len() - 1] - offsets[0]) as usize);
        let parallel = planner::is_worth_threads(sizes);
        let cut = |(file, offsets)| planner::cut_rows(medium, offsets).map(move |offsets| (file, offsets));
        let reads: Vec<_> = spans.into_iter().flat_map(cut).collect();

        // Rows of a bytes field have no place until the rows before them are known.
        let sizes: Option<Vec<usize>> = columns.iter().map(|column| column.field().row_size()).collect();
        let Some(sizes) = sizes.filter(|_| parallel) else {
            return self.read(&reads, columns);
        };
        let mut rest: Vec<_> = columns.iter_mut().map(|column| (column.field(), column.bytes_mut())).collect();
        let shares = reads.into_iter().map(|read @ (_, offsets)| {
            let share = rest.iter_mut().zip(&sizes).map(|((field, bytes), size)| {
                ColumnMut::new(field, bytes.split_off_mut(..size * (offsets.len() - 1)).unwrap_or_default())
            });
            (read, share.collect::<Vec<_>>())
        });
        medium.each(shares, true, |(read, mut share)| self.read(&[read], &mut share))
    }
}
