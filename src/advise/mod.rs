//! Choosing a layout within a time budget: a search that drops clear losers, then fresh trials of the finalists, since
//! the lowest of many noisy measurements is biased low.

mod space;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use itertools::Itertools;

use self::space::{Layout, SearchSpace};
use crate::analysis::advice::{Candidate, Goal};
use crate::backend::RAW;
use crate::base::error::Result;
use crate::formats::{self, Backend};
use crate::model::Case;
use crate::model::record::Record;
use crate::plan::{Options, Planner};
use crate::runner::{self, Runner, Task};
use crate::sys::clock;
use crate::workload::Workload;

/// Shares of the time budget: the search ends once `SEARCH` is spent, and one layout may take `ONE_LAYOUT`.
const SEARCH: f64 = 0.65;
const ONE_LAYOUT: f64 = 0.04;
const SEARCH_TRIALS: usize = 3;
/// A layout that is this many times slower than its format's best is dropped after one trial.
const CLEAR_LOSS: f64 = 2.0;
/// A layout within this factor of the leader may yet win, and is tried until the budget is spent.
const CLOSE: f64 = 1.6;
pub(crate) const MOST_FINALISTS: usize = 14;
/// The numbers of trials that a finalist may get: the largest for which there is time. A finalist within `CLOSE` of the
/// leader gets up to `MOST_TRIALS` instead.
const FINAL_TRIALS: [usize; 4] = [12, 6, 3, 1];
const MOST_TRIALS: usize = 1000;

pub(crate) struct Adviser<'a> {
    pub planner: Planner<'a>,
    pub runner: &'a Runner<'a>,
    /// The data, the workload and the batch, with any layouts that the user narrowed the search to.
    pub options: Options,
    pub goal: Goal,
    pub start: Instant,
    pub budget: Duration,
}

/// A layout that the search has measured.
struct Tried {
    layout: Layout,
    task: Task,
    /// The layout's cost, where lower is better. A layout over the goal's limit on size or files scores worse than any
    /// within the limits, so that the search moves towards layouts that fit.
    score: f64,
    /// The wall time of starting the case, and of one trial including its untimed work.
    overhead: [Duration; 2],
}

impl Adviser<'_> {
    fn at(&self, share: f64) -> Instant {
        self.start + self.budget.mul_f64(share)
    }

    fn screen(&self, layout: Layout, mut task: Task, rival: f64) -> Result<(Tried, Record)> {
        // `rival` is the format's best score so far. Until the format has a score, a layout gets three times as long,
        // since a timeout would leave the format without a result.
        let share = if rival.is_finite() { ONE_LAYOUT } else { 3.0 * ONE_LAYOUT };
        // Python needs seconds to import its library.
        let least = if task.backend.python().is_some() { 6 } else { 1 };
        task.timeout = self.budget.mul_f64(share).max(Duration::from_secs(least));
        let began = clock::now();
        let mut run = self.runner.start(&task)?;
        let (mut overhead, mut score) = ([clock::since(began), Duration::ZERO], f64::INFINITY);
        for _ in 0..SEARCH_TRIALS {
            let before = clock::now();
            run.trial()?;
            overhead[1] = clock::since(before);
            score = Candidate::of(run.record(), None, &self.goal).map_or(f64::INFINITY, |candidate| candidate.score());
            if score > rival * CLEAR_LOSS || clock::since(began) + 2 * overhead[1] > task.timeout {
                break;
            }
        }
        Ok((Tried { layout, task, score, overhead }, run.finish()))
    }

    /// Each format in turn tries a neighbour of its best layouts so far, until none is left or time is up.
    fn search(&mut self, bar: &ProgressBar, keep: &mut dyn FnMut(&Record) -> Result<()>) -> Result<Vec<Tried>> {
        let mut spaces = SearchSpace::all(&mut self.planner, &self.options, &self.goal)?.0;
        let mut tried: Vec<Tried> = Vec::new();
        while !spaces.is_empty() {
            let mut space = spaces.remove(0);
            let own = tried
                .iter()
                .filter(|tried| tried.task.case.backend == space.backend)
                .sorted_by(|a, b| a.score.total_cmp(&b.score))
                .collect_vec();
            let best = own.first().map_or(f64::INFINITY, |best| best.score);
            let promising = own
                .iter()
                .take(2)
                .filter(|tried| tried.score <= best * CLEAR_LOSS)
                .map(|tried| tried.layout)
                .collect_vec();
            let Some((layout, task)) =
                space.next(&promising).filter(|_| tried.is_empty() || clock::now() < self.at(SEARCH))
            else {
                continue;
            };
            bar.set_position(clock::since(self.start).as_millis() as u64);
            bar.set_message(crate::base::text::printable(&format!("searching: {}", task.case.id)));
            let (measured, record) = self.screen(layout, task, best)?;
            keep(&record)?;
            tried.push(measured);
            spaces.push(space);
        }
        Ok(tried)
    }

    /// The tasks of the final round: each format's best layout and all layouts close to the leader, with as
    /// many trials as fit in the budget.
    fn finalists(&self, mut tried: Vec<Tried>) -> Vec<Task> {
        tried.retain(|tried| tried.score.is_finite());
        tried.sort_by(|a, b| a.score.total_cmp(&b.score));
        let Some(leader) = tried.first().map(|leader| leader.score) else { return Vec::new() };
        let bests = tried.iter().unique_by(|tried| &tried.task.case.backend);
        let close = tried.iter().filter(|tried| tried.score <= leader * CLOSE);
        let (mut left, mut tasks) = (self.at(0.9).saturating_duration_since(clock::now()), Vec::new());
        let writes = self.goal.write_weight > 0.0 && self.options.workload != [Workload::Write];
        for tried in bests.chain(close).unique_by(|tried| &tried.task.case.id).take(MOST_FINALISTS) {
            let [start, trial] =
                if writes { [tried.overhead[0] * 2, tried.overhead[0] + tried.overhead[1]] } else { tried.overhead };
            let affordable = |trials: &usize| {
                start + trial * *trials as u32 <= if tasks.is_empty() { Duration::MAX } else { left / 2 }
            };
            let Some(trials) = FINAL_TRIALS.into_iter().find(affordable) else { continue };
            left = left.saturating_sub(start + trial * trials as u32);
            let trials = if tried.score <= leader * CLOSE { MOST_TRIALS } else { trials };
            let (mut own, case) = (vec![tried.task.clone()], &tried.task.case);
            let sibling = |workload, backend, params| {
                Case::new(workload, backend, params, self.options.layout.threads.is_empty())
            };
            if writes {
                own.push(Task {
                    case: sibling(Workload::Write, &case.backend, case.params.of_write()),
                    requests: None,
                    ..tried.task.clone()
                });
            }
            if tasks.is_empty() {
                own.push(Task {
                    case: sibling(case.workload, RAW, case.params.of_raw()),
                    backend: Backend::BuiltIn(&formats::raw::Raw),
                    ..tried.task.clone()
                });
            }
            tasks.extend(own.into_iter().map(|task| Task {
                trials,
                timeout: self.budget.max(Duration::from_secs(10)),
                ..task
            }));
        }
        tasks
    }

    /// A task for every layout that the search may try, and one refused task for each backend that supports none.
    pub(crate) fn candidates(&mut self) -> Result<Vec<Task>> {
        let (spaces, left_out) = SearchSpace::all(&mut self.planner, &self.options, &self.goal)?;
        Ok(spaces.into_iter().flat_map(SearchSpace::into_tasks).chain(left_out).collect())
    }

    /// Runs the search and then the final round. `searched` receives each record of the search, and `finished` each
    /// record of the final round.
    pub(crate) fn run(
        &mut self,
        searched: &mut dyn FnMut(&Record) -> Result<()>,
        finished: &mut dyn FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let bar = runner::progress_bar(self.budget.as_millis() as u64);
        let tried = self.search(&bar, searched);
        bar.finish_and_clear();
        let tasks = self.finalists(tried?);
        // The rest of the budget is for deleting the stores and drawing the report.
        runner::interleave(self.runner, &tasks, Some(self.at(0.96)), |_, record| finished(record))
    }
}
