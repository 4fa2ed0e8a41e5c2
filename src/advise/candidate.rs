//! A measured choice, and how choices rank by what the user said matters.

use std::cmp::Ordering;

use super::choice::Choice;
use super::question::Question;
use super::whole::Figures;
use crate::analysis::Summary;
use crate::model::record::Record;
use crate::model::{CacheState, Params};
use crate::runner::Task;
use crate::sys::machine;
use crate::workload::train::BUSY;

/// A smaller difference in time does not carry over from one program to another, and one in size saves nothing.
const SAME_TIME: f64 = 1.1;
const SAME_SIZE: f64 = 1.01;
/// A figure that comes with a caveat has to lead by this factor to win.
const CAVEAT: f64 = 1.03;
/// A change has to gain this factor to be worth the work.
const WORTH: f64 = 1.25;

/// Lower is better, and any earlier variant beats any later one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Merit {
    /// It keeps the accelerator busy with so many loaders, from a store of so many bytes.
    Busy(u64, f64),
    /// Its [score](Candidate::score).
    Time(f64),
    /// It is over the user's limits by this factor, so that the search moves towards layouts that fit.
    Over(f64),
    Unmeasured,
}

impl Merit {
    pub(super) fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }

    /// Whether it is no worse than `factor` times `best`.
    pub(super) fn is_near(self, best: Self, factor: f64) -> bool {
        match (self, best) {
            (Self::Busy(workers, own), Self::Busy(fewest, best)) if workers == fewest => own <= best * factor,
            (Self::Time(own), Self::Time(best)) | (Self::Over(own), Self::Over(best)) => own <= best * factor,
            _ => self <= best,
        }
    }
}

/// What the user has to change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effort {
    Nothing,
    Reader,
    /// The layout, in a drop-in copy.
    Copy,
    Format,
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub choice: Choice,
    pub task: Task,
    pub record: Record,
    pub figures: Figures,
    /// One pass and its share of a write, in nanoseconds.
    pub cost: Summary,
    /// The factor that its size puts on that, or 1.
    weight: f64,
    /// The factor by which it is over the user's limits, or 1.
    pub excess: f64,
    /// Whether it comes from the search, where training is timed as loading alone.
    pub is_probe: bool,
    pub merit: Merit,
}

impl Candidate {
    /// `write` and `earlier` are as for [`Figures::of`], and only a finalist has the second. `others` were measured before.
    pub(super) fn of<'c>(
        question: &Question,
        choice: &Choice,
        task: &Task,
        record: &Record,
        [write, earlier]: [Option<&Record>; 2],
        others: impl Iterator<Item = &'c Self>,
    ) -> Option<Self> {
        let is_similar = |other: &&Self| {
            let other = &other.choice;
            other.costs_like(choice, question)
                && (&other.backend, other.store, &other.options) == (&choice.backend, choice.store, &choice.options)
        };
        let seen: Vec<_> = others.filter(is_similar).flat_map(|other| other.figures.observed.clone()).collect();
        let figures = Figures::of(question, (choice, task), record, write, earlier, &seen)?;
        let goal = &question.goal;
        let written = figures.write.filter(|_| goal.workload.reads());
        let over = |value: u64, limit: Option<u64>| limit.map_or(1.0, |limit| (value as f64 / limit as f64).max(1.0));
        let mut candidate = Self {
            choice: choice.clone(),
            task: task.clone(),
            record: record.clone(),
            cost: written.map_or(figures.pass, |write| write.plus(goal.write_weight, Some(figures.pass))),
            weight: question.weight_of(figures.size),
            excess: over(figures.size, goal.max_size) * over(figures.files, goal.max_files),
            figures,
            is_probe: earlier.is_none(),
            merit: Merit::Unmeasured,
        };
        let workers = if candidate.is_probe {
            candidate.fewest_workers(question)
        } else {
            candidate.utilisation(question).filter(|&share| share >= BUSY).map(|_| candidate.workers() as u64)
        };
        candidate.merit = match workers {
            _ if !candidate.fits() => Merit::Over(candidate.excess),
            Some(workers) => Merit::Busy(workers, candidate.figures.size as f64),
            None => Merit::Time(candidate.score()),
        };
        Some(candidate)
    }

    /// Its cost in nanoseconds, which is weighted where size counts.
    pub(super) fn score(&self) -> f64 {
        self.cost.median * self.weight
    }

    pub(super) fn params(&self) -> &Params {
        &self.record.case.params
    }

    pub(super) fn workers(&self) -> usize {
        self.params().reading.workers
    }

    pub(super) fn fits(&self) -> bool {
        self.excess <= 1.0
    }

    /// The rows in each request of the user's program.
    pub(super) fn request_rows(&self, question: &Question) -> f64 {
        let timed = self.record.logical_rows.unwrap_or(1) as f64 / self.params().reading.batches.unwrap_or(1) as f64;
        question.request_rows(self.choice.rows_together()).map_or(timed, |rows| rows as f64)
    }

    /// The nanoseconds for each such request, over a whole pass.
    pub(super) fn batch_time(&self, question: &Question) -> f64 {
        let each = match &self.figures.regions[..] {
            [] => self.figures.pass.median / question.pass.count as f64,
            // A trial asks for each pattern equally often.
            times => times.iter().sum::<f64>() / times.len() as f64,
        };
        each * self.request_rows(question)
    }

    /// For a finalist in training, the share of a pass in which the accelerator is busy, once the loaders have started.
    pub(super) fn utilisation(&self, question: &Question) -> Option<f64> {
        let step = question.step().filter(|_| !self.is_probe)?;
        let calls = self.record.trials.iter().filter_map(|trial| super::whole::steady_call(&self.record, trial));
        let call = Summary::of(calls).map_or_else(
            || self.batch_time(question),
            |call| call.median * self.request_rows(question) / self.params().reading.read_batch.unwrap_or(1) as f64,
        );
        Some((step / (call + (call - step).max(0.0) * (self.figures.sharing - 1.0))).min(1.0))
    }

    /// For a probe, the nanoseconds that each step would take with `workers` loaders.
    pub(super) fn forecast(&self, question: &Question, workers: u64) -> f64 {
        let (load, step) = (self.batch_time(question), question.step().unwrap_or(0.0));
        let is_warm = question.goal.cache == Some(CacheState::Warm);
        // A hand-over costs about 0.3 ms, or 4 ms of CPU time through PyTorch, and a nanosecond for each byte.
        let hand_over =
            if question.uses_torch() { 4e6 } else { 3e5 } + self.request_rows(question) * question.row_size() as f64;
        match if is_warm { workers.min(machine::cores() as u64) } else { workers } {
            0 => step + load,
            parallel => step.max((load + hand_over) / parallel as f64),
        }
    }

    /// For a probe, the fewest loaders with which it should keep the accelerator busy.
    pub(super) fn fewest_workers(&self, question: &Question) -> Option<u64> {
        let step = question.step()?;
        question.workers.iter().copied().find(|&workers| step >= BUSY * self.forecast(question, workers))
    }

    pub(super) fn ties(&self, other: &Self) -> bool {
        let is_near = |factor| self.merit.is_near(other.merit, factor) && other.merit.is_near(self.merit, factor);
        match (self.merit, other.merit) {
            (Merit::Busy(..), Merit::Busy(..)) => is_near(SAME_SIZE),
            (Merit::Time(_), Merit::Time(_)) => {
                let [own, others] = [self, other].map(|one| one.cost.plus(one.weight, None));
                is_near(SAME_TIME) || own.overlaps(&others)
            }
            _ => false,
        }
    }
}

/// Sorts the best to the front. One that asks less of the user wins unless the best is worth more work, and `effort` is
/// lower for those. Failing that, a tie goes to a figure that comes with no caveat.
pub(super) fn rank(candidates: &mut [Candidate], effort: impl Fn(&Candidate) -> Effort) {
    candidates.sort_by(|a, b| a.merit.order(&b.merit));
    let Some(best) = candidates.first() else { return };
    let is_good_enough = |other: &Candidate| match effort(other) {
        Effort::Nothing | Effort::Reader => other.fits() && other.score() <= WORTH * best.score(),
        // Intervals from few trials are wide, and must not hand the win to a layout that is much slower.
        Effort::Copy => other.ties(best) && other.merit.is_near(best.merit, SAME_TIME),
        Effort::Format => {
            other.record.settings.note.is_none() && other.ties(best) && other.merit.is_near(best.merit, CAVEAT)
        }
    };
    let good = candidates
        .iter()
        .enumerate()
        .filter(|(at, other)| *at == 0 && effort(other) < Effort::Format || is_good_enough(other));
    if let Some((at, _)) = good.min_by_key(|(_, other)| effort(other)) {
        candidates[..=at].rotate_right(1);
    }
}
