//! What a run on a real bucket will cost, said before it starts.

use std::time::Duration;

use crate::base::console::say;
use crate::base::error::Result;
use crate::base::text;
use crate::data::default_field;
use crate::data::grid::Grid;
use crate::plan::Options;
use crate::runner::{Preview, Task};
use crate::storage::IN_FLIGHT;
use crate::storage::embedded::model::{MACHINE_RATE, USUAL_LATENCY};
use crate::storage::s3::PART;

/// The requests that open a store, list it or delete it, for each field.
const OVERHEAD: f64 = 4.0;

/// About the GETs, the PUTs and the bytes read of one case.
fn traffic(task: &Task) -> Option<[f64; 3]> {
    let size = Preview::of(task).space.ok()? as f64;
    let spec = task.spec().ok()?;
    let settings = task.check().ok()?;
    let fields = spec.fields.len() as f64;
    let files = match task.backend.format() {
        Some(format) => format.growing_files(&spec, task.case.params.library.batch),
        None => spec.layout.shard.as_ref().map_or(1, |shard| spec.rows.div_ceil(shard[0])),
    };
    let puts = files as f64 + size / PART as f64 + OVERHEAD * fields;
    let trials = (task.trials + 1) as f64;
    let Some(access) = &spec.access else {
        // Each write is read back.
        let chunks = Grid::new(default_field(&spec.fields), spec.rows, spec.layout.chunk.clone()).chunks() as f64;
        return Some([puts.max(chunks * fields) * trials, puts * trials, size * trials]);
    };
    // The counts are of the first requests only.
    let all = task.logical_bytes().map_or(1.0, |bytes| (bytes as f64 / access.wanted_bytes.max(1) as f64).max(1.0));
    let (gets, bytes) = if settings.has_no_chunks {
        (access.visits as f64, access.spanned_bytes as f64)
    } else {
        (access.chunks as f64, (access.chunks * access.chunk_bytes) as f64)
    };
    Some([(gets * all + OVERHEAD) * fields * trials, puts, bytes * all * trials])
}

pub(super) fn of_run(tasks: &[Task], options: &Options) -> Result<()> {
    let prices = options.running.prices()?;
    let each = tasks.iter().filter(|task| task.storage.is_real_bucket()).filter_map(traffic);
    if let Some([gets, puts, bytes]) = each.reduce(|sum, more| std::array::from_fn(|at| sum[at] + more[at])) {
        let dollars = prices.of_traffic(gets, puts, bytes);
        let requests = text::figure(gets + puts);
        let bytes = text::bytes(bytes as u64);
        say!("This makes about {requests} requests and reads {bytes}. At {prices}, that is {dollars}.");
    }
    Ok(())
}

/// The search chooses its layouts as it goes, so only its time bounds what it asks of the bucket.
pub(super) fn of_advice(budget: Duration, options: &Options) -> Result<()> {
    let prices = options.running.prices()?;
    if options.running.storage()?.is_real_bucket() {
        let requests = budget.div_duration_f64(USUAL_LATENCY) * IN_FLIGHT as f64;
        // About half of the time goes on writing, and PUTs are the dearer requests.
        let dollars = prices.of_traffic(requests / 2.0, requests / 2.0, budget.as_secs_f64() / 2.0 * MACHINE_RATE);
        let requests = text::figure(requests);
        say!(
            "At the speed of S3, this budget allows up to about {requests} requests. At {prices}, that is up to {dollars}."
        );
    }
    Ok(())
}
