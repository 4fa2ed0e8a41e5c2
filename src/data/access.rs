//! How a case's requests fall on the chunks of a field. Tuned settings are chosen from these counts,
//! since two workloads of one name can need opposite settings.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::ops::Range;

use lru::LruCache;
use serde::Serialize;

use super::grid::Grid;
use super::{Requests, Selection, steps};

/// HDF5's own default for its chunk cache. No library is given more unless the requests call for it,
/// since a cache that holds a whole test dataset gives a figure that a real dataset would not.
pub(crate) const USUAL_CACHE: u64 = 8 << 20;
pub(crate) const LARGEST_CACHE: u64 = 256 << 20;
/// The counts stop after this many visits, so that planning stays quick.
const MOST_VISITS: usize = 50_000;

/// Counts over the first requests. A visit is the part of one run of rows, or of one region, that lies in one chunk.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Access {
    /// Whether the rows are read in the order in which they are stored.
    pub in_order: bool,
    /// Whether each request is a list of any rows, and not a range or regions.
    pub by_rows: bool,
    pub chunk_bytes: u64,
    /// The calls that a reader gets, and their runs of rows or regions.
    pub calls: u64,
    pub boxes: u64,
    pub visits: u64,
    /// The pieces of the visits that are contiguous both in the chunk and in the result.
    pub pieces: u64,
    pub wanted_bytes: u64,
    /// From each visit's first wanted byte to its last.
    pub spanned_bytes: u64,
    /// The chunks that each request touches, added up. A reader with no cache decodes this many.
    pub chunks: u64,
    /// The size of chunk cache that suits the requests.
    pub cache_bytes: u64,
    /// The chunks that a reader with that cache has to load.
    pub misses: u64,
}

/// The boxes of each call that a reader gets, in the order of their rows.
fn calls<'a>(grid: &'a Grid, requests: &'a Requests) -> Box<dyn Iterator<Item = Vec<Vec<Range<u64>>>> + 'a> {
    let boxes = |selection: Selection| {
        let mut boxes = grid.boxes(&selection);
        boxes.sort_by_key(|ranges| ranges[0].start);
        boxes
    };
    match requests {
        Requests::Buffered { stream, buffer, .. } => {
            Box::new(stream.iter().flat_map(|shard| steps(shard.clone(), *buffer)).map(Selection::Range).map(boxes))
        }
        _ => Box::new(requests.selections().into_iter().map(boxes)),
    }
}

/// How many of `chunks` a cache with room for `capacity` has to load, if it drops the least recently used.
fn misses(chunks: &[u64], capacity: u64) -> u64 {
    let mut cache = LruCache::new(NonZeroUsize::new(chunks.len().min(capacity as usize)).unwrap_or(NonZeroUsize::MIN));
    chunks.iter().filter(|&&chunk| cache.put(chunk, ()).is_none()).count() as u64
}

impl Access {
    /// The cache has at most `largest_cache` bytes, or else one chunk.
    pub(crate) fn of(grid: &Grid, requests: &Requests, largest_cache: u64) -> Self {
        let in_order = matches!(requests, Requests::Ranges(_) | Requests::Buffered { .. });
        let by_rows = matches!(requests, Requests::Rows(_));
        let mut access = Self { in_order, by_rows, chunk_bytes: grid.chunk_size().max(1) as u64, ..Self::default() };
        // The most chunks that one box touches: in all, and among those that share their rows.
        let (mut visited, mut most, mut most_across) = (Vec::new(), 1, 1);
        for boxes in calls(grid, requests) {
            let first = visited.len();
            access.calls += 1;
            for ranges in boxes {
                let before = visited.len();
                access.boxes += u64::from(before < MOST_VISITS);
                for (chunk, within) in grid.parts(&ranges).take(MOST_VISITS - before) {
                    access.add(grid, &ranges, &within);
                    visited.push(chunk);
                }
                let band = |chunk: &u64| chunk / grid.chunks_across();
                let across = visited[before..].chunk_by(|a, b| band(a) == band(b)).next().map_or(0, <[u64]>::len);
                (most, most_across) = (most.max(visited.len() - before), most_across.max(across));
            }
            access.chunks += visited[first..].iter().collect::<HashSet<_>>().len() as u64;
            if visited.len() == MOST_VISITS {
                break;
            }
        }
        let [usual, large] = [most_across, most].map(|chunks| {
            let size = (chunks as u64).saturating_mul(access.chunk_bytes);
            let size = size.clamp(USUAL_CACHE, largest_cache).max(access.chunk_bytes);
            (size, misses(&visited, size / access.chunk_bytes))
        });
        (access.cache_bytes, access.misses) = if large.1 * 2 <= usual.1 { large } else { usual };
        access
    }

    fn add(&mut self, grid: &Grid, whole: &[Range<u64>], within: &[Range<u64>]) {
        let lengths = || within.iter().map(|range| range.end - range.start);
        let sides = grid.chunk_shape().iter().zip(whole).map(|(&side, range)| side.max(range.end - range.start));
        let last_cut = lengths().zip(sides).rposition(|(length, side)| length < side);
        self.visits += 1;
        self.pieces += lengths().take(last_cut.unwrap_or(0)).product::<u64>();
        self.wanted_bytes += grid.box_size(within) as u64;
        self.spanned_bytes += grid.extent_of(within).len() as u64;
    }

    /// The size of a cache of decoded chunks, if later requests come back to enough of them for one to
    /// pay. Below a fifth, the hits are mostly chance, which a larger dataset would not have.
    pub(crate) fn worthwhile_cache(&self) -> Option<u64> {
        (self.misses * 5 <= self.chunks * 4).then_some(self.cache_bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::{Dtype, Field, Region};

    /// 100 rows of 1 MiB each.
    fn access(chunk: [u64; 3], requests: &Requests) -> Access {
        Access::of(
            &Grid::new(&Field::array("a", Dtype::U8, &[1024, 1024]), 100, chunk.to_vec()),
            requests,
            LARGEST_CACHE,
        )
    }

    #[test]
    fn a_cache_is_worthwhile_only_where_requests_come_back_to_chunks() {
        let scan = |step| access([20, 1024, 1024], &Requests::Ranges(steps(0..100, step).collect()));
        assert_eq!([scan(20).worthwhile_cache(), scan(2).worthwhile_cache()], [None, Some(20 << 20)]);
        let scattered = Requests::Rows((0..100).map(|row| vec![row * 37 % 100]).collect());
        assert_eq!(access([1, 1024, 1024], &scattered).worthwhile_cache(), None);

        // Neighbouring planes cross the same 40 chunks of 640 KiB.
        let plane = |x| vec![Region::new(vec![0..100, 0..1024, x..x + 1])];
        let planes = access([10, 256, 256], &Requests::Regions((0..8).map(plane).collect()));
        assert_eq!((planes.worthwhile_cache(), planes.misses, planes.chunks), (Some(25 << 20), 40, 320));
    }

    proptest! {
        #![proptest_config(crate::base::testing::seeded(200))]

        #[test]
        fn the_counts_are_those_of_the_runs(dimensions in prop::collection::vec((1..4_u64, 1..4_u64, 0..9_u64, 0..9_u64), 1..4)) {
            let shape: Vec<u64> = dimensions.iter().map(|d| d.0 * d.1).collect();
            let range = |(d, side): (&(u64, u64, u64, u64), &u64)| (d.2 % side).min(d.3 % side)..(d.2 % side).max(d.3 % side) + 1;
            let regions = vec![Region::new(dimensions.iter().zip(&shape).map(range).collect())];
            let grid = Grid::new(&Field::array("a", Dtype::U16, &shape[1..]), shape[0], dimensions.iter().map(|d| d.0).collect());

            let mut runs = Vec::new();
            grid.runs(&Selection::Regions(&regions), |chunk, offset, size| runs.push((chunk, offset, offset + size)));
            let pieces = runs.chunk_by(|a, b| (a.0, a.2) == (b.0, b.1)).count();
            runs.sort_unstable();
            let visits: Vec<_> = runs.chunk_by(|a, b| a.0 == b.0).collect();
            let spanned = visits.iter().map(|runs| runs[runs.len() - 1].2 - runs[0].1).sum();
            let wanted = runs.iter().map(|run| run.2 - run.1).sum();

            let found = Access::of(&grid, &Requests::Regions(vec![regions]), LARGEST_CACHE);
            let counts = [found.visits, found.pieces, found.spanned_bytes, found.wanted_bytes];
            prop_assert_eq!(counts.map(|count| count as usize), [visits.len(), pieces, spanned, wanted]);
        }
    }
}
