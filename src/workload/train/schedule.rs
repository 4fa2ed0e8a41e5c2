//! Which loader brings which batch.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::seed::{Purpose, SeededRng};
use crate::data::{Requests, steps};
use crate::workload::approx_shuffle::Sampler;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Schedule {
    /// Each loader's requests.
    pub shares: Vec<Requests>,
    /// For each step, the loader whose batch it takes.
    pub turns: Vec<usize>,
}

impl Schedule {
    /// An exact shuffle, whose batches are dealt in turn.
    pub(crate) fn dealt(requests: &Requests, loaders: usize) -> Self {
        Self {
            shares: (0..loaders).map(|loader| requests.share(loader, loaders)).collect(),
            turns: (0..loaders).cycle().take(requests.selections().len()).collect(),
        }
    }

    /// As many rows as `requests` have, for a format that only streams. Shards of `shard` rows are dealt to the
    /// loaders, and each passes its own through a buffer of `buffer` rows.
    pub(crate) fn streamed(requests: &Requests, loaders: usize, [rows, shard, buffer]: [u64; 3], seed: u64) -> Self {
        let sizes = requests.selections().iter().map(|selection| selection.len() as u64).collect_vec();
        let sampler = Sampler { rows, shard, buffer, size: sizes[0], batches: sizes.len() as u64, seed };
        let mut random = SeededRng::new(seed, Purpose::Requests, 0);
        let shards = sampler.shards(&mut random);
        let streams = (0..loaders).map(|loader| shards.iter().skip(loader).step_by(loaders).cloned().collect_vec());
        let offers = streams.map(|stream| (sampler.batches(&stream, &mut random), stream)).collect_vec();

        let (mut taken, mut turns) = (vec![Vec::new(); loaders], Vec::new());
        let mut wanted = sizes.iter().sum::<u64>() as usize;
        for (round, loader) in itertools::iproduct!(0..sizes.len(), 0..loaders) {
            if let Some(batch) = offers[loader].0.get(round).filter(|_| wanted > 0) {
                wanted -= taken[loader].push_mut(batch[..batch.len().min(wanted)].to_vec()).len();
                turns.push(loader);
            }
        }
        let share = |((_, shards), batches): ((_, Vec<_>), Vec<_>)| {
            // A loader reads a batch's worth at a time. A buffer's worth would stall it, and then the consumer.
            let pieces = shards.into_iter().flat_map(|shard| steps(shard, sampler.size));
            let mut needed = (batches.len() as u64 + 1) * sampler.size + buffer;
            let stream = pieces.take_while(|piece| {
                let is_needed = needed > 0;
                needed = needed.saturating_sub(piece.end - piece.start);
                is_needed
            });
            Requests::Buffered { stream: stream.collect(), buffer, batches }
        };
        Self { shares: offers.into_iter().zip(taken).map(share).collect(), turns }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::workload::shuffle;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(200))]

        #[test]
        fn loaders_bring_the_wanted_number_of_rows_and_none_twice(
            rows in 2..300_u64, size in 1..20_u64, batches in 1..40_u64, loaders in 1..5_usize,
            shard in 1..90_u64, buffer in 1..50_u64, seed: u64,
        ) {
            let requests = shuffle::requests(rows, size, batches.min(rows.div_ceil(size)), seed);
            let wanted = rows.min(batches * size) as usize;
            for schedule in [Schedule::dealt(&requests, loaders), Schedule::streamed(&requests, loaders, [rows, shard, buffer], seed)] {
                let mut own = schedule.shares.iter().map(|share| share.selections().into_iter()).collect_vec();
                let brought = schedule.turns.iter().flat_map(|&loader| own[loader].next().unwrap().spans()).flatten().collect_vec();
                prop_assert_eq!((brought.len(), brought.iter().unique().count()), (wanted, wanted));
                for share in &schedule.shares {
                    if let Requests::Buffered { stream, batches, .. } = share {
                        prop_assert!(batches.concat().iter().all(|row| stream.iter().any(|piece| piece.contains(row))));
                    }
                }
            }
        }
    }
}
