//! Minibatches without replacement: every row comes once before any comes again.

use std::collections::HashMap;

use super::{AccessPattern, Draw, Sampling};
use crate::base::error::Result;
use crate::base::seed::{Purpose, SeededRng};
use crate::data::{Requests, steps};

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Shuffle;

impl AccessPattern for Shuffle {
    fn draw(&self, sampling: &mut Sampling) -> Result<Vec<Draw>> {
        let (rows, seed, size) = (sampling.rows, sampling.seed, sampling.request_size().min(sampling.rows));
        let batches = sampling.batches.unwrap_or(sampling.usual_batches.min(rows.div_ceil(size)));
        Ok(vec![sampling.draw(size, batches, [], |_| Ok(requests(rows, size, batches, seed).into()))?])
    }
}

pub(super) fn requests(rows: u64, size: u64, count: u64, seed: u64) -> Requests {
    Requests::Rows(batches(rows, size, count, seed))
}

/// `count` batches of `size` rows. An epoch's last batch is short where the rows run out.
pub(super) fn batches(rows: u64, size: u64, count: u64, seed: u64) -> Vec<Vec<u64>> {
    let mut stream = SeededRng::new(seed, Purpose::Requests, 0);
    // A Fisher-Yates shuffle that stores only the rows it has moved, however many there are.
    let mut moved = HashMap::new();
    let places = std::iter::repeat_with(|| steps(0..rows, size)).flatten().take(count as usize);
    let mut draw = |place: u64| {
        let other = place + stream.below(rows - place);
        let displaced = moved.remove(&place).unwrap_or(place);
        if other == place { displaced } else { moved.insert(other, displaced).unwrap_or(other) }
    };
    places.map(|places| places.map(&mut draw).collect()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(100))]

        #[test]
        fn each_epoch_has_each_row_once(rows in 1..200_u64, size in 1..70_u64, seed: u64) {
            let per_epoch = rows.div_ceil(size);
            let Requests::Rows(batches) = requests(rows, size, 3 * per_epoch, seed) else { panic!() };
            prop_assert_eq!(batches.len() as u64, 3 * per_epoch);
            for epoch in batches.chunks(per_epoch as usize) {
                let mut seen = epoch.concat();
                seen.sort_unstable();
                prop_assert_eq!(seen, (0..rows).collect::<Vec<_>>());
            }
        }
    }

    /// Case ids name requests by their seed, so these must never change.
    #[test]
    fn requests_are_frozen() {
        assert_eq!(requests(70_000, 3, 1, 0), Requests::Rows(vec![vec![8761, 35_633, 10_609]]));
    }
}
