//! Measuring one case in two builds, in shuffled pairs across fresh processes.

use indicatif::ProgressBar;

use super::{Build, CaseRun, Runner, Task};
use crate::analysis::{Finding, GateRule, Verdict};
use crate::base::error::Result;
use crate::base::seed::SeededRng;
use crate::base::text;
use crate::model::record::{Record, Status};

/// Once this many pairs agree that a counter rose, more timings would change nothing.
const ENOUGH_FOR_COUNTERS: usize = 15;

/// The baseline's record and the candidate's, with the trials of all their processes.
#[derive(Default)]
struct BothRecords([Option<Record>; 2]);

impl BothRecords {
    fn add(&mut self, side: usize, mut record: Record) {
        if let Some(earlier) = self.0[side].take().filter(|_| record.status == Status::Ok) {
            record.trials.splice(..0, earlier.trials);
        }
        self.0[side] = Some(record);
    }

    fn finding(&self, task: &Task, rule: &GateRule) -> Finding {
        Finding::of(&task.case.id, self.0[0].as_ref(), self.0[1].as_ref(), rule.threshold)
    }

    fn pairs(&self) -> usize {
        self.0.iter().map(|record| record.as_ref().map_or(0, |record| record.trials.len())).min().unwrap_or(0)
    }
}

/// Starts a process of each build, and returns the log ratios of up to `count` pairs.
fn run_pairs(
    runner: &Runner,
    task: &Task,
    builds: [&dyn Build; 2],
    count: usize,
    sides: &mut BothRecords,
) -> Result<Vec<f64>> {
    let (mut random, mut order) = (SeededRng::for_schedule(), [0, 1]);
    random.shuffle(&mut order);
    let mut runs: Vec<(usize, CaseRun)> = Vec::new();
    for side in order {
        runs.push((side, runner.start_in(builds[side], task)?));
    }
    let mut logs = Vec::new();
    for _ in 0..count {
        random.shuffle(&mut runs);
        let mut times = [None; 2];
        for (side, run) in &mut runs {
            times[*side] = run.trial()?.map(|trial| trial.wall_ns as f64);
        }
        logs.extend(times[1].zip(times[0]).map(|(candidate, baseline)| (candidate / baseline).ln()));
    }
    for (side, run) in runs {
        sides.add(side, run.finish());
    }
    Ok(logs)
}

/// Gates one case. `builds` and the records returned are the baseline's, then the candidate's.
pub(crate) fn gate(
    runner: &Runner,
    task: &Task,
    builds: [&dyn Build; 2],
    rule: &GateRule,
    bar: &ProgressBar,
) -> Result<(Finding, [Option<Record>; 2])> {
    let mut sides = BothRecords::default();
    let (timed, change) = rule.decide(|count| {
        match sides.finding(task, rule).verdict {
            Verdict::Regressed if sides.pairs() >= ENOUGH_FOR_COUNTERS => return Ok(None),
            Verdict::MeasuredDifferently => return Ok(None),
            _ => {}
        }
        bar.set_message(text::printable(&format!("{} pairs of {}", sides.pairs(), task.case.id)));
        run_pairs(runner, task, builds, count, &mut sides).map(|logs| (logs.len() == count).then_some(logs))
    })?;
    let mut finding = sides.finding(task, rule);
    finding.change = change.filter(|_| finding.verdict != Verdict::MeasuredDifferently);
    let [baseline, candidate] =
        sides.0.each_ref().map(|record| record.as_ref().map_or(Status::Failed, |record| record.status));
    finding.verdict = match finding.verdict {
        Verdict::Unchanged => timed,
        Verdict::Skipped if task.fails_with(candidate) => Verdict::Failed,
        // Nothing was compared, and not because the case is new or unsupported.
        Verdict::New | Verdict::Skipped if [baseline, candidate].contains(&Status::Unavailable) => {
            Verdict::Inconclusive
        }
        verdict => verdict,
    };
    Ok((finding, sides.0))
}
