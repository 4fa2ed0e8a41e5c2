//! The read planner, for all code that reads uncompressed bytes at known addresses.
//!
//! Each read has a fixed cost, whatever its size. So one read that takes in the gap between two
//! wanted pieces is cheaper than two reads, if the gap costs less than that.

use std::ops::Range;

use super::Medium;
use crate::base::error::Result;
use crate::data::grid::{ChunkRequest, Run};

/// What reading costs on one medium, in bytes that could be copied in the same time.
struct Costs {
    /// Of one more read.
    read: usize,
    /// Between runs that follow no pattern, a gap may be at most this many times the run after it.
    /// A file's pages may have to come from the disk, and scattered small rows would then fetch them all.
    waste: usize,
    /// Longer reads are cut, to spread them over threads or connections.
    longest: usize,
    /// The same for rows that are decoded after the read, while they are still in the CPU's cache.
    longest_to_decode: u64,
}

const OF_FILES: Costs = Costs { read: 4096, waste: 16, longest: 1 << 20, longest_to_decode: 256 << 10 };
const OF_OBJECTS: Costs = Costs { read: 32 << 10, waste: usize::MAX, longest: 4 << 20, longest_to_decode: 4 << 20 };

/// What one more read through a library costs.
pub(in crate::formats) const LIBRARY_READ: usize = 8192;
/// Through a library, each read costs more, and its bytes are copied again while they are in the CPU's cache.
const OF_FILES_THROUGH_A_LIBRARY: Costs =
    Costs { read: LIBRARY_READ, waste: usize::MAX, longest: 256 << 10, ..OF_FILES };

fn costs(medium: Medium) -> &'static Costs {
    match medium {
        Medium::Files => &OF_FILES,
        Medium::Objects => &OF_OBJECTS,
    }
}

/// The shortest read that is worth a thread of its own.
const SHORTEST_SHARE: usize = 128 << 10;

impl Costs {
    /// The same costs, with reads so long that each of `threads` gets as many. Otherwise a request that fits one read
    /// would keep one core busy, and one that fits three would leave a core idle for half of the time.
    fn shared_evenly(&self, requests: &[ChunkRequest], threads: usize) -> Self {
        let wanted: usize = requests.iter().flat_map(|request| &request.runs).map(|run| run.out.len()).sum();
        if !is_worth_threads([wanted].into_iter()) {
            return Self { ..*self };
        }
        let reads = wanted.div_ceil(self.longest).next_multiple_of(threads);
        Self { longest: wanted.div_ceil(reads).max(SHORTEST_SHARE), ..*self }
    }
}

/// One read from a chunk, and the runs that it serves.
pub(in crate::formats) struct Read<'a> {
    pub extent: Range<usize>,
    pub request: ChunkRequest<'a>,
}

/// Gives `take` a run in the parts that are each best read at once.
fn cut_run<'a>(Run { offset, size, stride, out }: Run<'a>, costs: &Costs, mut take: impl FnMut(Run<'a>)) {
    if stride > size && stride - size <= costs.read && stride <= costs.longest {
        let pieces = costs.longest / stride;
        for (out, offset) in out.chunks_mut(pieces * size).zip((offset..).step_by(pieces * stride)) {
            take(Run { offset, size, stride, out });
        }
        return;
    }
    let (size, stride) = if stride == size { (out.len(), out.len()) } else { (size, stride) };
    for (piece, offset) in out.chunks_mut(size).zip((offset..).step_by(stride)) {
        for (out, offset) in piece.chunks_mut(costs.longest).zip((offset..).step_by(costs.longest)) {
            take(Run::contiguous(offset, out));
        }
    }
}

/// The reads that serve `requests`.
fn plan<'a>(costs: &Costs, requests: Vec<ChunkRequest<'a>>) -> Vec<Read<'a>> {
    let mut reads = Vec::<Read>::new();
    for ChunkRequest { chunk, mut runs } in requests {
        runs.sort_unstable_by_key(|run| run.offset);
        for run in runs {
            cut_run(run, costs, |run| {
                let (extent, gap) = (run.extent(), run.out.len().saturating_mul(costs.waste).min(costs.read));
                match reads.last_mut() {
                    Some(read)
                        if read.request.chunk == chunk
                            && (read.extent.start..=read.extent.end + gap).contains(&extent.start)
                            && extent.end - read.extent.start <= costs.longest =>
                    {
                        read.extent.end = read.extent.end.max(extent.end);
                        read.request.runs.push(run);
                    }
                    _ => reads.push(Read { extent, request: ChunkRequest { chunk, runs: vec![run] } }),
                }
            });
        }
    }
    reads
}

/// The reads that serve `requests` of uncompressed chunks, where a library is asked for each.
pub(in crate::formats) fn through_a_library(medium: Medium, requests: Vec<ChunkRequest>) -> Vec<Read> {
    plan_on(medium, &OF_FILES_THROUGH_A_LIBRARY, requests)
}

fn plan_on<'a>(medium: Medium, of_files: &Costs, requests: Vec<ChunkRequest<'a>>) -> Vec<Read<'a>> {
    match medium {
        Medium::Files => plan(&of_files.shared_evenly(&requests, rayon::current_num_threads()), requests),
        Medium::Objects => plan(&OF_OBJECTS, requests),
    }
}

/// Whether reads of these sizes take longer than waking other threads to share them.
pub(in crate::formats) fn is_worth_threads(sizes: impl Iterator<Item = usize>) -> bool {
    sizes.map(|size| size + 8192).sum::<usize>() > 400_000
}

/// Does `read` for each of the reads that serve `requests` of uncompressed chunks.
pub(in crate::formats) fn each_read(
    medium: Medium,
    requests: Vec<ChunkRequest>,
    read: impl Fn(Read) -> Result<()> + Send + Sync,
) -> Result<()> {
    let reads = plan_on(medium, &OF_FILES, requests);
    let parallel = is_worth_threads(reads.iter().map(|read| read.extent.len()));
    medium.each(reads, parallel, read)
}

/// The reads of consecutive rows that vary in length. `offsets` has where each starts and the last
/// one ends, and so has each read, for its own rows.
pub(in crate::formats) fn cut_rows(medium: Medium, mut offsets: &[u64]) -> impl Iterator<Item = &[u64]> {
    std::iter::from_fn(move || {
        let fitting = offsets.partition_point(|&offset| offset - offsets[0] <= costs(medium).longest_to_decode);
        let read = offsets.get(..fitting.max(2))?;
        offsets = &offsets[read.len() - 1..];
        Some(read)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::grid::Grid;
    use crate::data::{Dtype, Field, Region, Selection};

    /// The sizes of the reads of a file of 100 rows of 100x100 bytes.
    fn sizes(selection: &Selection) -> Vec<usize> {
        let fields = [Field::array("a", Dtype::U8, &[100, 100])];
        let mut out = vec![0; selection.size(&fields).unwrap() as usize];
        let requests = Grid::of_rows(&fields[0], 100, 100).plan(selection, &mut out);
        plan(&OF_FILES.shared_evenly(&requests, 2), requests).iter().map(|read| read.extent.len()).collect()
    }

    #[test]
    fn a_thin_slice_is_one_read_and_a_time_series_is_one_for_each_row() {
        assert_eq!(sizes(&Selection::Regions(&[Region::new(vec![3..4, 0..100, 7..8])])), [9901]);
        assert_eq!(sizes(&Selection::Regions(&[Region::new(vec![0..100, 3..4, 7..8])])), [1; 100]);
    }

    #[test]
    fn a_long_range_gives_each_thread_as_much_to_copy() {
        assert_eq!(sizes(&Selection::Range(0..30)), [300_000]);
        assert_eq!(sizes(&Selection::Range(0..78)), [390_000; 2]);
    }

    #[test]
    fn neighbouring_rows_share_a_read_in_any_order() {
        assert_eq!(sizes(&Selection::Rows(&[9, 2, 1, 2])), [20_000, 10_000]);
    }

    #[test]
    fn rows_of_any_length_are_each_in_one_read() {
        let reads: Vec<_> = cut_rows(Medium::Files, &[0, 10, 10, 900_000, 900_001]).collect();
        assert_eq!(reads, [&[0, 10, 10][..], &[10, 900_000], &[900_000, 900_001]]);
    }
}
