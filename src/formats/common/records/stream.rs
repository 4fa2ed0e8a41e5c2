//! Reading a shard from its start, which is the only way to read a compressed one.

use std::io::Read;
use std::ops::Range;

use flate2::read::MultiGzDecoder;

use super::{Framing, Layout, RecordFormat};
use crate::base::error::{Context, Error, Result};
use crate::data::{ColumnMut, Selection, aligned};
use crate::formats::common::ReadSelection;

pub(super) struct Stream<R> {
    input: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been handed out.
    used: usize,
    /// Of the next record, in the uncompressed shard.
    pub offset: u64,
}

impl<R: Read> Stream<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), used: 0, offset: 0 }
    }

    /// The next record, or `None` at the shard's end.
    pub(super) fn next<F: RecordFormat>(&mut self, format: &F) -> Result<Option<&[u8]>> {
        loop {
            let held = self.buffer.len() - self.used;
            match format.frame(&self.buffer[self.used..])? {
                Framing::End => return Ok(None),
                Framing::Record(size) => {
                    self.used += size;
                    self.offset += size as u64;
                    return Ok(Some(&self.buffer[self.used - size..self.used]));
                }
                Framing::Needs(size) => {
                    self.buffer.drain(..std::mem::take(&mut self.used));
                    // The buffer grows by what arrives, never by what a length field claims.
                    let wanted = size.saturating_sub(held).max(64 << 10);
                    if (&mut self.input).take(wanted as u64).read_to_end(&mut self.buffer)? > 0 {
                        continue;
                    }
                    if held == 0 && F::TRAILER.is_empty() {
                        return Ok(None);
                    }
                    return Err(Error::failed(format!(
                        "the file is cut off: {held} bytes are left where {size} are needed"
                    )));
                }
            }
        }
    }

    /// Runs `work` on the next record, which must be there.
    pub(super) fn record(&mut self, format: &impl RecordFormat, work: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        let offset = self.offset;
        let record = self
            .next(format)
            .and_then(|record| record.ok_or_else(|| Error::failed("the shard ends before its last row")));
        record.and_then(work).context(|| format!("offset {offset}"))
    }

    /// Checks that no record is left. Reading to the end is what makes gzip check its sum.
    pub(super) fn end(&mut self, format: &impl RecordFormat) -> Result<()> {
        let offset = self.offset;
        match self.next(format) {
            Ok(None) => std::io::copy(&mut self.input, &mut std::io::sink()).map(drop).map_err(Error::from),
            Ok(Some(_)) => Err(Error::failed("the shard goes on past its last row")),
            Err(error) => Err(error),
        }
        .context(|| format!("offset {offset}"))
    }
}

type Unzipped = MultiGzDecoder<Box<dyn Read>>;

pub(super) struct GzipReader<F> {
    layout: Layout,
    format: F,
    /// The open shard, and the row that comes next in it.
    current: Option<(u64, Stream<Unzipped>)>,
}

impl<F: RecordFormat> GzipReader<F> {
    pub(super) fn new(layout: Layout, format: F) -> Self {
        Self { layout, format, current: None }
    }

    fn read(&mut self, shard: u64, rows: Range<u64>, columns: &mut [ColumnMut]) -> Result<()> {
        let all = self.layout.rows_of(shard);
        let (next, mut stream) = match self.current.take() {
            Some((next, stream)) if (all.start..=rows.start).contains(&next) => (next, stream),
            _ => (all.start, Stream::new(MultiGzDecoder::new(self.layout.path(shard).stream()?))),
        };
        for row in next..rows.end {
            stream.record(
                &self.format,
                |record| if row < rows.start { Ok(()) } else { self.format.decode(record, columns) },
            )?;
        }
        if rows.end == all.end {
            return stream.end(&self.format);
        }
        self.current = Some((rows.end, stream));
        Ok(())
    }
}

impl<F: RecordFormat> ReadSelection for GzipReader<F> {
    fn select(&mut self, selection: &Selection, columns: &mut [ColumnMut]) -> Result<()> {
        let Selection::Range(rows) = selection else {
            return super::refuse_seeking();
        };
        aligned(rows.clone(), self.layout.per_shard).try_for_each(|rows| {
            let shard = rows.start / self.layout.per_shard;
            self.read(shard, rows, columns).context(|| self.layout.path(shard))
        })
    }
}
