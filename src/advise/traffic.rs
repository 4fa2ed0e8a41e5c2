//! What one read fetches from the whole store on S3.

use itertools::Itertools;

use super::bucket::Fetched;
use super::choice::Choice;
use super::cost::{self, Counts};
use super::question::Question;
use crate::model::Params;
use crate::model::record::{Record, Trial};

/// What a batch of scattered rows touches in a store, for a reader that fetches whole chunks.
pub(super) fn counts_of_batch(params: &Params, row_size: u64) -> Counts {
    let wanted = params.reading.read_batch.unwrap_or(1) as f64;
    let chunks = params.data.rows.div_ceil(params.layout.chunk[0]) as f64;
    let touched = -chunks * (wanted * (-1.0 / chunks).ln_1p()).exp_m1();
    let bytes = touched * (params.data.rows * row_size) as f64 / chunks;
    [1.0, touched, bytes, bytes, wanted, wanted * row_size as f64]
}

/// The mean of the calls that `is_wanted` accepts by their numbers, if the server counted them.
fn mean_of_calls(trials: &[Trial], is_wanted: impl Fn(usize) -> bool) -> Option<Fetched> {
    let calls = trials.iter().flat_map(|trial| trial.call_requests.iter().zip(&trial.call_bytes).enumerate());
    let calls = calls.filter(|(number, _)| is_wanted(*number)).map(|(_, (requests, bytes))| [*requests, *bytes]);
    let calls = calls.collect_vec();
    (!calls.is_empty())
        .then(|| [0, 1].map(|at| calls.iter().map(|call| call[at] as f64).sum::<f64>() / calls.len() as f64))
}

/// `measured`, for a store in which a read touches `whole` where it touched `part`.
fn scaled(measured: Fetched, part: &Counts, whole: &Counts) -> Fetched {
    [0, 1].map(|at| measured[at] * cost::fetched(whole)[at] / cost::fetched(part)[at])
}

/// One read of each pattern in the whole store, from the embedded server's count. The first reads also fetch indexes, and
/// are left out. `shares_chunks` says that the rows of a batch share their requests more often in a small store.
pub(super) fn fetched(
    question: &Question,
    choice: &Choice,
    record: &Record,
    shares_chunks: bool,
) -> Option<Vec<Fetched>> {
    let sample = &record.case.params;
    let calls = sample.reading.batches.unwrap_or(1) as usize;
    let in_call = sample.reading.read_batch.unwrap_or(1) as f64;
    if let Some(regions) = &question.regions {
        let repeats = choice.repeats(question, regions);
        let turn = repeats.iter().enumerate().flat_map(|(kind, &times)| vec![kind; times as usize]).collect_vec();
        let first = if calls > turn.len() { turn.len() } else { 0 };
        let parts = choice.counts(regions, &[&[sample.data.rows][..], &sample.data.shape].concat());
        let of_kind = |(kind, (part, whole)): (usize, (&Counts, Counts))| {
            let call = mean_of_calls(&record.trials, |number| number >= first && turn[number % turn.len()] == kind)?;
            Some(scaled(call.map(|count| count / in_call), part, &whole))
        };
        return parts.iter().zip(choice.counts(regions, &regions.shape)).enumerate().map(of_kind).collect();
    }
    let whole = choice.whole(question, sample);
    // Loaders and several workers have no count for each call, so theirs includes the opening.
    let total = |trial: &Trial| Some([trial.requests?, trial.read_bytes?].map(|all| all as f64 / calls as f64));
    let first = if record.case.workload.traits().is_sequential { 0 } else { calls / 2 };
    let call = mean_of_calls(&record.trials, |number| number >= first).or_else(|| total(record.trials.first()?))?;
    let [part, all] = [sample, &whole].map(|params| counts_of_batch(params, question.row_size()));
    let longer = whole.reading.read_batch.unwrap_or(1) as f64 / in_call;
    Some(vec![if shares_chunks { scaled(call, &part, &all) } else { call.map(|count| count * longer) }])
}
