//! A store's rows in their final order, batch after batch.
//!
//! A shuffle of a source that cannot give single rows cheaply is an external sort. One pass reads the source in order,
//! and sorts each memory's worth by its places into a run in a scratch file. The runs are then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use itertools::Itertools;

use super::target::Target;
use crate::base::error::{Context, Result};
use crate::data::{Field, Reach, Rows};
use crate::source::RowStream;

/// The most that is read from the source at once.
const STEP: u64 = 16 << 20;
/// What sorting costs for each row, in bytes.
const ROW_OVERHEAD: u64 = 24;

pub(super) struct Feed<'a> {
    pub target: &'a Target,
    pub source: &'a mut RowStream,
    /// With one, rows must be taken in order. Without, each is read from the source when it is wanted.
    pub merge: Option<&'a mut Merge>,
}

impl Feed<'_> {
    /// Passes over the rows before `place` that have not been taken.
    pub(super) fn skip_to(&mut self, place: u64) -> Result<()> {
        let Some(merge) = &mut self.merge else { return Ok(()) };
        while merge.next.peek().is_some_and(|&Reverse((next, _))| next < place) {
            merge.pop(self.source.fields(), &mut Rows::new(self.source.fields()))?;
        }
        Ok(())
    }

    pub(super) fn read(&mut self, places: Range<u64>) -> Result<Rows> {
        let Some(order) = &self.target.order else { return self.target.read(self.source, &places.collect_vec()) };
        let mut out = Rows::new(self.source.fields());
        if let Some(merge) = &mut self.merge {
            return places.into_iter().try_for_each(|_| merge.pop(self.source.fields(), &mut out)).map(|()| out);
        }
        let wanted = places.map(|place| order.row_at(place)).collect_vec();
        let rising = wanted.iter().copied().sorted_unstable().collect_vec();
        let values = self.target.read(self.source, &rising)?;
        let batch = values.batch();
        for row in wanted {
            out.push_row(&batch, rising.partition_point(|&other| other < row));
        }
        Ok(out)
    }
}

/// A part of the scratch file, which all runs share.
struct Run {
    file: Rc<File>,
    rest: Range<u64>,
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let size = buffer.len().min((self.rest.end - self.rest.start) as usize);
        self.file.read_at(&mut buffer[..size], self.rest.start).inspect(|&read| self.rest.start += read as u64)
    }
}

/// A run holds each row as its place, and then each field's value, behind its length where that varies. It ends with
/// the place `u64::MAX`.
pub(super) struct Merge {
    runs: Vec<BufReader<Run>>,
    /// The place of each run's next row, and the run's number.
    next: BinaryHeap<Reverse<(u64, usize)>>,
}

fn number(run: &mut impl Read) -> std::io::Result<u64> {
    let mut bytes = [0; 8];
    run.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}

/// Writes the rows of `held` as one run. `places` has each one's place, its batch, and its number there.
fn write_run(out: &mut impl Write, held: &[Rows], places: &mut [(u64, u32, u32)]) -> std::io::Result<()> {
    let batches = held.iter().map(Rows::batch).collect_vec();
    places.sort_unstable();
    for &(place, batch, row) in &*places {
        out.write_all(&place.to_le_bytes())?;
        for column in batches[batch as usize].columns() {
            let value = column.row(row as usize);
            if column.field().dtype().is_none() {
                out.write_all(&(value.len() as u64).to_le_bytes())?;
            }
            out.write_all(value)?;
        }
    }
    out.write_all(&u64::MAX.to_le_bytes())
}

impl Merge {
    /// Sorts the `wanted` rows of the store, if it is shuffled and its source calls for that. It holds about `memory` bytes,
    /// and the rest in a nameless file in `scratch`.
    pub(super) fn for_rows(
        target: &Target,
        source: &mut RowStream,
        wanted: Range<u64>,
        memory: u64,
        scratch: &Path,
    ) -> Result<Option<Self>> {
        let Some(order) = target.order.as_ref().filter(|_| source.reach() != Reach::Row) else { return Ok(None) };
        let problem = || {
            format!(
                "--shuffle needs room for a copy of the data in {}; name another folder with --dir",
                scratch.display()
            )
        };
        let file = std::fs::create_dir_all(scratch).and_then(|()| tempfile::tempfile_in(scratch)).context(problem)?;
        // The other half is for the source's own chunks, and for the batch that is being written.
        let (memory, mut out) = (memory / 2, BufWriter::with_capacity(1 << 20, &file));
        let step = (STEP.min(memory / 4) / (source.row_size()? + ROW_OVERHEAD)).max(1);
        let placed = (0..target.spec.rows).map(|row| (row, order.place_of(row)));
        let mut placed = placed.filter(|(_, place)| wanted.contains(place)).peekable();
        let mut edges = vec![0];
        while placed.peek().is_some() {
            let (mut held, mut places, mut size) = (Vec::new(), Vec::new(), 0);
            while size <= memory * 3 / 4 && placed.peek().is_some() {
                let (rows, own): (Vec<_>, Vec<_>) = placed.by_ref().take(step as usize).unzip();
                places.extend(own.into_iter().zip(0..).map(|(place, row)| (place, held.len() as u32, row)));
                let batch = held.push_mut(target.read(source, &rows)?).batch();
                size += batch.columns().iter().map(|column| column.bytes().len() as u64).sum::<u64>();
                size += rows.len() as u64 * ROW_OVERHEAD;
            }
            edges.push(write_run(&mut out, &held, &mut places).and_then(|()| out.stream_position()).context(problem)?);
        }
        drop(out);
        let (file, buffer) = (Rc::new(file), (memory as usize / edges.len()).clamp(4096, 1 << 20));
        let run = |(start, end)| BufReader::with_capacity(buffer, Run { file: file.clone(), rest: start..end });
        let mut runs = edges.into_iter().tuple_windows().map(run).collect_vec();
        let firsts = runs.iter_mut().enumerate().map(|(index, run)| Ok(Reverse((number(run)?, index))));
        Ok(Some(Self { next: firsts.collect::<Result<_>>()?, runs }))
    }

    /// Appends the row with the next place.
    fn pop(&mut self, fields: &[Field], out: &mut Rows) -> Result<()> {
        let Reverse((_, index)) = self.next.pop().unwrap_or_default();
        let run = &mut self.runs[index];
        let mut copy = || {
            for (at, field) in fields.iter().enumerate() {
                let size = field.row_size().map_or_else(|| number(run), |size| Ok(size as u64))?;
                run.read_exact(out.grow(at, size as usize))?;
            }
            number(run)
        };
        self.next.push(Reverse((copy().context(|| "cannot read the shuffle's scratch file")?, index)));
        Ok(())
    }
}
