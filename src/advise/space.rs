//! The layouts that one backend could have, and which of them are neighbours in the search.

use itertools::{Itertools, iproduct};

use crate::analysis::advice::Goal;
use crate::backend::RAW;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::values::Shape;
use crate::data::{Codec, default_field};
use crate::plan::{Options, Planner, Shard};
use crate::runner::Task;

/// The most chunks that an unsharded layout may have in a backend that can shard, unless the user gave `--chunk`. Each
/// chunk is then a file, and writing more of them would use up the budget.
const MOST_FILES: u64 = 5000;

/// A layout, as indices into the lists of chunk shapes, codecs and shard shapes.
pub(super) type Layout = [usize; 3];

pub(super) struct SearchSpace {
    pub backend: String,
    /// The layouts not yet tried. Among the neighbours of a layout, the earliest in this list is tried first.
    untried: Vec<(Layout, Task)>,
    started: bool,
}

fn chunks(options: &Options, row: &[u64]) -> Vec<Shape> {
    let batch = options.layout.batch[0];
    if !options.layout.chunk.is_empty() {
        return options.layout.chunk.clone();
    }
    let rows =
        (0..19).map(|power| 10_u64.pow(power)).take_while(|&rows| rows < batch).chain([batch]).map(|rows| vec![rows]);
    let tiles = iproduct!([32, 64, 128], [1, 4])
        .filter(|&(side, _)| options.workload[0].traits().reads_tiles && row.iter().all(|&extent| side < extent));
    tiles.map(|(side, steps)| vec![steps, side, side]).chain(rows).map(Shape).collect()
}

impl SearchSpace {
    /// Returns a search space for each backend that can store the data, and one refused task for each that cannot.
    pub(super) fn all(planner: &mut Planner, options: &Options, goal: &Goal) -> Result<(Vec<Self>, Vec<Task>)> {
        let mut plain = Options { backend: vec![RAW.to_owned()], ..options.without_layout() };
        plain.layout.option.clear();
        let sample = planner.tasks(&plain)?.remove(0);
        let (fields, rows) = (sample.input.fields(), sample.case.params.data.rows);
        let plain_size = sample.input.load()?.table.size() as f64 * goal.rows as f64 / rows as f64;
        let must_shrink = goal.max_size.is_some_and(|most| plain_size > most as f64);
        let chunks = chunks(options, default_field(&fields).shape());
        let codecs = if options.layout.codec.is_empty() {
            vec![Codec::None, Codec::Zstd(3), Codec::Lz4, Codec::BloscLz4(5), Codec::Gzip(6)]
        } else {
            options.layout.codec.clone()
        };
        let shards = if options.layout.shard.is_empty() {
            vec![Shard(None), Shard(Some(Shape(options.layout.batch.clone())))]
        } else {
            options.layout.shard.clone()
        };

        let (mut spaces, mut left_out) = (Vec::new(), Vec::new());
        for backend in planner.backends(options).into_iter().filter(|name| name != RAW) {
            let (mut untried, mut refused) = (Vec::<(Layout, Task)>::new(), None);
            for ((c, chunk), (z, &codec), (s, shard)) in
                iproduct!(chunks.iter().enumerate(), codecs.iter().enumerate(), shards.iter().enumerate())
            {
                let mut one = Options { backend: vec![backend.clone()], ..options.clone() };
                (one.layout.chunk, one.layout.codec, one.layout.shard) =
                    (vec![chunk.clone()], vec![codec], vec![shard.clone()]);
                one.layout.option.retain(|option| option.backend == backend);
                let task = planner.tasks(&one)?.remove(0);
                let params = &task.case.params;
                let settings = match task.check() {
                    Ok(settings) => settings,
                    Err(error) => {
                        // A backend that is broken gets to fail once, so that the user sees why.
                        let is_broken = error.kind() != ErrorKind::Unsupported;
                        if is_broken && untried.is_empty() {
                            untried.push(([c, z, s], task));
                        } else {
                            refused.get_or_insert(task);
                        }
                        continue;
                    }
                };
                let (chunkless, own_shards) = (settings.has_no_chunks, settings.standalone_shard_rows.is_some());
                let pointless = (chunkless && c + 1 < chunks.len())
                    || (options.layout.shard.is_empty()
                        && params.layout.shard.is_some()
                        && (own_shards || params.layout.shard.as_ref() == Some(&params.layout.chunk)));
                if !pointless {
                    untried.push(([c, z, s], task));
                }
            }
            if options.layout.codec.is_empty() {
                // Blosc-LZ4 stands in for LZ4, and gzip for zstd. Each is tried only if
                // the format lacks the better codec.
                for (better, stand_in) in [(Codec::Lz4, Codec::BloscLz4(5)), (Codec::Zstd(3), Codec::Gzip(6))] {
                    let has_better = untried.iter().any(|(_, task)| task.case.params.layout.codec == better);
                    untried.retain(|(_, task)| !has_better || task.case.params.layout.codec != stand_in);
                }
            }
            let files = |task: &Task| {
                crate::data::grid::Grid::new(default_field(&fields), rows, task.case.params.layout.chunk.clone())
                    .chunks()
            };
            let is_plain_file = |task: &Task| task.case.params.layout.shard.is_none() && files(task) > MOST_FILES;
            let sharded = untried.iter().any(|(_, task)| task.case.params.layout.shard.is_some());
            untried.retain(|(_, task)| !(options.layout.chunk.is_empty() && sharded && is_plain_file(task)));
            // The search starts from the middle chunk size. The other sizes follow from the largest down, since large
            // chunks are quick to write.
            untried.sort_by_key(|([c, z, s], task)| {
                let too_large = must_shrink && task.case.params.layout.codec == Codec::None;
                (too_large, *z, *s, *c != chunks.len() / 2, std::cmp::Reverse(*c))
            });
            left_out.extend(refused.filter(|_| untried.is_empty()));
            spaces.extend((!untried.is_empty()).then_some(Self { backend, untried, started: false }));
        }
        if spaces.is_empty() {
            return Err(Error::invalid(format!(
                "no backend given can store {} in these layouts{}",
                fields.iter().join(", "),
                if sample.storage.is_s3() { " on S3" } else { "" }
            )));
        }
        Ok((spaces, left_out))
    }

    pub(super) fn into_tasks(self) -> impl Iterator<Item = Task> {
        self.untried.into_iter().map(|(_, task)| task)
    }

    /// The next layout to try. The first call returns the first layout in the list. Later calls return an untried
    /// neighbour of a layout in `good`, which is ordered best first.
    pub(super) fn next(&mut self, good: &[Layout]) -> Option<(Layout, Task)> {
        // A step to the next chunk size may also add or remove sharding, since the space may hold that chunk size only
        // with shards, or only without.
        let near = |a: &Layout, b: &Layout| {
            matches!((a[0].abs_diff(b[0]), a[1] == b[1], a[2] == b[2]), (0 | 1, true, _) | (0, false, true))
        };
        let found = good.iter().find_map(|good| self.untried.iter().position(|(layout, _)| near(good, layout)));
        let index = if std::mem::replace(&mut self.started, true) { found? } else { 0 };
        Some(self.untried.remove(index))
    }
}
