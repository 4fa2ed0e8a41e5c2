//! What a region should cost in chunks of some shape, from a count of what it touches. The count orders and prunes
//! shapes, and carries a time from a sample to the whole array. Only trials say what is fast.

use std::ops::Range;
use std::time::Duration;

use crate::data::boxes;
use crate::model::CacheState;
use crate::model::advice::Language;
use crate::storage::embedded::model::{CONNECTION_RATE, MACHINE_RATE, waits};

/// For one region: 1, the chunks that it touches, their bytes, their bytes from the first wanted one to the last,
/// the separate stretches in those, and its own bytes.
pub(super) type Counts = [f64; 6];

/// The counts of a region in a trial, and the nanoseconds that it took.
pub(super) type Observation = (Counts, f64);

/// Some regions of one access pattern, and that pattern's share of all regions.
#[derive(Clone)]
pub(super) struct Kind {
    pub regions: Vec<Vec<Range<u64>>>,
    pub share: f64,
    /// The bytes in an element.
    pub element: u64,
}

fn counts(region: &[Range<u64>], chunk: &[u64], element: f64) -> Counts {
    let (mut chunks, mut stride, mut extent, mut stretches, mut is_whole) = (1.0, element, element, 1.0, true);
    for (range, &side) in region.iter().zip(chunk).rev() {
        let (length, across) =
            ((range.end - range.start) as f64, (range.end.div_ceil(side) - range.start / side) as f64);
        chunks *= across;
        extent += (length / across - 1.0) * stride;
        stride *= side as f64;
        stretches *= if is_whole { across } else { length };
        is_whole &= range.start.is_multiple_of(side) && range.end - range.start == side;
    }
    [1.0, chunks, chunks * stride, chunks * extent, stretches, boxes::elements(region) as f64 * element]
}

/// The requests and the bytes, before any codec, that a region takes from S3.
pub(super) fn fetched(&[_, chunks, bytes, _, stretches, wanted]: &Counts) -> [f64; 2] {
    if bytes > 0.0 { [chunks, bytes] } else { [stretches, wanted] }
}

impl Kind {
    /// The regions that stand for a pattern.
    pub(super) const REGIONS: usize = 64;

    /// The mean over its regions.
    pub(super) fn counts(&self, chunk: &[u64]) -> Counts {
        let each = self.regions.iter().map(|region| counts(region, chunk, self.element as f64));
        let sum = each.fold([0.0; 6], |sum, own| std::array::from_fn(|at| sum[at] + own[at]));
        sum.map(|total| total / self.regions.len() as f64)
    }
}

/// What a region costs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Model {
    /// The nanoseconds for one of each of its [terms](Model::terms).
    costs: Counts,
    /// On S3, how many requests the reader overlaps.
    in_flight: Option<f64>,
}

impl Model {
    /// Before anything is measured. A library can read part of a chunk only if that `is_plain`.
    pub(super) fn guess(cache: Option<CacheState>, reader: Language, is_plain: bool) -> Self {
        let (chunk, byte) = match cache {
            Some(CacheState::Warm) => (8e3, 0.08),
            Some(CacheState::Cold) => (1e5, 1.0),
            None => (1e6, 10.0),
        };
        let (whole, part) = if is_plain { (byte / 3.0, byte) } else { (byte + 1.0, byte / 10.0) };
        let (request, in_python) = match reader {
            Language::Rust => (5e3, 0.0),
            Language::Python => (4e4, 1e4),
            Language::Xarray => (3e5, 1e4),
        };
        Self { costs: [request, chunk + in_python, whole, part, 15.0, 0.15], in_flight: None }
    }

    /// The same on S3, where a first byte takes `latency`.
    pub(super) fn guess_on_s3(latency: Duration, in_flight: f64, reader: Language, is_plain: bool) -> Self {
        let (call, request) = if reader == Language::Rust { (5e4, 1e5) } else { (1e6, 5e5) };
        let (stored, unpacking) = if is_plain { (1.0, 0.0) } else { (0.7, 1.0) };
        let [shared, alone] = [MACHINE_RATE, CONNECTION_RATE].map(|rate| stored * 1e9 / rate);
        let costs = [call, request, shared + unpacking, latency.as_nanos() as f64, alone, 0.15];
        Self { costs, in_flight: Some(in_flight) }
    }

    /// What it charges for. On a disk that is the counts. On S3 it is the call, its requests, their bytes, the waits
    /// that do not overlap, the bytes on one connection, and the region's own bytes.
    fn terms(&self, counts: &Counts) -> Counts {
        let Some(in_flight) = self.in_flight else { return *counts };
        let [requests, bytes] = fetched(counts);
        [counts[0], requests, bytes, waits(requests, in_flight), bytes / requests.clamp(1.0, in_flight), counts[5]]
    }

    /// The same, where each chunk is a task of dask.
    pub(super) fn under_dask(mut self) -> Self {
        self.costs[0] += 2e6;
        self.costs[1] += 4e5;
        self
    }

    pub(super) fn time(&self, counts: &Counts) -> f64 {
        self.costs.iter().zip(self.terms(counts)).map(|(cost, count)| cost * count).sum()
    }

    /// The model that best explains these times. Each cost moves by how wrong the times are in which it has a large
    /// part, so none goes below 0, and one that no trial shows stays in proportion.
    pub(super) fn fitted(mut self, measured: &[Observation]) -> Self {
        let errors = |model: Self| measured.iter().map(move |(counts, time)| (time / model.time(counts)).ln());
        let common = (errors(self).sum::<f64>() / measured.len().max(1) as f64).exp();
        self.costs = self.costs.map(|cost| cost * common);
        for _ in 0..50 {
            let before = self;
            for (at, cost) in self.costs.iter_mut().enumerate() {
                let parts = measured
                    .iter()
                    .map(|(counts, _)| before.costs[at] * before.terms(counts)[at] / before.time(counts));
                let (pull, weight) = parts
                    .zip(errors(before))
                    .fold((0.0, 0.5), |sum, (part, error)| (sum.0 + part * error, sum.1 + part));
                *cost *= f64::exp(pull / weight);
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::base::seed::{Purpose, SeededRng};
    use crate::data::grid::Grid;
    use crate::data::{Dtype, Field};

    #[test]
    fn the_count_of_chunks_is_that_of_the_grid() {
        let (mut random, field) = (SeededRng::new(1, Purpose::Requests, 0), Field::array("a", Dtype::I16, &[20, 20]));
        for _ in 0..200 {
            let chunk = (0..3).map(|_| 1 + random.below(20)).collect_vec();
            let region = (0..3).map(|_| [random.below(10), 10 + random.below(11)]).map(|[a, b]| a..b).collect_vec();
            let grid = Grid::new(&field, 20, chunk.clone());
            let touched = grid.parts(&region).count();
            let [_, chunks, bytes, .., wanted] = counts(&region, &chunk, 2.0).map(|count| count as usize);
            assert_eq!([chunks, bytes, wanted], [touched, touched * grid.chunk_size(), grid.box_size(&region)]);
        }
    }

    #[test]
    fn on_s3_sixteen_small_requests_beat_one_large_only_if_they_overlap() {
        let time = |in_flight, side| {
            let model = Model::guess_on_s3(Duration::from_millis(27), in_flight, Language::Python, true);
            model.time(&counts(&[0..1, 0..2048, 0..2048], &[1, side, side], 4.0))
        };
        assert!(time(64.0, 512) < time(64.0, 2048) && time(1.0, 512) > 2.0 * time(1.0, 2048));
    }

    #[test]
    fn a_fit_finds_that_chunks_are_dear_and_bytes_cheap() {
        let truth = Model { costs: [5e4, 2e5, 0.3, 0.0, 0.0, 0.1], in_flight: None };
        let at = |side| counts(&[0..1, 0..512, 0..512], &[8, side, side], 4.0);
        let measured = [8, 32, 512].map(|side| (at(side), truth.time(&at(side))));
        let fitted = Model { costs: [5e3, 8e3, 1.0, 0.01, 15.0, 0.15], in_flight: None }.fitted(&measured);
        for side in [16, 64, 128, 256] {
            assert!((0.8..1.25).contains(&(fitted.time(&at(side)) / truth.time(&at(side)))), "{side} {fitted:?}");
        }
    }
}
