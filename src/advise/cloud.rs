//! Advice on S3: what a read fetches from the whole store, and what that costs.

use std::time::Duration;

use itertools::Itertools;

use super::adviser::Adviser;
use super::candidate::Candidate;
use super::choice::Choice;
use super::cost::{self, Counts, Model};
use super::question::Question;
use crate::base::error::Result;
use crate::base::text;
use crate::data::default_field;
use crate::model::Params;
use crate::model::advice::{Cloud, Language};
use crate::model::record::{Record, Trial};
use crate::plan::Options;
use crate::runner::Task;
use crate::storage::embedded::model::USUAL_LATENCY;
use crate::storage::s3::Prices;
use crate::storage::{IN_FLIGHT, Storage};
use crate::sys::clock;
use crate::workload::Workload;

const COUNTED_BATCHES: u64 = 80;

/// The requests and the bytes of one read.
pub(super) type Fetched = [f64; 2];

/// The bucket in which layouts are tried.
pub(super) struct Bucket {
    pub is_real: bool,
    /// The median wait for a first byte. Of a real bucket that is a guess, which the trials correct.
    latency: Duration,
    pub prices: Prices,
}

impl Bucket {
    pub(super) fn of(options: &Options) -> Result<Option<Self>> {
        let storage = options.running.storage()?;
        let latency = if storage.is_embedded() { storage.latency() } else { USUAL_LATENCY };
        let prices = options.running.prices()?;
        Ok(storage.is_s3().then_some(Self { is_real: storage.is_real_bucket(), latency, prices }))
    }

    pub(super) fn guess(&self, backend: &str, reader: Language, is_plain: bool, is_sharded: bool) -> Model {
        let in_flight = match backend {
            "h5py" | "xarray-netcdf" => 1,
            // zarr-python takes the chunks of a shard one after another.
            "zarr-python" | "xarray-zarr" if is_sharded => 2,
            _ => IN_FLIGHT,
        };
        Model::guess_on_s3(self.latency.max(Duration::from_micros(200)), in_flight as f64, reader, is_plain)
    }

    /// `fetched` has one read of each pattern, and `shares` each pattern's part of all reads.
    pub(super) fn costs(&self, fetched: &[Fetched], shares: &[f64], stored_bytes: u64) -> Cloud {
        let [requests, bytes] = [0, 1].map(|at| fetched.iter().map(|one| one[at]).collect_vec());
        let in_thousand = |each: &[f64]| 1000.0 * each.iter().zip(shares).map(|(one, share)| one * share).sum::<f64>();
        let reading = self.prices.of_traffic(in_thousand(&requests), 0.0, in_thousand(&bytes));
        Cloud {
            dollars_per_thousand_reads: (!fetched.is_empty()).then_some(reading),
            requests,
            bytes,
            dollars_per_month: self.prices.of_month(stored_bytes),
        }
    }
}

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

/// What reading and keeping the winner cost, beside the present layout.
pub(super) fn in_words(question: &Question, cloud: &Cloud, before: Option<&Cloud>) -> Option<String> {
    let prices = &question.bucket.as_ref()?.prices;
    let names = match &question.regions {
        Some(regions) => {
            regions.mix.iter().map(|(pattern, _)| pattern.in_words(&question.dimensions)[0].clone()).collect()
        }
        None => vec![format!("batch of {}", default_field(&question.fields).name())],
    };
    let one = |(name, requests, bytes): (&String, &f64, &f64)| {
        format!("One {name} takes {} requests and {}.", text::figure(*requests), text::bytes(*bytes as u64))
    };
    let now = before.and_then(|before| before.dollars_per_thousand_reads).map(|dollars| format!(" (now {dollars})"));
    let reading = cloud
        .dollars_per_thousand_reads
        .map(|dollars| format!("A thousand reads cost {dollars}{}.", now.unwrap_or_default()));
    let keeping = format!("Keeping it costs {} a month, at {prices}.", text::dollars(cloud.dollars_per_month));
    Some(itertools::izip!(&names, &cloud.requests, &cloud.bytes).map(one).chain(reading).chain([keeping]).join(" "))
}

impl Adviser<'_> {
    /// Counts the traffic of `own` in one more trial, on the embedded server with its model off. A real server does not
    /// tell what a library asks of it, and the winner's scattered rows need more batches than there was time for.
    pub(super) fn count_traffic(&self, own: &mut Candidate, is_winner: bool) -> Result<()> {
        let is_lengthened = is_winner
            && self.question.goal.workload == Workload::Shuffle
            && self.question.options.reading.batches.is_empty();
        let is_needed = self.question.bucket.as_ref().is_some_and(|bucket| bucket.is_real || is_lengthened);
        if !is_needed || own.choice.is_in_place() || !self.question.goal.workload.reads() || clock::now() > self.at(1.0)
        {
            return Ok(());
        }
        let storage = Storage::embedded(self.question.options.running.local_dir(), Some(Duration::ZERO))?;
        let mut task = Task { storage, ..own.task.clone() };
        let reading = &mut task.case.params.reading;
        if is_lengthened {
            let pass = task.case.params.data.rows / reading.read_batch.unwrap_or(1);
            reading.batches = reading.batches.max(Some(COUNTED_BATCHES.min(pass)));
        }
        let mut run = self.runner.start(&task)?;
        run.trial()?;
        if let Some(counted) = fetched(&self.question, &own.choice, &run.finish(), own.figures.shares_chunks) {
            own.figures.fetched = counted;
        }
        Ok(())
    }
}
