//! What is asked: the dataset, the goal, and the samples on which layouts are tried.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::values::or;
use crate::data::Field;
use crate::measure::store;
use crate::model::CacheState;
use crate::model::advice::{Described, Goal};
use crate::plan::{self, Options, Planner};
use crate::source::{Present, RowStream};
use crate::sys::machine;
use crate::workload::Workload;

/// For each second of the budget, the bytes of the sample that the search uses, and the most for the finalists.
const SEARCH_RATE: f64 = 0.4e6;
const FINAL_RATE: f64 = 7e6;
const SMALLEST_SAMPLE: f64 = 16e6;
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

/// The sizes of the samples of `rows` rows, each a quarter of the next. `room` is the most bytes that one may have.
fn sample_sizes(rows: u64, row_size: u64, seconds: f64, share: f64, room: u64) -> Vec<u64> {
    let affordable = |rate: f64| (((seconds * rate).max(SMALLEST_SAMPLE) * share) as u64).min(room) / row_size;
    // A request of 64 rows needs twice as many to choose from.
    let (least, most) = (affordable(SEARCH_RATE).max(128), affordable(FINAL_RATE).max(16).min(rows));
    let mut sizes: Vec<u64> =
        std::iter::successors(Some(most), |size| Some(size / 4).filter(|&size| size >= least)).collect();
    sizes.reverse();
    sizes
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
        let mut samples = if goal.workload.traits().needs_all_rows {
            vec![rows]
        } else {
            sample_sizes(most, row_size, budget.as_secs_f64(), share, room)
        };

        let (present, mut reached, mut bytes) = (source.present().cloned(), 1.0, rows.saturating_mul(row_size));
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
        // Loaders that wait for a disk need no core meanwhile.
        let most = machine::cores() as u64 * if goal.cache == Some(CacheState::Warm) { 1 } else { 2 };
        let usual = [0, 1, 2, 4, 8, 16, 32].into_iter().filter(|&workers| workers <= most).collect();
        let mut workers = if given.reading.workers.is_empty() { usual } else { given.reading.workers.clone() };
        workers.sort_unstable();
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

    pub(super) fn trains(&self) -> bool {
        self.goal.workload == Workload::Train
    }
}

#[cfg(test)]
mod tests {
    use super::sample_sizes;

    #[test]
    fn samples_follow_the_budget_and_the_room() {
        assert_eq!(sample_sizes(70_000, 785, 120.0, 1.0, 1 << 30), [70_000]);
        assert_eq!(sample_sizes(1 << 40, 1000, 120.0, 1.0, 1 << 30), [52_500, 210_000, 840_000]);
        assert_eq!(sample_sizes(1 << 40, 1000, 120.0, 1.0, 100_000_000), [100_000]);
        assert_eq!(sample_sizes(1 << 20, 1 << 20, 120.0, 1.0, 1 << 30), [200, 801]);
        assert_eq!(sample_sizes(1 << 20, 1 << 25, 2.0, 1.0, 1 << 30), [16]);
    }
}
