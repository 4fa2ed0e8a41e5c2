//! Measuring one case in two builds, in shuffled pairs across fresh processes.

use indicatif::ProgressBar;

use super::{Program, Runner, Session, Task};
use crate::analysis::{Finding, Rule, Verdict};
use crate::error::Result;
use crate::record::{Record, Status};
use crate::seed::Stream;
use crate::text;

/// Once this many pairs agree that a counter rose, more timings would change nothing.
const ENOUGH_FOR_COUNTERS: usize = 15;

/// The baseline's record and the candidate's, with the trials of all their processes.
#[derive(Default)]
struct Sides([Option<Record>; 2]);

impl Sides {
    fn add(&mut self, side: usize, mut record: Record) {
        if let Some(earlier) = self.0[side].take().filter(|_| record.status == Status::Ok) {
            record.trials.splice(..0, earlier.trials);
        }
        self.0[side] = Some(record);
    }

    fn finding(&self, task: &Task, rule: &Rule) -> Finding {
        Finding::of(&task.case.id, self.0[0].as_ref(), self.0[1].as_ref(), rule.threshold)
    }

    fn pairs(&self) -> usize {
        self.0.iter().map(|record| record.as_ref().map_or(0, |record| record.trials.len())).min().unwrap_or(0)
    }
}

/// Starts a process of each build, and returns the log ratios of up to `count` pairs.
fn sitting(runner: &Runner, task: &Task, programs: &[Program; 2], count: usize, sides: &mut Sides) -> Result<Vec<f64>> {
    let (mut random, mut order) = (Stream::for_schedule(), [0, 1]);
    random.shuffle(&mut order);
    let mut sessions: Vec<(usize, Session)> = Vec::new();
    for side in order {
        sessions.push((side, runner.start(task, &programs[side])?));
    }
    let mut logs = Vec::new();
    for _ in 0..count {
        random.shuffle(&mut sessions);
        let mut times = [None; 2];
        for (side, session) in &mut sessions {
            times[*side] = session.trial()?.map(|trial| trial.wall_ns as f64);
        }
        logs.extend(times[1].zip(times[0]).map(|(candidate, baseline)| (candidate / baseline).ln()));
    }
    for (side, session) in sessions {
        sides.add(side, session.finish());
    }
    Ok(logs)
}

/// Gates one case. `programs` and the records returned are the baseline's, then the candidate's.
pub(crate) fn gate(
    runner: &Runner,
    task: &Task,
    programs: &[Program; 2],
    rule: &Rule,
    bar: &ProgressBar,
) -> Result<(Finding, [Option<Record>; 2])> {
    let mut sides = Sides::default();
    let (timed, change) = rule.decide(|count| {
        match sides.finding(task, rule).verdict {
            Verdict::Regressed if sides.pairs() >= ENOUGH_FOR_COUNTERS => return Ok(None),
            Verdict::MeasuredDifferently => return Ok(None),
            _ => {}
        }
        bar.set_message(text::printable(&format!("{} pairs of {}", sides.pairs(), task.case.id)));
        sitting(runner, task, programs, count, &mut sides).map(|logs| (logs.len() == count).then_some(logs))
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
