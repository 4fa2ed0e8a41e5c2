//! The samples on which layouts are tried: rows from all over the data, or for regions, boxes.

use std::time::{Duration, Instant};

use super::question::{Question, Wishes, fewest_requests, request_rows};
use crate::backend::DEFAULT_SHARD;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::values::or;
use crate::data::default_field;
use crate::formats::Registry;
use crate::model::{CacheState, Params};
use crate::plan::{Data, Options, Sample};
use crate::source::{Dataset, GeneratedData, RowStream, UserData};
use crate::sys::{clock, machine};
use crate::workload::{READ_BATCH, Workload};

/// For each second of the budget, the bytes of the sample that the search uses, and the most for the finalists.
const SEARCH_RATE: f64 = 0.4e6;
const FINAL_RATE: f64 = 7e6;
const SMALLEST_SAMPLE: f64 = 16e6;
const FEWEST_ROWS: u64 = 16;
/// On a real bucket, which may be behind a slow link, the search's sample has this share of that.
const BUCKET_SHARE: f64 = 0.25;
/// The share of the budget that reading the samples may take.
const SAMPLING: f64 = 0.1;
/// Checking a loader whose order is its own takes time for each row of the store.
const MOST_TRAINING_ROWS: u64 = 200_000;

/// The sizes of the samples of `rows` rows, each a quarter of the next. `room` is the most bytes that one may have. Where
/// that allows, the smallest has the first of the `needed` numbers of rows, and the largest the second.
fn sample_sizes(rows: u64, row_size: u64, seconds: f64, share: f64, room: u64, needed: [u64; 2]) -> Vec<u64> {
    let affordable = |rate: f64| ((seconds * rate).max(SMALLEST_SAMPLE) as u64) / row_size;
    let most = affordable(FINAL_RATE).max(needed[1]).min(room / row_size).max(FEWEST_ROWS).min(rows);
    let least = ((affordable(SEARCH_RATE) as f64 * share) as u64).max(needed[0]).max(FEWEST_ROWS);
    let smaller = |size: &u64| Some(size / 4).filter(|&size| size >= least).or((*size / 2 > least).then_some(least));
    let mut sizes: Vec<u64> = std::iter::successors(Some(most), smaller).collect();
    sizes.reverse();
    sizes
}

impl Question {
    /// Opens the data, and draws its samples.
    pub(crate) fn new(
        registry: &Registry,
        given: &Options,
        wishes: Wishes,
        start: Instant,
        budget: Duration,
    ) -> Result<Self> {
        let (mut question, mut source) = Self::open(registry, given, wishes)?;
        question.draw_samples(&mut source, start, budget)?;
        Ok(question)
    }

    /// The rows that the smallest and the largest sample need.
    fn needed_rows(&self) -> [u64; 2] {
        [None, self.workers.last().copied()].map(|loaders| match (self.goal.workload, &self.workers[..]) {
            // An identity needs several of its rows in the sample, and each reader a shard.
            (Workload::Pk, _) => u64::MAX / 2,
            (Workload::ApproxShuffle, &[readers @ 2..=u64::MAX]) => readers * DEFAULT_SHARD,
            _ => request_rows(&self.options)
                .unwrap_or(READ_BATCH)
                .saturating_mul(fewest_requests(&self.options, loaders)),
        })
    }

    /// Settles the sizes of the samples.
    fn choose_samples(&mut self, budget: Duration) -> Result<()> {
        let (storage, memory, seconds) =
            (self.options.running.storage()?, self.options.data.memory(), budget.as_secs_f64());
        // All samples are held at once, and the finalists' stores share the disk and, if they are warm, the page cache.
        let beside = machine::memory_bytes().unwrap_or(u64::MAX)
            / if self.goal.cache == Some(CacheState::Warm) { 16 } else { 6 };
        let free = storage.free_space().map_or(u64::MAX, |(_, free)| free / 32);
        // Regions have more finalists.
        let stores = beside.min(free) / 3 * if self.regions.is_some() { 2 } else { 3 };
        // Under a bound, a sample is there exact, rounded and packed.
        let room = (memory / if self.bounds.is_empty() { 4 } else { 9 } * 3).min(stores);
        let share = if storage.is_real_bucket() { BUCKET_SHARE } else { 1.0 };
        let (rows, row_size, element) = (self.data.rows, self.row_size(), self.element());
        if let Some(regions) = &mut self.regions {
            let bytes = regions.shape.iter().fold(element, |bytes, &extent| bytes.saturating_mul(extent));
            regions.choose_samples(&sample_sizes(bytes, 1, seconds, share, room, [0; 2]), memory)?;
        } else if rows > FEWEST_ROWS && row_size.saturating_mul(FEWEST_ROWS) > memory {
            return Err(Error::invalid(format!(
                "advice needs a sample of {FEWEST_ROWS} rows, which is {}; raise --memory",
                text::bytes(row_size.saturating_mul(FEWEST_ROWS))
            )));
        } else if self.goal.workload.traits().needs_all_rows {
            self.samples = vec![rows];
        } else {
            let most = if self.trains() { rows.min(MOST_TRAINING_ROWS) } else { rows };
            self.samples = sample_sizes(most, row_size, seconds, share, room, self.needed_rows());
        }
        Ok(())
    }

    /// Reads the samples of the user's files. They may be smaller than was planned, if `until` comes first.
    fn read_samples(&mut self, files: &mut UserData, until: Instant) -> Result<Vec<(Dataset, String)>> {
        let rows = self.data.rows;
        let staged;
        if let Some(regions) = &mut self.regions {
            (staged, self.reached) = files.sample_boxes(&regions.samples, regions.least()[0], until)?;
            let shape =
                |(dataset, _): &(Dataset, _)| default_field(dataset.table.fields()).shape_of(dataset.table.rows());
            regions.samples = staged.iter().map(shape).collect();
            return Ok(staged);
        }
        (staged, self.reached) = if self.samples == [rows] {
            (vec![files.stage(rows, self.options.data.memory(), &self.options.running.local_dir())?], 1.0)
        } else {
            files.sample(&self.samples, self.seed(), until)?
        };
        self.samples = staged.iter().map(|(dataset, _)| dataset.table.rows()).collect();
        if let Some((largest, _)) = staged.last() {
            self.data.bytes = (largest.table.size() as f64 / largest.table.rows() as f64 * rows as f64) as u64;
        }
        Ok(staged)
    }

    pub(super) fn seed(&self) -> u64 {
        or(&self.options.data.seed, 0)[0]
    }

    fn draw_samples(&mut self, source: &mut RowStream, start: Instant, budget: Duration) -> Result<()> {
        self.choose_samples(budget)?;
        self.sample_data = match source {
            RowStream::Files(files) => {
                let began = clock::now();
                let staged = self.read_samples(files, start + budget.mul_f64(SAMPLING))?;
                let read = staged.last().map_or(1, |(largest, _)| largest.table.rows());
                self.read_seconds = clock::since(began).as_secs_f64() * self.data.rows as f64 / read as f64;
                self.variants = self.variants(&staged)?;
                staged.into_iter().map(|staged| Sample::Staged(Data::staged(staged, self.seed()))).collect()
            }
            RowStream::Generated(whole, _) => {
                let part = |rows, shape: &[u64]| {
                    Sample::Generated(GeneratedData { rows, shape: shape.to_vec(), ..whole.clone() })
                };
                match &self.regions {
                    Some(regions) => regions.samples.iter().map(|shape| part(shape[0], &shape[1..])).collect(),
                    None => self.samples.iter().map(|&rows| part(rows, &whole.shape)).collect(),
                }
            }
        };
        if let Some(regions) = &self.regions {
            self.samples = regions.samples.iter().map(|shape| shape[0]).collect();
        }
        Ok(())
    }

    /// The shape of the first field in a sample.
    pub(super) fn sample_shape(&self, sample: usize) -> Vec<u64> {
        let of_rows = || default_field(&self.fields).shape_of(self.samples[sample]);
        self.regions.as_ref().map_or_else(of_rows, |regions| regions.samples[sample].clone())
    }

    /// The sample that a trial with these parameters ran on, or the smallest if it ran on the user's files.
    pub(super) fn sample_of(&self, Params { data, .. }: &Params) -> usize {
        let shape = [&[data.rows][..], &data.shape].concat();
        (0..self.samples.len()).find(|&sample| self.sample_shape(sample) == shape).unwrap_or(0)
    }

    /// Whether a sample has several such chunks along each axis that it does not have whole.
    pub(super) fn holds_several(&self, sample: usize, chunk: &[u64]) -> bool {
        let whole = default_field(&self.fields).shape_of(self.data.rows);
        itertools::izip!(self.sample_shape(sample), whole, chunk)
            .all(|(part, whole, side)| part == whole || part >= 3 * side)
    }

    /// One sample as a multiple of the smallest.
    pub(super) fn growth(&self, sample: usize) -> f64 {
        let size =
            |at: usize| self.regions.as_ref().map_or(self.samples[at], |regions| regions.samples[at].iter().product());
        size(sample) as f64 / size(0) as f64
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
