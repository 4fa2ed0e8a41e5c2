//! The final round: fresh, interleaved trials on the largest sample that there is time for. The lowest of the search's
//! many noisy measurements is biased low.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::adviser::Adviser;
use super::candidate::{Candidate, Merit};
use super::choice::{Attempt, Choice, Store};
use super::question::fewest_requests;
use super::search::{self, Probe};
use crate::analysis::{Entry, median};
use crate::backend::RAW;
use crate::base::error::Result;
use crate::formats::{self, Backend};
use crate::model::Case;
use crate::model::advice::Language;
use crate::model::record::Record;
use crate::runner::{self, Renewal, Task};
use crate::sys::clock;
use crate::workload::Workload;

const FINALISTS: usize = 12;
/// Many shapes of chunk are within the search's noise of each other.
const FINALISTS_FOR_REGIONS: usize = 20;
/// A layout within this factor of the leader may yet win, and is tried until the budget is spent.
const CLOSE: f64 = 1.6;
const USUAL_TRIALS: usize = 6;
const MOST_TRIALS: usize = 1000;
/// The share of the budget for one trial's timed work.
const ONE_TRIAL: f64 = 0.002;
/// On S3, single requests differ much in their times.
const TRIAL_ON_S3: f64 = 0.012;
/// New loader processes take a while to reach their pace.
const TRAINING_TRIAL: f64 = 0.008;
/// The share after which no round of trials starts.
const END: f64 = 0.95;
/// The same where the best layouts are then timed under dask, or have their requests counted.
const EARLY_END: f64 = 0.82;
/// The shares of the final round's time by which a needed finalist, and any other, must have started.
const LAST_START: f64 = 0.85;
const LAST_EXTRA_START: f64 = 0.6;
/// A cold trial ends before it has pulled about this share of its store into the page cache. Beyond that, requests would
/// find what was read ahead for earlier ones, which in the whole dataset they seldom do.
const MOST_CACHED: f64 = 0.1;
/// The seconds that importing PyTorch takes, and that each gigabyte of a store costs in untimed work.
const TORCH_IMPORT: f64 = 4.0;
const PER_GIGABYTE: f64 = 1.5;
/// The seconds that starting any other library takes.
const IMPORTS: f64 = 2.0;

/// A probe that goes into the final round, in training with so many loaders.
type Pick<'a> = (&'a Probe, &'a Candidate, Option<u64>);

/// A finalist's task, and the wall seconds of its start and of one trial.
struct Planned {
    task: Task,
    start: f64,
    trial: f64,
    sample: usize,
}

pub(super) struct Finals {
    pub candidates: Vec<Candidate>,
    pub records: Vec<Record>,
    /// The same work with plain files.
    pub limit: Option<Candidate>,
}

impl Adviser<'_> {
    pub(crate) fn most_finalists(&self) -> usize {
        if self.question.regions.is_some() { FINALISTS_FOR_REGIONS } else { FINALISTS }
    }

    fn end(&self) -> Instant {
        let counts_later = self.question.bucket.is_some();
        self.at(if self.question.goal.reader == Language::Xarray || counts_later { EARLY_END } else { END })
    }

    /// In training, the numbers of loaders to try a probe with: the likeliest, and one that may turn out better.
    fn workers_for(&self, probe: &Candidate) -> [Option<u64>; 2] {
        let (question, Some(step)) = (&self.question, self.question.step()) else { return [None, None] };
        let (all, share) = (&question.workers, |workers| step / probe.forecast(question, workers));
        let Some(fewest) = probe.fewest_workers(question) else {
            // Handing batches over may cost more than loaders gain.
            let fastest = all
                .iter()
                .copied()
                .max_by(|a, b| probe.forecast(question, *b).total_cmp(&probe.forecast(question, *a)));
            return [fastest, if fastest == Some(all[0]) { all.last() } else { all.first() }.copied()];
        };
        let fewer = all.iter().copied().rfind(|&workers| workers < fewest).filter(|&workers| share(workers) >= 0.8);
        let is_tight = share(fewest) < 0.97 || fewest > 0 && probe.batch_time(question) / fewest as f64 > step / 2.0;
        [Some(fewest), all.iter().copied().find(|&workers| workers > fewest && is_tight).or(fewer)]
    }

    /// The finalists, most needed first: each format's best layout, the best lossless one, the present one, and those close to the leader.
    fn picks<'p>(&self, probes: &'p [Probe]) -> Vec<Pick<'p>> {
        let measured = probes.iter().filter_map(|probe| Some((probe, probe.candidate.as_ref()?)));
        let measured = measured.sorted_by(|a, b| a.1.merit.order(&b.1.merit)).collect_vec();
        let rivals = || measured.iter().filter(|(probe, _)| self.may_win(&probe.choice));
        let leader = rivals().next().map_or(Merit::Unmeasured, |(_, leader)| leader.merit);
        let bests = || rivals().unique_by(|(probe, _)| &probe.choice.backend);
        let is_first = |probe: &Probe| self.present.first().is_some_and(|(first, _)| *first == probe.choice);
        let present = measured.iter().filter(|(probe, _)| self.is_present(&probe.choice)).enumerate();
        let present = present.filter(|(place, (probe, _))| *place == 0 || is_first(probe)).map(|(_, own)| own);
        let close = rivals().filter(|(_, own)| own.merit.is_near(leader, CLOSE));
        // Shapes were tried in the order of their promise, which the noise of one trial has not touched.
        let earliest = close.clone().filter(|_| self.question.regions.is_some());
        let close = close.interleave(earliest.sorted_by_key(|(probe, _)| std::ptr::from_ref(*probe)));
        // The smallest layout that should keep the accelerator busy may turn out not to.
        let fastest =
            rivals().filter(|_| self.question.trains()).min_by(|a, b| a.1.cost.median.total_cmp(&b.1.cost.median));
        let with =
            |turn: usize| move |&(probe, own): &(&'p Probe, &'p Candidate)| (probe, own, self.workers_for(own)[turn]);
        let lossless = rivals().find(|(probe, _)| probe.choice.loss.is_none() && !self.question.bounds.is_empty());
        let needed = bests().take(1).chain(lossless).chain(present).chain(bests()).map(with(0));
        let other_workers = bests().map(with(1)).filter(|(.., workers)| workers.is_some());
        let all = needed.chain(fastest.map(with(0))).chain(other_workers).chain(close.map(with(0)));
        all.unique_by(|(probe, _, workers)| (std::ptr::from_ref(*probe), *workers))
            .take(self.most_finalists())
            .collect()
    }

    /// A finalist on the sample with this index.
    fn on_sample(&mut self, (probe, measured, workers): Pick, sample: usize) -> Result<Planned> {
        let (question, record) = (&self.question, &probe.record);
        let is_in_place = probe.choice.is_in_place();
        let growth = if is_in_place { 1.0 } else { question.growth(sample) };
        let request =
            workers.map_or_else(|| measured.batch_time(question), |workers| measured.forecast(question, workers)) / 1e9;
        let share = match &question.bucket {
            Some(_) => TRIAL_ON_S3,
            None if question.trains() => TRAINING_TRIAL,
            None => ONE_TRIAL,
        };
        let wanted = (self.budget.as_secs_f64() * share).max(0.05);
        // A slow reader of single rows shows its pace in shorter requests.
        let fewest = fewest_requests(&question.options, workers) as f64 * if question.trains() { 2.0 } else { 1.0 };
        let shortened =
            if probe.choice.reads_singly(question) { (8.0 * wanted / fewest / request).min(1.0) } else { 1.0 };
        let single_rows = (measured.request_rows(question) * shortened).ceil() as u64;
        let request = request * shortened;
        let by_time = wanted / request;
        let cached = median(&mut record.trials.iter().filter_map(|trial| trial.cached_after).collect_vec());
        let by_cache = cached.filter(|_| !question.goal.workload.traits().is_sequential).map_or(f64::MAX, |share| {
            measured.params().reading.batches.unwrap_or(1) as f64 * growth * MOST_CACHED / share
        });
        let batches = (by_time.min(by_cache) as u64).max(if is_in_place { 2 } else { 4 });
        let attempt = Attempt { sample, batches: Some(batches), workers, single_rows };
        let task = probe.choice.task(question, &mut self.planner, attempt)?;

        let seconds = |time: Option<f64>| time.unwrap_or(0.0) / 1e9;
        let write = seconds(record.preparation.as_ref().map(|write| write.wall_ns as f64));
        let gigabytes = (record.stored_bytes.unwrap_or(0) as f64)
            .max(question.data.bytes as f64 / question.extrapolation(measured.params()))
            * if is_in_place { 0.0 } else { growth }
            / 1e9;
        // Only quick patterns are repeated.
        let repeats = question.regions.as_ref().map_or(1.0, |regions| {
            probe.choice.repeats(question, regions).iter().sum::<u64>() as f64 / regions.mix.len() as f64
        });
        let timed = match task.case.params.reading.batches {
            Some(batches) => request * batches as f64 / repeats,
            None => seconds(Entry::new(record).time.map(|time| time.median)) * growth,
        };
        // Checking the data takes about as long again, and a step is not checked.
        let steps = seconds(question.step()) * shortened * task.case.params.reading.batches.unwrap_or(0) as f64;
        let trial = if is_in_place || question.bucket.is_some() { 1.0 } else { 2.0 } * (timed - steps)
            + steps
            + 0.02
            + if question.goal.workload.reads() { 0.1 } else { PER_GIGABYTE } * gigabytes;
        let torch = question.uses_torch();
        let loading = if question.trains() {
            2.0 * seconds(Some(measured.batch_time(question)))
                * shortened
                * task.case.params.reading.batches.unwrap_or(0) as f64
        } else {
            trial
        };
        let start = probe.start.as_secs_f64().min(if is_in_place { IMPORTS } else { f64::MAX })
            + write * (growth - 1.0)
            + loading
            + PER_GIGABYTE * gigabytes * if torch { 2.0 } else { 1.0 };
        let start = start + if torch { TORCH_IMPORT } else { 0.0 };
        Ok(if self.weighs_writes() {
            Planned { task, start: 2.0 * start, trial: trial + start, sample }
        } else {
            Planned { task, start, trial, sample }
        })
    }

    pub(super) fn weighs_writes(&self) -> bool {
        let goal = &self.question.goal;
        goal.write_weight > 0.0 && goal.workload.reads() && goal.reader != Language::Xarray
    }

    /// The same layout under another workload or backend.
    fn sibling(&self, task: &Task, workload: Workload, backend: &str, params: crate::model::Params) -> Task {
        Task {
            case: Case::new(workload, backend, params, self.question.options.layout.threads.is_empty()),
            meaning: None,
            ..task.clone()
        }
    }

    /// Each finalist that there is time for, with its task.
    fn finalists<'p>(&mut self, probes: &'p [Probe]) -> Result<Vec<(&'p Probe, Task)>> {
        let (picks, mut finalists) = (self.picks(probes), Vec::new());
        let present = picks
            .iter()
            .filter(|(probe, ..)| self.is_present(&probe.choice))
            .unique_by(|(probe, ..)| std::ptr::from_ref(*probe));
        let needed = picks.iter().unique_by(|(probe, ..)| &probe.choice.backend).count()
            + present.count()
            + usize::from(!self.question.bounds.is_empty());
        let mut leaders_sample = 0;
        let began = clock::now();
        let mut left = self.end().saturating_duration_since(clock::now()).as_secs_f64();
        for (number, &pick) in picks.iter().enumerate() {
            // Most of a fair share may go on the start and one trial. Those that are not needed get only what the others leave over.
            let share = left / needed.saturating_sub(number).max(2) as f64;
            let requests = fewest_requests(&self.question.options, pick.2);
            let least = self.question.request_rows(1).map_or(0, |rows| rows * requests);
            let choice = &pick.0.choice;
            let is_flat = choice.has_no_chunks || choice.layout.contiguous;
            let is_enough = |&sample: &usize| {
                self.question.samples[sample] >= least
                    && (is_flat || self.question.holds_several(sample, &choice.layout.chunk))
            };
            let count = if choice.is_in_place() { 1 } else { self.question.samples.len() };
            let first = (0..count).find(is_enough).unwrap_or(count - 1);
            // A smaller sample flatters a layout, so one that is only a close rival gets at least the leader's.
            let first = if number < needed { first } else { first.max(leaders_sample.min(count - 1)) };
            let mut planned = self.on_sample(pick, first)?;
            for sample in first + 1..count {
                planned = Some(self.on_sample(pick, sample)?)
                    .filter(|larger| larger.start + larger.trial <= share * 0.7)
                    .unwrap_or(planned);
            }
            let Planned { task, start, trial, sample } = planned;
            leaders_sample = if number == 0 { sample } else { leaders_sample };
            let trials = (((share - start) / trial) as usize).clamp(1, USUAL_TRIALS);
            let fits = if number < needed { start + trial <= left } else { start + 3.0 * trial <= share };
            if number > 0 && !fits {
                continue;
            }
            left -= start + trial * trials as f64;
            let is_close = pick.1.merit.is_near(picks[0].1.merit, CLOSE) || self.question.trains() && number == 0;
            let timeout = self.last_timeout();
            // Starts may take longer than planned. The last ones then give way, so that those before them get their trials.
            let window = self.end().saturating_duration_since(began);
            let last = (began + window.mul_f64(if number < needed { LAST_START } else { LAST_EXTRA_START }))
                .checked_sub(Duration::from_secs_f64(start));
            let (trials, renewal) = if is_close && self.storage_matters() {
                (MOST_TRIALS, Renewal::ByTime)
            } else {
                (trials, Renewal::Never)
            };
            let trials = trials.min(self.question.most_trials());
            finalists.push((pick.0, Task { trials, renewal, timeout, start_by: last, ..task }));
        }
        Ok(finalists)
    }

    /// `keep` receives each record as its case ends.
    pub(super) fn finals(&mut self, probes: &[Probe], keep: &mut dyn FnMut(&Record) -> Result<()>) -> Result<Finals> {
        let finalists = self.finalists(probes)?;
        let writes =
            finalists.iter().filter(|(_, task)| self.weighs_writes() && task.in_place.is_none()).map(|(_, task)| {
                Task {
                    requests: None,
                    ..self.sibling(task, Workload::Write, &task.case.backend, task.case.params.of_write())
                }
            });
        // In training the accelerator or the decoder is the limit, and plain files cannot run under PyTorch.
        let first_new = finalists.iter().find(|(probe, _)| !probe.choice.is_in_place());
        // On S3, a region of a plain file is more requests than of any chunks.
        let is_limit = !self.question.trains() && (self.question.bucket.is_none() || self.question.regions.is_none());
        let limit = first_new.filter(|_| is_limit).map(|(_, task)| Task {
            backend: Backend::BuiltIn(&formats::raw::Raw),
            trials: USUAL_TRIALS.min(self.question.most_trials()),
            renewal: Renewal::Never,
            start_by: self.end().checked_sub(self.budget / 20),
            ..self.sibling(task, task.case.workload, RAW, task.case.params.of_raw())
        });
        let tasks = finalists.iter().map(|(_, task)| task.clone()).chain(writes).chain(limit.clone());
        let (tasks, mut records) = (tasks.unique_by(|task| task.case.id.clone()).collect_vec(), Vec::new());
        // The rest of the budget is for deleting the stores and drawing the page.
        runner::interleave(self.runner, &tasks, Some(self.end()), |_, record| keep(records.push_mut(record)))?;

        let find = |workload, backend: &str, params: &crate::model::Params| {
            records.iter().find(|record| {
                (record.case.workload, &*record.case.backend, &record.case.params) == (workload, backend, params)
            })
        };
        let candidate = |probe: &Probe, choice, task: &Task| {
            let Case { workload, backend, params, .. } = &task.case;
            let write = find(Workload::Write, backend, &params.of_write());
            Candidate::of(
                &self.question,
                choice,
                task,
                find(*workload, backend, params)?,
                [write, Some(&probe.record)],
                search::measured(probes),
            )
        };
        let candidates = finalists.iter().filter_map(|(probe, task)| candidate(probe, &probe.choice, task)).collect();
        let plain = first_new
            .map(|(probe, _)| (probe, Choice { store: Store::New, has_no_chunks: true, ..probe.choice.clone() }));
        let limit = plain.as_ref().zip(limit).and_then(|((probe, choice), task)| candidate(probe, choice, &task));
        Ok(Finals { candidates, records, limit })
    }
}
