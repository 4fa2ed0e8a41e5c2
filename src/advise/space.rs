//! The layouts that one backend could have, and which are next to which.

use itertools::{Itertools, iproduct};

use crate::analysis::advice::Goal;
use crate::backend::RAW;
use crate::base::error::{Error, Result};
use crate::data::Codec;
use crate::model::record::{NO_CHUNKS, ROWS_PER_SHARD};
use crate::plan::{Options, Planner, Shape, Shard};
use crate::runner::Task;
use crate::workload::Workload;

/// Unless the user asks for them, layouts with more files than this are not tried: one would use up the budget.
const MOST_FILES: u64 = 5000;

/// A position in the lists of chunks, codecs and shards.
pub(super) type Layout = [usize; 3];

pub(super) struct SearchSpace {
    pub backend: String,
    /// In the order in which to try them, other things being equal.
    untried: Vec<(Layout, Task)>,
    started: bool,
}

fn chunks(options: &Options, row: &[u64]) -> Vec<Shape> {
    let batch = options.batch[0];
    if !options.chunk.is_empty() {
        return options.chunk.clone();
    }
    let rows =
        (0..19).map(|power| 10_u64.pow(power)).take_while(|&rows| rows < batch).chain([batch]).map(|rows| vec![rows]);
    let tiles = iproduct!([32, 64, 128], [1, 4])
        .filter(|&(side, _)| options.workload == [Workload::Patches] && row.iter().all(|&extent| side < extent));
    tiles.map(|(side, steps)| vec![steps, side, side]).chain(rows).map(Shape).collect()
}

impl SearchSpace {
    /// One space for each backend that can store the data.
    pub(super) fn all(planner: &mut Planner, options: &Options, goal: &Goal) -> Result<Vec<Self>> {
        let plain = Options {
            backend: vec![RAW.to_owned()],
            chunk: Vec::new(),
            shard: Vec::new(),
            codec: Vec::new(),
            option: Vec::new(),
            ..options.clone()
        };
        let sample = planner.tasks(&plain)?.remove(0);
        let (fields, rows) = (sample.input.fields(), sample.case.params.rows);
        let plain_size = sample.input.load()?.table.size() as f64 * goal.rows as f64 / rows as f64;
        let must_shrink = goal.max_size.is_some_and(|most| plain_size > most as f64);
        let chunks = chunks(options, fields[0].shape());
        let codecs = if options.codec.is_empty() {
            vec![Codec::None, Codec::Zstd(3), Codec::Lz4, Codec::BloscLz4(5), Codec::Gzip(6)]
        } else {
            options.codec.clone()
        };
        let shards = if options.shard.is_empty() {
            vec![Shard(None), Shard(Some(Shape(options.batch.clone())))]
        } else {
            options.shard.clone()
        };

        let mut spaces = Vec::new();
        for backend in planner.backends(options).into_iter().filter(|name| name != RAW) {
            let mut untried: Vec<(Layout, Task)> = Vec::new();
            for ((c, chunk), (z, &codec), (s, shard)) in
                iproduct!(chunks.iter().enumerate(), codecs.iter().enumerate(), shards.iter().enumerate())
            {
                let option = options.option.iter().filter(|option| option.backend == backend).cloned().collect();
                let one = Options {
                    backend: vec![backend.clone()],
                    chunk: vec![chunk.clone()],
                    codec: vec![codec],
                    shard: vec![shard.clone()],
                    option,
                    ..options.clone()
                };
                let task = planner.tasks(&one)?.remove(0);
                let params = &task.case.params;
                let Ok(settings) = planner.registry().check(&backend, &params.spec(&task.storage.address()?, &fields))
                else {
                    continue;
                };
                let (chunkless, own_shards) = (settings.contains_key(NO_CHUNKS), settings.contains_key(ROWS_PER_SHARD));
                let pointless = (chunkless && c + 1 < chunks.len())
                    || (options.shard.is_empty()
                        && params.shard.is_some()
                        && (own_shards || params.shard.as_ref() == Some(&params.chunk)));
                if !pointless {
                    untried.push(([c, z, s], task));
                }
            }
            if options.codec.is_empty() {
                // Of the stand-ins, each is tried only where the format lacks the better codec.
                for (better, stand_in) in [(Codec::Lz4, Codec::BloscLz4(5)), (Codec::Zstd(3), Codec::Gzip(6))] {
                    let has_better = untried.iter().any(|(_, task)| task.case.params.codec == better);
                    untried.retain(|(_, task)| !has_better || task.case.params.codec != stand_in);
                }
            }
            let files =
                |task: &Task| crate::data::grid::Grid::new(&fields[0], rows, task.case.params.chunk.clone()).chunks();
            let is_plain_file = |task: &Task| task.case.params.shard.is_none() && files(task) > MOST_FILES;
            let sharded = untried.iter().any(|(_, task)| task.case.params.shard.is_some());
            untried.retain(|(_, task)| !(options.chunk.is_empty() && sharded && is_plain_file(task)));
            // The search starts from the middle chunk. Larger ones come next, since they are quick to write.
            untried.sort_by_key(|([c, z, s], task)| {
                let too_large = must_shrink && task.case.params.codec == Codec::None;
                (too_large, *z, *s, *c != chunks.len() / 2, std::cmp::Reverse(*c))
            });
            spaces.extend((!untried.is_empty()).then_some(Self { backend, untried, started: false }));
        }
        if spaces.is_empty() {
            return Err(Error::invalid(format!(
                "no backend given can store {} in these layouts{}",
                fields.iter().join(", "),
                if sample.storage.is_s3() { " on S3" } else { "" }
            )));
        }
        Ok(spaces)
    }

    /// The first layout, and after it an untried neighbour of one of `good`, which are best first.
    pub(super) fn next(&mut self, good: &[Layout]) -> Option<(Layout, Task)> {
        // A step to the next chunk size may also put on or take off the shards, without which it may not exist.
        let near = |a: &Layout, b: &Layout| {
            matches!((a[0].abs_diff(b[0]), a[1] == b[1], a[2] == b[2]), (0 | 1, true, _) | (0, false, true))
        };
        let found = good.iter().find_map(|good| self.untried.iter().position(|(layout, _)| near(good, layout)));
        let index = if std::mem::replace(&mut self.started, true) { found? } else { 0 };
        Some(self.untried.remove(index))
    }
}
