//! What is asked: the dataset, the goal, and the samples on which layouts are tried.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::backend::DEFAULT_SHARD;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::values::or;
use crate::data::Field;
use crate::measure::store;
use crate::model::CacheState;
use crate::model::advice::{Described, Goal};
use crate::plan::{self, Options, Planner};
use crate::source::{Present, RowStream};
use crate::sys::machine;
use crate::workload::Workload;
use crate::workload::train::Loader;

/// For each second of the budget, the bytes of the sample that the search uses, and the most for the finalists.
const SEARCH_RATE: f64 = 0.4e6;
const FINAL_RATE: f64 = 7e6;
const SMALLEST_SAMPLE: f64 = 16e6;
const FEWEST_ROWS: u64 = 16;
/// On S3 the samples have this share of that.
const S3_SHARE: f64 = 0.1;
/// The share of the budget that reading the samples may take.
const SAMPLING: f64 = 0.1;
/// Checking a loader whose order is its own takes time for each row of the store.
const MOST_TRAINING_ROWS: u64 = 200_000;

pub(crate) struct Question {
    /// The options as given, with the workload, the batch and the cache settled. Their lists narrow the search.
    pub(super) options: Options,
    pub(super) goal: Goal,
    /// Whether the user chose the backends.
    pub(super) names_backends: bool,
    pub(super) data: Described,
    pub(super) fields: Vec<Field>,
    /// The rows of each sample, rising.
    pub(super) samples: Vec<u64>,
    /// The share of the rows, from the first on, that the samples are drawn from.
    pub(super) reached: f64,
    pub(super) present: Option<Present>,
    /// The machine's memory, if the data exceeds it and `--cache` was not given.
    pub(super) exceeds: Option<u64>,
    /// In training, the numbers of loaders to choose from, rising.
    pub(super) workers: Vec<u64>,
}

fn name_of(options: &Options, workload: Workload) -> String {
    let name = |given: &String| {
        let path = std::path::absolute(given).unwrap_or_default();
        path.file_name().map_or_else(|| given.clone(), |name| Path::new(name).display().to_string())
    };
    match &options.data.sources[..] {
        [] => workload.traits().generator.to_string(),
        [only] => name(only),
        [first, second] => format!("{} and {}", name(first), name(second)),
        [first, rest @ ..] => format!("{} and {} more", name(first), rest.len()),
    }
}

/// The sizes of the samples of `rows` rows, each a quarter of the next. `room` is the most bytes that one may have. Where
/// that allows, the smallest has the first of the `needed` numbers of rows, and the largest the second.
fn sample_sizes(rows: u64, row_size: u64, seconds: f64, share: f64, room: u64, needed: [u64; 2]) -> Vec<u64> {
    let affordable = |rate: f64| (((seconds * rate).max(SMALLEST_SAMPLE) * share) as u64) / row_size;
    let most = affordable(FINAL_RATE).max(needed[1]).min(room / row_size).max(FEWEST_ROWS).min(rows);
    let least = affordable(SEARCH_RATE).max(needed[0]).max(FEWEST_ROWS);
    let smaller = |size: &u64| Some(size / 4).filter(|&size| size >= least).or((*size / 2 > least).then_some(least));
    let mut sizes: Vec<u64> = std::iter::successors(Some(most), smaller).collect();
    sizes.reverse();
    sizes
}

/// The rows in a request, for a workload whose requests are of any rows. A scan's default also follows the chunk.
fn request_rows(options: &Options) -> Option<u64> {
    let traits = options.workload[0].traits();
    let usual = if traits.is_sequential { options.layout.batch[0] } else { 64 };
    (options.workload[0].reads() && traits.takes_read_batch && !traits.reads_tiles)
        .then(|| or(&options.reading.read_batch, usual)[0])
}

/// The fewest whole requests with which a trial shows a pace. `loaders` is their number in training.
pub(super) fn fewest_requests(options: &Options, loaders: Option<u64>) -> u64 {
    match options.workload[0] {
        Workload::Train => 2 * loaders.unwrap_or(0) + 2,
        _ => or(&options.reading.workers, 1)[0].max(2),
    }
}

impl Question {
    /// Opens the data, and gives `planner` its samples. `backends` stand for those that `given` names.
    pub(crate) fn new(
        given: &Options,
        backends: Vec<String>,
        mut goal: Goal,
        planner: &mut Planner,
        start: Instant,
        budget: Duration,
    ) -> Result<Self> {
        let mut options = Options { workload: vec![goal.workload], backend: backends, ..given.clone() };
        let (mut source, storage) = (plan::open_rows(&options)?, given.running.storage()?);
        let (fields, rows, row_size) = (source.fields().to_vec(), source.rows(), source.row_size()?);
        options.layout.batch =
            vec![plan::single_layout(&given.without_layout(), &fields, rows, row_size)?.layout.batch];

        let memory = machine::memory_bytes().unwrap_or(u64::MAX);
        let is_open = goal.workload.reads() && given.reading.cache.is_empty() && !storage.is_s3();
        let exceeds = (is_open && rows.saturating_mul(row_size) > memory).then_some(memory);
        if exceeds.is_some() && store::can_prove_cold(&given.running.dir()) {
            options.reading.cache = vec![CacheState::Cold];
        }
        goal.cache =
            Some(or(&options.reading.cache, CacheState::Warm)[0]).filter(|_| goal.workload.reads() && !storage.is_s3());

        // All samples are held at once, and the finalists' stores share the disk and, if they are warm, the page cache.
        let beside = memory / if goal.cache == Some(CacheState::Warm) { 16 } else { 6 };
        let free = storage.free_space().map_or(u64::MAX, |(_, free)| free / 32);
        let room = (given.data.memory() / 4 * 3).min(beside).min(free);
        let most = if goal.workload == Workload::Train { rows.min(MOST_TRAINING_ROWS) } else { rows };
        let share = if storage.is_s3() { S3_SHARE } else { 1.0 };
        // Loaders that wait for a disk need no core meanwhile.
        let cores = machine::cores() as u64 * if goal.cache == Some(CacheState::Warm) { 1 } else { 2 };
        let usual = [0, 1, 2, 4, 8, 16, 32].into_iter().filter(|&workers| workers <= cores).collect();
        let mut workers = if given.reading.workers.is_empty() { usual } else { given.reading.workers.clone() };
        workers.sort_unstable();
        let needed = [None, workers.last().copied()].map(|loaders| match goal.workload {
            // An identity needs several of its rows in the sample, and each reader a shard.
            Workload::Pk => u64::MAX / 2,
            Workload::ApproxShuffle if workers.len() == 1 && workers[0] > 1 => workers[0] * DEFAULT_SHARD,
            _ => request_rows(&options).unwrap_or(64).saturating_mul(fewest_requests(&options, loaders)),
        });
        if rows > FEWEST_ROWS && row_size.saturating_mul(FEWEST_ROWS) > given.data.memory() {
            return Err(Error::invalid(format!(
                "advice needs a sample of {FEWEST_ROWS} rows, which is {}; raise --memory",
                text::bytes(row_size.saturating_mul(FEWEST_ROWS))
            )));
        }
        let mut samples = if goal.workload.traits().needs_all_rows {
            vec![rows]
        } else {
            sample_sizes(most, row_size, budget.as_secs_f64(), share, room, needed)
        };

        let (mut present, mut reached, mut bytes) = (source.present().cloned(), 1.0, rows.saturating_mul(row_size));
        if let Some(present) =
            present.as_mut().filter(|_| goal.workload == Workload::ApproxShuffle && source.is_sorted_by_class())
        {
            present.layout.obstacle =
                Some("its rows are sorted by class, which a shuffle buffer cannot undo".to_owned());
        }
        if let RowStream::Files(files) = &mut source {
            let staged;
            (staged, reached) = if samples == [rows] {
                (vec![files.stage(rows, given.data.memory(), &given.running.local_dir())?], 1.0)
            } else {
                files.sample(&samples, or(&given.data.seed, 0)[0], start + budget.mul_f64(SAMPLING))?
            };
            samples = staged.iter().map(|(dataset, _)| dataset.table.rows()).collect();
            for (dataset, name) in staged {
                bytes = (dataset.table.size() as f64 / dataset.table.rows() as f64 * rows as f64) as u64;
                planner.adopt(&options, (dataset, name))?;
            }
        }
        let data = Described {
            name: name_of(given, goal.workload),
            rows,
            fields: fields.iter().map(Field::to_string).collect(),
            bytes,
            first_rows_only: !given.data.rows.is_empty() && matches!(source, RowStream::Files(_)),
        };
        Ok(Self {
            options,
            goal,
            names_backends: !given.backend.is_empty(),
            data,
            fields,
            samples,
            reached,
            present,
            exceeds,
            workers,
        })
    }

    pub(super) fn row_size(&self) -> u64 {
        (self.data.bytes / self.data.rows).max(1)
    }

    /// In training, the accelerator's nanoseconds for one batch.
    pub(super) fn step(&self) -> Option<f64> {
        self.options.reading.workloads.train.step.first().filter(|_| self.trains()).map(|step| step.0.as_nanos() as f64)
    }

    /// As the user's program will make them, in a layout with chunks of `chunk` rows.
    pub(super) fn request_rows(&self, chunk: u64) -> Option<u64> {
        let follows_chunk = self.goal.workload.traits().is_sequential && self.options.reading.read_batch.is_empty();
        request_rows(&self.options).map(|rows| rows.max(if follows_chunk { chunk } else { 1 }).min(self.data.rows))
    }

    pub(super) fn uses_torch(&self) -> bool {
        self.options.reading.workloads.train.loader == [Loader::Torch]
    }

    pub(super) fn trains(&self) -> bool {
        self.goal.workload == Workload::Train
    }
}

#[cfg(test)]
mod tests {
    use super::sample_sizes;

    #[test]
    fn samples_follow_the_budget_and_the_room() {
        let sizes = |rows, row_size, seconds, room| sample_sizes(rows, row_size, seconds, 1.0, room, [128, 384]);
        assert_eq!(sizes(70_000, 785, 120.0, 1 << 30), [70_000]);
        assert_eq!(sizes(1 << 40, 1000, 120.0, 1 << 30), [52_500, 210_000, 840_000]);
        assert_eq!(sizes(1 << 40, 1000, 120.0, 90_000_000), [90_000]);
        assert_eq!(sizes(1 << 20, 1 << 20, 120.0, 1 << 30), [200, 801]);
        assert_eq!(sizes(1 << 20, 1 << 20, 10.0, 1 << 30), [128, 384]);
        assert_eq!(sizes(1 << 20, 1 << 25, 2.0, 1 << 30), [32]);
    }
}
