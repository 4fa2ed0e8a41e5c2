//! The search: short trials on the smallest sample, which drop the clear losers.

use std::time::Duration;

use indicatif::ProgressBar;
use itertools::Itertools;

use super::Adviser;
use super::candidate::{Candidate, Merit};
use super::choice::Choice;
use super::space::{Position, SearchSpace, Untried};
use crate::base::error::Result;
use crate::base::text;
use crate::model::record::Record;
use crate::sys::clock;

/// Shares of the time budget: the search ends once `SEARCH` is spent, and one layout may take `ONE_LAYOUT`.
const SEARCH: f64 = 0.5;
const ONE_LAYOUT: f64 = 0.04;
/// Each finalist has to import PyTorch, so the search leaves them more.
const SEARCH_FOR_TORCH: f64 = 0.3;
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
}

impl Probe {
    fn merit(&self) -> Merit {
        self.candidate.as_ref().map_or(Merit::Unmeasured, |candidate| candidate.merit)
    }
}

impl Adviser<'_> {
    fn search_share(&self) -> f64 {
        if self.question.uses_torch() { SEARCH_FOR_TORCH } else { SEARCH }
    }

    /// `rival` is the merit of the format's best layout so far.
    fn screen(&self, Untried { position, choice, mut task }: Untried, rival: Merit) -> Result<Probe> {
        // A format's first layout gets three times as long, since a timeout would leave the format without a result.
        let share = if rival == Merit::Unmeasured { 3.0 * ONE_LAYOUT } else { ONE_LAYOUT };
        // Python needs seconds to import its library, and some libraries import PyTorch if it is there.
        let least = if task.backend.python().is_some() { 6 + 4 * u64::from(self.question.uses_torch()) } else { 1 };
        task.timeout = self.budget.mul_f64(share).max(Duration::from_secs(least));
        let began = clock::now();
        let mut run = self.runner.start(&task)?;
        let (start, mut candidate) = (clock::since(began), None);
        for _ in 0..TRIALS {
            let before = clock::now();
            run.trial()?;
            candidate = Candidate::of(&self.question, &choice, &task, run.record(), [None, None]);
            let has_time =
                clock::since(before) < self.budget.mul_f64(LONG_TRIAL) && clock::now() < self.at(self.search_share());
            if !(has_time && candidate.as_ref().is_some_and(|own| own.merit.is_near(rival, CLEAR_LOSS))) {
                break;
            }
        }
        Ok(Probe { position: Some(position), choice, record: run.finish(), candidate, start })
    }

    /// Tries `first`. Then each format in turn tries a neighbour of its best layouts so far, until none is left or time is up.
    pub(super) fn search(
        &self,
        first: Vec<Untried>,
        mut spaces: Vec<SearchSpace>,
        bar: &ProgressBar,
        keep: &mut dyn FnMut(&Record) -> Result<()>,
    ) -> Result<Vec<Probe>> {
        let mut probes: Vec<Probe> = Vec::new();
        let mut screen = |untried: Untried, rival| {
            bar.set_position(clock::since(self.start).as_millis() as u64);
            bar.set_message(text::printable(&format!("searching: {}", untried.task.case.id)));
            let probe = self.screen(untried, rival)?;
            keep(&probe.record).map(|()| probe)
        };
        for untried in first {
            // One that is also in a search space takes its place there.
            let is_same = |other: &Untried| other.choice == untried.choice;
            let twin = spaces.iter_mut().find_map(|space| space.untried.extract_if(.., |other| is_same(other)).next());
            probes.push(Probe { position: twin.map(|twin| twin.position), ..screen(untried, Merit::Unmeasured)? });
        }
        while !spaces.is_empty() {
            let mut space = spaces.remove(0);
            let own = probes.iter().filter(|probe| probe.choice.backend == space.backend && probe.position.is_some());
            let own = own.sorted_by(|a, b| a.merit().order(&b.merit())).collect_vec();
            let best = own.first().map_or(Merit::Unmeasured, |best| best.merit());
            let promising = own.iter().take(2).filter(|probe| probe.merit().is_near(best, CLEAR_LOSS));
            let next = space.next(&promising.filter_map(|probe| probe.position).collect_vec());
            // With a short budget, it is better that each format has one layout than that the finalists have more trials.
            let has_time = clock::now() < self.at(if own.is_empty() { 1.4 } else { 1.0 } * self.search_share());
            if let Some(untried) = next.filter(|_| has_time || probes.iter().all(|probe| probe.position.is_none())) {
                probes.push(screen(untried, best)?);
                spaces.push(space);
            }
        }
        Ok(probes)
    }
}
