//! Writing a dataset as a store to keep: streamed, verified, and in place only once it is whole.

mod bucket;
mod local;
mod output;
mod split;

use std::ops::Range;

use indicatif::ProgressBar;
use itertools::Itertools;
pub(crate) use output::Output;
pub(crate) use split::Split;

use crate::backend::{ArrayBackend, Spec};
use crate::data::{BatchMut, ColumnMut, Fingerprint, aligned, steps};
use crate::error::{Error, Result};
use crate::location::Location;
use crate::measure::store;
use crate::source::Feed;

/// A reader is opened anew after this many bytes, since the pages that one maps count as our memory.
const REOPEN_AFTER: usize = 64 << 20;

/// One job of several that share a conversion.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub index: u64,
    pub count: u64,
}

impl Job {
    /// This job's share of `total` shards.
    fn shards(self, total: u64) -> Range<u64> {
        let edge = |index: u64| (u128::from(index) * u128::from(total) / u128::from(self.count)) as u64;
        edge(self.index)..edge(self.index + 1)
    }
}

/// One store to make.
pub(crate) struct Target {
    /// Its folder inside the output, if the data is split.
    pub name: Option<String>,
    /// Which of the data's rows it has, unless it has all.
    pub rows: Option<Vec<u64>>,
    pub spec: Spec,
    pub batch: u64,
    /// Where the format is a folder of shards that stand alone, the rows in each.
    pub shard: Option<u64>,
}

impl Target {
    fn shards(&self) -> u64 {
        self.shard.map_or(1, |shard| self.spec.rows.div_ceil(shard))
    }

    /// The rows of each piece that is written and put in place on its own.
    fn pieces(&self, job: Option<Job>) -> Vec<Range<u64>> {
        let (all, shard) = (0..self.spec.rows, self.shard.unwrap_or(self.spec.rows));
        let Some(job) = job else { return vec![all] };
        let own = job.shards(self.shards());
        steps(all, shard).skip(own.start as usize).take(own.count()).collect()
    }

    fn under(&self, folder: &Location) -> Location {
        self.name.as_ref().map_or_else(|| folder.clone(), |name| folder.join(name))
    }
}

pub(crate) struct Conversion<'a> {
    pub backend: &'a dyn ArrayBackend,
    pub feed: Feed,
    pub targets: Vec<Target>,
    pub output: Output,
    pub job: Option<Job>,
}

impl Conversion<'_> {
    /// The rows that this process has to write.
    pub(crate) fn rows(&self) -> u64 {
        self.targets.iter().flat_map(|target| target.pieces(self.job)).map(|rows| rows.end - rows.start).sum()
    }

    /// Does the work. The bar advances once for each row written, and again as it is verified.
    pub(crate) fn run(&mut self, bar: &ProgressBar) -> Result<()> {
        if self.job.is_none() {
            let staging = self.output.stage()?;
            for target in &self.targets {
                write(self.backend, &mut self.feed, target, 0..target.spec.rows, &target.under(&staging.store()), bar)?;
            }
            return self.output.publish(&staging, self.feed.classes());
        }
        for target in &self.targets {
            let folder = target.under(&self.output.location());
            for (index, rows) in target.pieces(self.job).into_iter().enumerate() {
                let staging = self.output.stage()?;
                write(self.backend, &mut self.feed, target, rows, &staging.store(), bar)?;
                if index == 0 {
                    Output::refuse_strays(&staging, &folder, target.shards())?;
                }
                self.output.publish_shard(&staging, &folder, self.feed.classes())?;
            }
        }
        Ok(())
    }
}

/// Writes `rows` of a target at `location`, syncs them, and reads them back.
fn write(
    backend: &dyn ArrayBackend,
    feed: &mut Feed,
    target: &Target,
    rows: Range<u64>,
    location: &Location,
    bar: &ProgressBar,
) -> Result<()> {
    let spec = Spec { location: location.clone(), first_row: rows.start, ..target.spec.clone() };
    location.local().and_then(|path| path.parent()).map(std::fs::create_dir_all).transpose()?;
    // Batches start anew with each shard, so that its bytes are the same whichever job writes it.
    let batches = aligned(rows, target.shard.unwrap_or(spec.rows)).flat_map(|shard| steps(shard, target.batch));

    bar.set_message("writing");
    let (mut writer, mut written) = (backend.create(&spec)?, Vec::new());
    for batch in batches {
        let numbers =
            batch.clone().map(|row| target.rows.as_ref().map_or(row, |rows| rows[row as usize])).collect_vec();
        let rows = feed.read(&numbers)?;
        let (rows, mut fingerprint) = (rows.batch(), Fingerprint::new(&spec.fields));
        fingerprint.add(rows.columns());
        if let Err(error) = writer.append(&rows) {
            // As in a timed write, closing after a failure may crash the library.
            std::mem::forget(writer);
            return Err(error);
        }
        written.push((
            batch,
            rows.columns().iter().map(|column| column.bytes().len()).collect_vec(),
            fingerprint.finish(),
        ));
        bar.inc(numbers.len() as u64);
    }
    writer.finish()?;
    location.local().map(store::sync).transpose()?;

    bar.set_message("verifying");
    let (mut reader, mut read) = (backend.open(&spec)?, 0);
    for (batch, sizes, wanted) in written {
        crate::interrupt::check()?;
        if read > REOPEN_AFTER {
            (reader, read) = (backend.open(&spec)?, 0);
        }
        read += sizes.iter().sum::<usize>();
        let mut space = sizes.iter().map(|&size| vec![0xa5; size]).collect_vec();
        let mut out = BatchMut::new(
            spec.fields.iter().zip(&mut space).map(|(field, space)| ColumnMut::new(field, space)).collect(),
        );
        reader.read(batch.clone(), &mut out)?;
        let mut fingerprint = Fingerprint::new(&spec.fields);
        fingerprint.add(&out.columns().iter().map(ColumnMut::as_column).collect_vec());
        if fingerprint.finish() != wanted {
            return Err(Error::failed(format!("wrong data: rows {batch:?} differ from what was written")));
        }
        bar.inc(batch.end - batch.start);
    }
    Ok(())
}
