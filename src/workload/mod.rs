//! Access patterns. Each one only yields requests, the same for a seed on every machine.

pub(crate) mod approx_shuffle;
pub(crate) mod patches;
pub(crate) mod pk;
pub(crate) mod replay;
pub(crate) mod shuffle;

use crate::data::{Requests, steps};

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
