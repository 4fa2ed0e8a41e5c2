//! Measuring cases on two sides, in close pairs of trials from fresh processes, for as long as they are in doubt.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::{Build, CaseRun, Runner, Task, release_others};
use crate::analysis::{Change, Finding, GateRule, Pairs, Verdict};
use crate::base::error::Result;
use crate::base::seed::SeededRng;
use crate::base::text;
use crate::model::record::{Record, Status};
use crate::sys::clock;

/// Once this many pairs agree that a counter rose, more timings would change nothing.
const ENOUGH_FOR_COUNTERS: usize = 15;
/// A group has an even number of pairs, so that each side goes first equally often.
pub(crate) const FEWEST_IN_GROUP: usize = 2;
/// A case that is in doubt after this many groups gets at least 4 pairs in each. With 2, one stalled trial spoils its group.
const QUICK_GROUPS: usize = 18;
const MOST_IN_GROUP: usize = 16;

/// One case of a gate. Wherever there are two of a thing, the baseline's comes first.
pub(crate) struct GatedCase<'a> {
    sides: [(&'a dyn Build, &'a Task); 2],
    most_pairs: usize,
    /// With the trials of all their processes.
    records: [Option<Record>; 2],
    pairs: Pairs,
    /// How long the latest group took to start, and for each pair.
    start_cost: Duration,
    pair_cost: Duration,
    /// What the timings said, if that was clear before the time was up.
    early: Option<(Verdict, Option<Change>)>,
}

impl<'a> GatedCase<'a> {
    pub(crate) fn new(sides: [(&'a dyn Build, &'a Task); 2], most_pairs: usize) -> Self {
        let (records, pairs, unknown) = Default::default();
        Self { sides, most_pairs, records, pairs, start_cost: unknown, pair_cost: unknown, early: None }
    }

    fn task(&self) -> &'a Task {
        self.sides[1].1
    }

    /// What its statuses and counters say.
    fn untimed(&self, rule: &GateRule) -> Finding {
        Finding::of(&self.task().case.id, self.records[0].as_ref(), self.records[1].as_ref(), rule.threshold)
    }

    fn is_in_doubt(&self, rule: &GateRule) -> bool {
        let has_room = self.pairs.count() + FEWEST_IN_GROUP <= self.most_pairs;
        let is_open = match self.untimed(rule).verdict {
            _ if self.records.iter().flatten().any(|record| record.status != Status::Ok) => false,
            Verdict::Regressed => self.pairs.count() < ENOUGH_FOR_COUNTERS,
            verdict => verdict != Verdict::MeasuredDifferently,
        };
        is_open && has_room && self.early.is_none() && self.pairs.groups() < GateRule::MOST_GROUPS
    }

    /// The pairs of the next group. They take about as long as its start, which is never far from the best use of the
    /// time, whether the noise is mostly between processes or within them.
    fn group_size(&self, rule: &GateRule) -> usize {
        let balanced = self.start_cost.as_nanos().checked_div(self.pair_cost.as_nanos()).unwrap_or(0) as usize;
        let balanced = if self.pairs.groups() < QUICK_GROUPS { balanced } else { balanced.max(4) };
        let to_come = rule.fewest_groups().saturating_sub(self.pairs.groups()).max(1);
        let room = (self.most_pairs - self.pairs.count()) / to_come;
        (balanced.min(room) / 2 * 2).clamp(FEWEST_IN_GROUP, MOST_IN_GROUP)
    }

    fn has_time(&self, rule: &GateRule, until: Option<Instant>) -> bool {
        let cost = self.start_cost + self.pair_cost * self.group_size(rule) as u32;
        // With too few groups no slowdown could show, so those are taken whatever they cost.
        self.pairs.groups() < rule.fewest_groups() || until.is_none_or(|until| clock::now() + cost <= until)
    }

    /// Starts a process of each side, and takes pairs from them.
    fn add_group(&mut self, runner: &Runner, rule: &GateRule) -> Result<()> {
        let (mut random, mut order, size) = (SeededRng::for_schedule(), [0, 1], self.group_size(rule));
        random.shuffle(&mut order);
        let began = clock::now();
        let start = |side: usize| {
            let (build, task) = self.sides[side];
            runner.start_in(build, task).map(|run| (side, run.numbering_processes_from(self.pairs.groups())))
        };
        let mut runs = [start(order[0])?, start(order[1])?];
        let _warm_up = CaseRun::side_by_side(runs.each_mut().map(|(_, run)| run))?;
        self.start_cost = clock::since(began);

        let mut logs = Vec::new();
        for pair in 0..size {
            if pair % 2 == 0 {
                random.shuffle(&mut runs);
            } else {
                runs.reverse();
            }
            let [(side, first), (_, second)] = &mut runs;
            let Some(times) = CaseRun::pair([first, second])? else { break };
            logs.push((times[1 - *side] as f64 / times[*side] as f64).ln());
        }
        self.pair_cost = clock::since(began).saturating_sub(self.start_cost) / size as u32;

        for (side, run) in runs {
            let mut record = run.finish();
            if let Some(earlier) = self.records[side].take().filter(|_| record.status == Status::Ok) {
                record.trials.splice(..0, earlier.trials);
            }
            self.records[side] = Some(record);
        }
        if logs.len() == size {
            self.pairs.add_group(&logs);
            self.early = rule.early(&self.pairs);
        }
        Ok(())
    }

    /// Its finding and its records, unless it never started.
    pub(crate) fn conclude(self, rule: &GateRule) -> Option<(Finding, [Record; 2])> {
        let (mut finding, task) = (self.untimed(rule), self.task());
        let (timed, change) = self.early.unwrap_or_else(|| rule.last(&self.pairs));
        let [Some(baseline), Some(candidate)] = self.records else { return None };
        finding.change = change.filter(|_| finding.verdict != Verdict::MeasuredDifferently);
        finding.verdict = match finding.verdict {
            Verdict::Unchanged => timed,
            Verdict::Skipped if task.fails_with(candidate.status) => Verdict::Failed,
            // Nothing was compared, and not because the case is new or unsupported.
            Verdict::New | Verdict::Skipped if [baseline.status, candidate.status].contains(&Status::Unavailable) => {
                Verdict::Inconclusive
            }
            verdict => verdict,
        };
        Some((finding, [baseline, candidate]))
    }
}

/// Gives each case its share of the time before `until`, and what they leave over to those that are still in doubt.
pub(crate) fn gate(
    runner: &Runner,
    cases: &mut [GatedCase],
    rule: &GateRule,
    until: Option<Instant>,
    bar: &ProgressBar,
) -> Result<()> {
    let tasks: Vec<Task> = cases.iter().map(|case| case.task().clone()).collect();
    for _sweep in 0..2 {
        let mut open: Vec<_> = cases.iter_mut().filter(|case| case.is_in_doubt(rule)).collect();
        for (left, case) in (1..=open.len() as u32).rev().zip(&mut open) {
            release_others(&tasks, &[case.task()]);
            let end = until.map(|until| clock::now() + until.saturating_duration_since(clock::now()) / left);
            while case.is_in_doubt(rule) && case.has_time(rule, end) {
                bar.set_message(text::printable(&format!("{} pairs of {}", case.pairs.count(), case.task().case.id)));
                case.add_group(runner, rule)?;
            }
            bar.inc((!case.is_in_doubt(rule)).into());
        }
    }
    Ok(())
}
