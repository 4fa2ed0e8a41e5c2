//! The search: short trials on the smallest sample, which drop the clear losers.

use std::time::Duration;

use indicatif::ProgressBar;
use itertools::Itertools;

use super::adviser::Adviser;
use super::candidate::{Candidate, Merit};
use super::choice::{Choice, Store};
use super::offer::{Position, Untried};
use super::space::SearchSpace;
use crate::analysis::Entry;
use crate::base::error::Result;
use crate::base::text;
use crate::model::advice::Language;
use crate::model::record::Record;
use crate::sys::clock;
use crate::workload::train::Transform;

/// Shares of the time budget: the search ends once `SEARCH` is spent, and one layout may take `ONE_LAYOUT`.
const SEARCH: f64 = 0.5;
const ONE_LAYOUT: f64 = 0.04;
/// Each finalist has to import PyTorch, so the search leaves them more.
const SEARCH_FOR_TORCH: f64 = 0.3;
/// The best layouts are then timed under dask too.
const SEARCH_FOR_XARRAY: f64 = 0.4;
/// The share for the user's files as they are read now, which are often the slowest of all.
const PRESENT: f64 = 0.25;
const TRIALS: usize = 3;
/// A trial that takes this share of the budget is long enough to stand alone.
const LONG_TRIAL: f64 = 0.002;
/// A layout that is this many times worse than its format's best is dropped after one trial.
const CLEAR_LOSS: f64 = 2.0;

/// A layout that the search has tried.
pub(super) struct Probe {
    /// `None` for the present layout, which is no part of a search space.
    position: Option<Position>,
    pub choice: Choice,
    pub record: Record,
    pub candidate: Option<Candidate>,
    /// The wall time of starting the case, with writing its store and the warm-up.
    pub start: Duration,
    /// That, and its trials.
    spent: Duration,
}

impl Probe {
    fn merit(&self) -> Merit {
        self.candidate.as_ref().map_or(Merit::Unmeasured, |candidate| candidate.merit)
    }

    /// In training with a transform, the share of the loading time in which it reads.
    fn reading_share(&self) -> Option<f64> {
        let is_library = self.candidate.as_ref()?.task.backend.python_file().is_none();
        let transforms = self.record.case.params.training()?.transform != Transform::default();
        let entry = Entry::new(&self.record);
        let reading = entry.typical(|trial| trial.load_ns).filter(|_| is_library && transforms)?;
        Some(reading / (reading + entry.typical(|trial| trial.transform_ns)?))
    }
}

impl Adviser<'_> {
    fn search_share(&self) -> f64 {
        match self.question.goal.reader {
            _ if self.question.uses_torch() => SEARCH_FOR_TORCH,
            Language::Xarray => SEARCH_FOR_XARRAY,
            _ => SEARCH,
        }
    }

    /// `rival` is the merit of the format's best layout so far.
    fn screen(
        &self,
        Untried { position, choice, mut task }: Untried,
        rival: Merit,
        earlier: &[Probe],
    ) -> Result<Probe> {
        let has_answer = earlier.iter().any(|probe| probe.candidate.is_some() && self.may_win(&probe.choice));
        // A format's first layout gets three times as long, since a timeout would leave the format without a result.
        let share = if rival == Merit::Unmeasured { 3.0 * ONE_LAYOUT } else { ONE_LAYOUT };
        let share = if choice.store == Store::AsRead { PRESENT } else { share };
        // Python needs seconds to import its library, and some libraries import PyTorch if it is there.
        let least = if task.backend.as_python().is_some() { 6 + 4 * u64::from(self.question.uses_torch()) } else { 1 };
        task.timeout = self.budget.mul_f64(share).max(Duration::from_secs(least));
        let began = clock::now();
        if has_answer {
            // Late advice is better than none. Once there is some, a library that hangs must not overrun the budget.
            task.timeout = task.timeout.min(self.at(1.0).saturating_duration_since(began).max(Duration::from_secs(2)));
        }
        let mut run = self.runner.start(&task)?;
        let (start, mut candidate) = (clock::since(began), None);
        for _ in 0..TRIALS.min(self.question.most_trials()) {
            let before = clock::now();
            run.trial()?;
            candidate = Candidate::of(&self.question, &choice, &task, run.record(), [None, None], measured(earlier));
            let has_time =
                clock::since(before) < self.budget.mul_f64(LONG_TRIAL) && clock::now() < self.at(self.search_share());
            if !(has_time && candidate.as_ref().is_some_and(|own| own.merit.is_near(rival, CLEAR_LOSS))) {
                break;
            }
        }
        Ok(Probe {
            position: Some(position),
            choice,
            record: run.finish(),
            candidate,
            start,
            spent: clock::since(began),
        })
    }

    /// What `space` tries next, given its backend's `own` probes, best first.
    fn next(&mut self, space: &mut SearchSpace, own: &[&Probe]) -> Result<Option<Untried>> {
        let Some(walk) = &mut space.walk else {
            let best = own.first().map_or(Merit::Unmeasured, |best| best.merit());
            let promising = own.iter().take(2).filter(|probe| probe.merit().is_near(best, CLEAR_LOSS));
            return Ok(space.next(&promising.filter_map(|probe| probe.position).collect_vec()));
        };
        let measured = own.iter().filter_map(|probe| probe.candidate.as_ref()).collect_vec();
        space.untried.retain(|start| walk.has_hope(&self.question, measured.first().copied(), &start.choice));
        if !space.untried.is_empty() {
            return Ok(Some(space.untried.remove(0)));
        }
        walk.next(&self.question, &mut self.planner, &measured, self.budget.as_secs_f64() * ONE_LAYOUT)
    }

    /// Tries `first`. Then each format in turn tries a neighbour of its best layouts so far, until none is left or time is up.
    pub(super) fn search(
        &mut self,
        first: Vec<Untried>,
        mut spaces: Vec<SearchSpace>,
        bar: &ProgressBar,
        keep: &mut dyn FnMut(&Record) -> Result<()>,
    ) -> Result<Vec<Probe>> {
        let mut probes: Vec<Probe> = Vec::new();
        let mut screen = |this: &Self, untried: Untried, rival, earlier: &[Probe]| {
            bar.set_position(clock::since(this.start).as_millis() as u64);
            bar.set_message(text::printable(&format!("searching: {}", untried.task.case.id)));
            let probe = this.screen(untried, rival, earlier)?;
            keep(&probe.record).map(|()| probe)
        };
        for untried in first {
            if !self.storage_matters() && untried.choice.store != Store::AsRead {
                break;
            }
            // One that is also in a search space takes its place there.
            let is_same = |other: &Untried| other.choice == untried.choice;
            let twin = spaces.iter_mut().find_map(|space| space.untried.extract_if(.., |other| is_same(other)).next());
            let walks = spaces.iter().any(|space| space.walk.is_some() && space.backend == untried.choice.backend);
            let starts_walk = walks && self.may_win(&untried.choice) && !untried.choice.is_in_place();
            let position = twin.map(|twin| twin.position).or(starts_walk.then_some([0; 3]));
            let probe = Probe { position, ..screen(self, untried, Merit::Unmeasured, &probes)? };
            self.reading_share = self.reading_share.or_else(|| probe.reading_share());
            probes.push(probe);
        }
        if !self.storage_matters() && !self.question.lineup.is_named {
            return Ok(probes);
        }
        // On S3 a poor format takes seconds for each request.
        let goes_by_claim = self.question.bucket.is_some() || spaces.iter().any(|space| space.walk.is_some());
        // A format that is slow to read may yet have the smallest store.
        let most_lag = if self.question.weighs_size() { 1.5 } else { 8.0 };
        while !spaces.is_empty() {
            if goes_by_claim {
                spaces.sort_by(|a, b| {
                    claim(&probes, &a.backend, most_lag).total_cmp(&claim(&probes, &b.backend, most_lag))
                });
            }
            let mut space = spaces.remove(0);
            let own = ranked(&probes, &space.backend);
            let best = own.first().map_or(Merit::Unmeasured, |best| best.merit());
            // With a short budget, it is better that each format has one layout than that the finalists have more trials.
            let has_time = clock::now() < self.at(if own.is_empty() { 1.4 } else { 1.0 } * self.search_share());
            if !has_time && probes.iter().any(|probe| probe.position.is_some()) {
                self.was_cut_short |= !space.untried.is_empty() || space.walk.is_some();
            } else if let Some(untried) = self.next(&mut space, &own)? {
                probes.push(screen(self, untried, best, &probes)?);
                spaces.push(space);
            }
        }
        Ok(probes)
    }
}

pub(super) fn measured(probes: &[Probe]) -> impl Iterator<Item = &Candidate> {
    probes.iter().filter_map(|probe| probe.candidate.as_ref())
}

/// A backend's probes that are part of its search, best first.
fn ranked<'p>(probes: &'p [Probe], backend: &str) -> Vec<&'p Probe> {
    let own = probes.iter().filter(|probe| probe.choice.backend == backend && probe.position.is_some());
    own.sorted_by(|a, b| a.merit().order(&b.merit())).collect()
}

/// Shapes never run out, so the turn goes to the backend for which this is lowest: the time that it has had, raised by
/// how far it is behind.
fn claim(probes: &[Probe], backend: &str, most_lag: f64) -> f64 {
    let time = |probe: &Probe| if let Merit::Time(time) = probe.merit() { Some(time) } else { None };
    let (own, leader) = (ranked(probes, backend), probes.iter().filter_map(time).reduce(f64::min));
    let lag =
        own.first().and_then(|best| time(best)).zip(leader).map_or(1.0, |(own, leader)| (own / leader).min(most_lag));
    own.iter().map(|probe| probe.spent.as_secs_f64()).sum::<f64>() * lag
}
