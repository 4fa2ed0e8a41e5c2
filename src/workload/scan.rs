//! Every row in order.

use super::{AccessPattern, Draw, Sampling, Traits};
use crate::base::error::Result;
use crate::data::{Requests, steps};

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Scan;

impl AccessPattern for Scan {
    fn traits(&self) -> Traits {
        Traits { is_sequential: true, ..Traits::USUAL }
    }

    fn draw(&self, sampling: &mut Sampling) -> Result<Vec<Draw>> {
        // By default a request covers at least a chunk, since smaller requests would decode each chunk many times.
        let (rows, size) = (sampling.rows, sampling.read_batch.unwrap_or(sampling.stored_together).min(sampling.rows));
        let batches = sampling.up_to_one_epoch(size);
        Ok(vec![sampling.draw(size, batches, [], |_| Ok(requests(rows, size, batches).into()))?])
    }
}

/// The rows `size` at a time, for at most `batches` requests.
pub(super) fn requests(rows: u64, size: u64, batches: u64) -> Requests {
    Requests::Ranges(steps(0..rows, size).take(batches as usize).collect())
}
