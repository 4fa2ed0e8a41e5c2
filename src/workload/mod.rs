//! Access patterns. Each one only yields requests, the same for a seed on every machine.

pub(crate) mod approx_shuffle;
pub(crate) mod patches;
pub(crate) mod pk;
pub(crate) mod replay;
pub(crate) mod shuffle;

use crate::base::text::named_enum;
use crate::data::{Requests, steps};

named_enum! {
    pub(crate) enum Workload as "workload" {
        Write = "write",
        Scan = "scan",
        Shuffle = "shuffle",
        ApproxShuffle = "approx-shuffle",
        Pk = "pk",
        Patches = "patches",
        Replay = "replay",
    }
}

/// Every row in order, `size` at a time, for at most `batches` requests.
pub(crate) fn scan(rows: u64, size: u64, batches: u64) -> Requests {
    Requests::Ranges(steps(0..rows, size).take(batches as usize).collect())
}

/// Requests, and what the user should know about how they were drawn.
pub(crate) struct Sampled {
    pub requests: Requests,
    pub warnings: Vec<String>,
}

impl From<Requests> for Sampled {
    fn from(requests: Requests) -> Self {
        Self { requests, warnings: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(100))]

        #[test]
        fn workers_read_each_row_of_an_epoch_once(rows in 1..200_u64, size in 1..20_u64, workers in 1..6_usize, seed: u64) {
            let batches = rows.div_ceil(size);
            let buffered = approx_shuffle::Options { rows, shard: 17, buffer: 9, size, batches, seed };
            for requests in
                [scan(rows, size, batches), shuffle::requests(rows, size, batches, seed), approx_shuffle::requests(&buffered)]
            {
                let shares = (0..workers).map(|worker| requests.share(worker, workers)).collect_vec();
                let read = shares.iter().flat_map(Requests::selections).flat_map(|selection| selection.spans()).flatten();
                prop_assert_eq!(read.sorted().collect_vec(), (0..rows).collect_vec());
                prop_assert_eq!(requests.share(0, 1), requests);
            }
        }
    }
}
