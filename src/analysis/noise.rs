//! Tests of the intervals and the gate's verdicts, on timings that are simulated from recorded ones.
//!
//! `noise.json` has the microseconds of real trials, process by process, from gates of a build against itself.
//! The two sides of a simulated pair share only the drift, so they are further apart than real ones.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Change, GateRule, Pairs, Summary, Verdict, median};
use crate::base::seed::{Purpose, SeededRng};
use crate::model::record::Trial;

/// A process's drift is the median of this many around it.
const NEIGHBOURS: usize = 9;

/// A recording, taken apart. All are logarithms, and a trial's time is the sum of one of each.
struct Noise {
    name: String,
    /// In order of time.
    drift: Vec<f64>,
    luck: Vec<f64>,
    jitter: Vec<f64>,
    random: SeededRng,
}

fn middle(values: &[f64]) -> f64 {
    median(&mut values.to_vec()).unwrap()
}

impl Noise {
    fn recorded() -> Vec<Self> {
        let recordings: BTreeMap<String, Vec<Vec<f64>>> = serde_json::from_str(include_str!("noise.json")).unwrap();
        let parts = |(name, processes): (String, Vec<Vec<f64>>)| {
            let logs = processes.iter().map(|times| times.iter().map(|time| time.ln()).collect_vec()).collect_vec();
            let levels = logs.iter().map(|own| middle(own)).collect_vec();
            let drift = levels.windows(NEIGHBOURS).map(middle).collect_vec();
            let luck = levels[NEIGHBOURS / 2..].iter().zip(&drift).map(|(level, drift)| level - drift).collect();
            let jitter = logs.iter().zip(&levels).flat_map(|(own, level)| own.iter().map(move |log| log - level));
            Self { name, drift, luck, jitter: jitter.collect(), random: SeededRng::new(1, Purpose::Schedule, 0) }
        };
        recordings.into_iter().map(parts).collect()
    }

    /// The trials of a fresh process, `at` a place in the drift.
    fn process(&mut self, at: usize, trials: usize) -> Vec<f64> {
        let level = self.drift[at % self.drift.len()] + self.luck[self.random.index(self.luck.len())];
        (0..trials).map(|_| level + self.jitter[self.random.index(self.jitter.len())]).collect()
    }

    /// A gate with time for `groups` of 4 pairs, whose candidate takes `ratio` times as long.
    fn gate(&mut self, rule: GateRule, ratio: f64, groups: usize) -> (Verdict, Change) {
        let (mut pairs, start) = (Pairs::default(), self.random.index(self.drift.len()));
        let early = (start..start + groups).find_map(|at| {
            let (old, new) = (self.process(at, 4), self.process(at, 4));
            pairs.add_group(&old.iter().zip(new).map(|(old, new)| new + ratio.ln() - old).collect_vec());
            rule.early(&pairs)
        });
        let (verdict, change) = early.unwrap_or_else(|| rule.last(&pairs));
        (verdict, change.unwrap())
    }

    /// The figures of a run whose processes are spread over the whole recording.
    fn run(&mut self, processes: usize, each: usize) -> Vec<(Trial, f64)> {
        let (start, length) = (self.random.index(self.drift.len()), self.drift.len());
        let own = |number: usize| {
            let trial = Trial { process: Some(number as u32), ..Trial::default() };
            self.process(start + number * length / processes, each)
                .into_iter()
                .map(move |log| (trial.clone(), log.exp()))
        };
        (0..processes).flat_map(own).collect()
    }
}

/// The share of `intervals` that hold `truth`. `--nocapture` shows it, with their median width.
fn coverage(what: &str, intervals: &[[f64; 2]], truth: f64) -> f64 {
    let held = intervals.iter().filter(|[low, high]| (*low..=*high).contains(&truth)).count();
    let widths = intervals.iter().map(|[low, high]| (high - low) / truth).collect_vec();
    let share = held as f64 / intervals.len() as f64;
    println!("{what}: {:.1}% held, {:.1}% wide", 100.0 * share, 100.0 * middle(&widths));
    share
}

const RULE: GateRule = GateRule { threshold: 0.02, cases: 1 };

#[test]
fn the_gates_interval_holds_the_truth_wherever_it_stops() {
    for (mut noise, ratio) in
        [1.0, 1.02, 1.05].into_iter().flat_map(|ratio| Noise::recorded().into_iter().zip([ratio; 9]))
    {
        let intervals = (0..300).map(|_| noise.gate(RULE, ratio, 50).1.interval.unwrap()).collect_vec();
        assert!(coverage(&format!("gate, {}, {ratio}", noise.name), &intervals, ratio) >= 0.93);
    }
}

#[test]
fn a_runs_interval_holds_the_median_however_its_trials_share_processes() {
    for mut noise in Noise::recorded() {
        let truth = middle(&(0..noise.drift.len() * 500).flat_map(|at| noise.process(at, 1)).collect_vec()).exp();
        for (processes, each) in [(12, 1), (6, 2), (6, 10), (20, 5)] {
            let interval = |_| {
                let figures = noise.run(processes, each);
                let summary = Summary::of_trials(figures.iter().map(|(trial, time)| (trial, *time))).unwrap();
                [summary.low, summary.high]
            };
            let intervals = (0..500).map(interval).collect_vec();
            assert!(coverage(&format!("run, {}, {processes}x{each}", noise.name), &intervals, truth) >= 0.93);
        }
    }
}

#[test]
fn trials_that_name_no_process_count_as_independent() {
    let figures = Noise::recorded()[0].run(6, 10);
    let (unnamed, times) = (Trial::default(), figures.iter().map(|(_, time)| *time));
    assert_eq!(Summary::of_trials(times.clone().map(|time| (&unnamed, time))), Summary::of(times));
}

#[test]
fn equal_sides_raise_no_alarm_and_a_real_change_never_passes() {
    for mut noise in Noise::recorded() {
        let mut verdicts = |ratio, cases| {
            let counts = (0..40).map(|_| noise.gate(GateRule { threshold: 0.05, cases }, ratio, 200).0).counts();
            [Verdict::Regressed, Verdict::Unchanged, Verdict::Improved]
                .map(|verdict| *counts.get(&verdict).unwrap_or(&0))
        };
        assert!(matches!(verdicts(1.0, 1), [0, 34..=40, 0]));
        assert!(matches!(verdicts(1.12, 1), [38..=40, 0, 0]));
        assert!(matches!(verdicts(1.12, 20), [38..=40, 0, 0]));
        assert!(matches!(verdicts(0.85, 1), [0, 0, 38..=40]));
    }
}

#[test]
fn the_fewest_groups_find_a_large_change_among_any_number_of_cases_and_a_handful_decides_nothing() {
    for cases in [1, 3, 5, 163, 2000] {
        let (rule, mut pairs) = (GateRule { cases, ..RULE }, Pairs::default());
        pairs.add_group(&[-0.01; 2]);
        for group in 1..rule.fewest_groups() {
            assert!(group > 5 || rule.last(&pairs).0 == Verdict::Inconclusive);
            pairs.add_group(&[1.0 + group as f64 / 1e3; 2]);
        }
        assert_eq!(rule.last(&pairs).0, Verdict::Regressed, "{cases}");
    }
}
