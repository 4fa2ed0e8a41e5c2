//! How record formats are usually shuffled: shards in random order, each read from its start,
//! through a buffer from which rows leave at random.

use std::ops::Range;

use super::{AccessPattern, Draw, Sampling, Traits};
use crate::base::error::Result;
use crate::base::seed::{Purpose, SeededRng};
use crate::base::values::or;
use crate::data::{Requests, steps};

pub(crate) const USUAL_BUFFER: u64 = 1000;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct ApproxShuffle;

impl AccessPattern for ApproxShuffle {
    fn traits(&self) -> Traits {
        let caution = Some("An approximate shuffle mixes only nearby rows. Do not rank it against an exact one.");
        Traits { title: Some("approximate shuffle"), caution, may_stream: true, ..Traits::USUAL }
    }

    fn draw(&self, sampling: &mut Sampling) -> Result<Vec<Draw>> {
        let (rows, seed, shard) = (sampling.rows, sampling.seed, sampling.shard_rows);
        let size = sampling.request_size().min(rows);
        let batches = sampling.up_to_one_epoch(size);
        let buffers = or(sampling.shuffle_buffers, USUAL_BUFFER);
        let draw = |buffer: u64| {
            let sampler = Sampler { rows, shard, buffer, size, batches, seed };
            let parameters = [("shuffle-buffer", buffer.into()), ("shuffle-block", shard.into())];
            sampling.draw(size, batches, parameters, |_| Ok(requests(&sampler).into()))
        };
        buffers.into_iter().map(draw).collect()
    }
}

/// The parameters of one approximate shuffle: `rows` rows in shards of `shard` rows pass through a buffer of `buffer`
/// rows, and leave in batches of `size` rows.
pub(super) struct Sampler {
    pub rows: u64,
    pub shard: u64,
    pub buffer: u64,
    pub size: u64,
    pub batches: u64,
    pub seed: u64,
}

/// The batches of one epoch, or the first `batches` of them.
pub(super) fn requests(sampler: &Sampler) -> Requests {
    let mut random = SeededRng::new(sampler.seed, Purpose::Requests, 0);
    let stream = sampler.shards(&mut random);
    Requests::Buffered { batches: sampler.batches(&stream, &mut random), stream, buffer: sampler.buffer }
}

impl Sampler {
    /// All shards, in random order.
    pub(super) fn shards(&self, random: &mut SeededRng) -> Vec<Range<u64>> {
        let mut shards: Vec<_> = steps(0..self.rows, self.shard).collect();
        random.shuffle(&mut shards);
        shards
    }

    /// The batches that leave a buffer which `stream` feeds.
    pub(super) fn batches(&self, stream: &[Range<u64>], random: &mut SeededRng) -> Vec<Vec<u64>> {
        let rows = stream.iter().map(|shard| shard.end - shard.start).sum();
        let mut incoming = stream.iter().cloned().flatten();
        let mut held: Vec<u64> = incoming.by_ref().take(self.buffer as usize).collect();
        let mut draw = |_| {
            let slot = random.index(held.len());
            match incoming.next() {
                Some(row) => std::mem::replace(&mut held[slot], row),
                None => held.swap_remove(slot),
            }
        };
        steps(0..rows, self.size).take(self.batches as usize).map(|places| places.map(&mut draw).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(100))]

        #[test]
        fn each_row_leaves_once_and_only_after_it_has_entered(rows in 1..200_u64, shard in 1..50_u64, buffer in 1..60_u64, seed: u64) {
            let sampler = Sampler { rows, shard, buffer, size: 7, batches: u64::MAX, seed };
            let Requests::Buffered { stream, batches, .. } = requests(&sampler) else { panic!() };
            let entered: Vec<u64> = stream.into_iter().flatten().collect();
            let mut left = batches.concat();
            for (turn, row) in left.iter().enumerate() {
                prop_assert!(entered.iter().take(turn + buffer as usize).any(|other| other == row));
            }
            left.sort_unstable();
            prop_assert_eq!(left, (0..rows).collect::<Vec<_>>());
        }
    }
}
