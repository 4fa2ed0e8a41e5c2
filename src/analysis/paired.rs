//! Deciding from pairs of timings whether one build is slower than another. docs/gate.md has the reasons.

use super::median;
use super::wilcoxon::{WalshAverages, p_above_zero};
use crate::base::text::named_enum;

/// Pairs taken from one pair of processes.
const PAIRS_PER_PROCESS: usize = 5;
/// A round stops sooner than `FULL` pairs, and never before `FEWEST`, only if its answer is clear.
const FEWEST: usize = 30;
const FULL: usize = 60;
/// The chance of an alarm by luck in one round, shared among the cases.
const ALPHA: f64 = 0.01;
/// Above this spread of the pairs, the lack of an alarm means little.
const NOISY: f64 = 0.15;

named_enum! {
    pub(crate) enum Verdict as "verdict" {
        Regressed = "regressed",
        Inconclusive = "inconclusive",
        /// The two sides' records have different revisions.
        MeasuredDifferently = "measured-differently",
        Improved = "improved",
        Unchanged = "unchanged",
        /// Only the newer side can run it.
        New = "new",
        /// Neither side supports it.
        Skipped = "skipped",
        /// It fails on both sides, or is new and fails.
        Failed = "failed",
    }
}

/// The newer side's time as a multiple of the older's.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(crate) struct Change {
    pub ratio: f64,
    /// At 95%.
    pub interval: Option<[f64; 2]>,
    pub pairs: usize,
    /// The robust standard deviation of one pair's log ratio.
    pub spread: Option<f64>,
}

impl Change {
    /// From each pair's log of newer over older.
    pub(crate) fn of(logs: &[f64]) -> Option<Self> {
        let (averages, middle) = (WalshAverages::of(logs)?, median(&mut logs.to_vec())?);
        Some(Self {
            ratio: averages.centre.exp(),
            interval: averages.interval(0.025).map(|ends| ends.map(f64::exp)),
            pairs: logs.len(),
            spread: median(&mut logs.iter().map(|log| (log - middle).abs() * 1.4826).collect::<Vec<_>>()),
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct GateRule {
    /// The smallest change that matters, as a share.
    pub threshold: f64,
    pub cases: usize,
    /// The most pairs in a round.
    pub most: usize,
}

impl GateRule {
    /// The fewest pairs with which a round among `cases` can find a change, even if the pair that
    /// differs least disagrees. By luck, `n` pairs do that well twice in 2^n rounds.
    pub(crate) fn fewest_pairs(cases: usize) -> usize {
        ((2.0 * cases as f64 / ALPHA).log2() as usize + 1).next_multiple_of(PAIRS_PER_PROCESS)
    }

    /// A round's verdict, or `None` while it should go on.
    fn judge(&self, logs: &[f64]) -> Option<Verdict> {
        let (last, full) = (logs.len() >= self.most, logs.len() >= FULL);
        let undecided = last.then_some(Verdict::Inconclusive);
        let change = Change::of(logs).filter(|_| last || logs.len() >= FEWEST);
        let Some((change, [low, high])) = change.and_then(|change| Some((change, change.interval?))) else {
            return undecided;
        };
        let (slower, alpha) = (1.0 + self.threshold, ALPHA / self.cases as f64);
        let (least, most) = if full || last { (change.ratio, change.ratio) } else { (low, high) };
        if least > slower && p_above_zero(logs) < alpha {
            return Some(Verdict::Regressed);
        }
        if most < 1.0 / slower && p_above_zero(&logs.iter().map(|log| -log).collect::<Vec<_>>()) < alpha {
            return Some(Verdict::Improved);
        }
        let ruled_out = high < slower && (full || last || low > 1.0 / slower);
        let quiet = full && change.ratio <= slower && change.spread.is_some_and(|spread| spread <= NOISY);
        if ruled_out || quiet { Some(Verdict::Unchanged) } else { undecided }
    }

    /// Takes pairs until there is a verdict, and confirms an alarm on a second round.
    ///
    /// `take(n)` gives the log ratios of `n` pairs from fresh processes, or `None` to stop.
    pub(crate) fn decide<E>(
        &self,
        mut take: impl FnMut(usize) -> Result<Option<Vec<f64>>, E>,
    ) -> Result<(Verdict, Option<Change>), E> {
        let mut logs = Vec::new();
        let mut round = |logs: &mut Vec<f64>| {
            let start = logs.len();
            loop {
                let Some(more) = take(PAIRS_PER_PROCESS.min(self.most - (logs.len() - start)))? else {
                    return Ok(Verdict::Inconclusive);
                };
                logs.extend(more);
                if let Some(verdict) = self.judge(&logs[start..]) {
                    return Ok(verdict);
                }
            }
        };
        let verdict = match round(&mut logs)? {
            Verdict::Regressed => match round(&mut logs)? {
                Verdict::Regressed => Verdict::Regressed,
                // The rounds disagree, so it takes both together to rule the alarm out.
                _ if Change::of(&logs)
                    .and_then(|change| change.interval)
                    .is_some_and(|[_, high]| high < 1.0 + self.threshold) =>
                {
                    Verdict::Unchanged
                }
                _ => Verdict::Inconclusive,
            },
            verdict => verdict,
        };
        Ok((verdict, Change::of(&logs)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::seed::{Purpose, SeededRng};

    /// The verdicts and the pairs used of 200 gates on a machine that drifts and sometimes stalls.
    fn simulate(ratio: f64, noise: f64, cases: usize) -> (impl Fn(Verdict) -> usize, usize) {
        let mut stream = SeededRng::new(3, Purpose::Schedule, 0);
        let (mut verdicts, mut pairs, mut clock) = (Vec::new(), 0, 0.0_f64);
        let bell = |stream: &mut SeededRng| (0..12).map(|_| f64::from(stream.between(-0.5, 0.5))).sum::<f64>();
        for _ in 0..200 {
            let take = |count: usize| {
                let luck = [0.01 * bell(&mut stream), 0.01 * bell(&mut stream) + ratio.ln()];
                let pair = |_| {
                    let (mut times, mut order) = ([0.0; 2], [0, 1]);
                    stream.shuffle(&mut order);
                    for side in order {
                        clock += 1.0;
                        let stall = if stream.below(20) == 0 { f64::from(stream.between(0.3, 1.3)) } else { 0.0 };
                        times[side] = 0.2 * (clock / 40.0).sin() + noise * bell(&mut stream) + stall + luck[side];
                    }
                    times[1] - times[0]
                };
                Ok::<_, ()>(Some((0..count).map(pair).collect()))
            };
            let (verdict, change) = GateRule { threshold: 0.05, cases, most: 120 }.decide(take).unwrap();
            verdicts.push(verdict);
            pairs += change.unwrap().pairs;
        }
        (move |verdict| verdicts.iter().filter(|&&other| other == verdict).count(), pairs / 200)
    }

    #[test]
    fn equal_builds_pass_and_stop_early() {
        let (count, pairs) = simulate(1.0, 0.04, 1);
        assert!(count(Verdict::Regressed) == 0 && count(Verdict::Unchanged) >= 198 && pairs < 45, "{pairs}");
    }

    #[test]
    fn ten_percent_is_found_in_either_direction_among_many_cases() {
        assert!(simulate(1.1, 0.06, 1).0(Verdict::Regressed) >= 194);
        assert!(simulate(1.1, 0.06, 20).0(Verdict::Regressed) >= 190);
        assert!(simulate(0.9, 0.06, 1).0(Verdict::Improved) >= 194);
    }

    #[test]
    fn a_change_under_the_threshold_is_no_regression() {
        assert_eq!(simulate(1.02, 0.03, 1).0(Verdict::Regressed), 0);
    }

    #[test]
    fn a_busy_machine_gives_doubt_and_neither_alarms_nor_false_passes() {
        let (count, _) = simulate(1.0, 0.3, 1);
        assert!(count(Verdict::Regressed) == 0 && count(Verdict::Inconclusive) > 80);
        assert!(simulate(1.1, 0.3, 1).0(Verdict::Unchanged) <= 4);
    }

    #[test]
    fn an_alarm_that_the_second_round_does_not_repeat_is_none() {
        let mut taken = 0;
        let take = |count: usize| {
            taken += count;
            Ok::<_, ()>(Some(
                (0..count).map(|n| if taken <= 30 { 0.2 } else { 0.0 } + (taken + n) as f64 * 1e-5).collect(),
            ))
        };
        assert_eq!(GateRule { threshold: 0.05, cases: 1, most: 120 }.decide(take).unwrap().0, Verdict::Inconclusive);
    }

    #[test]
    fn the_fewest_pairs_find_a_large_change_among_any_number_of_cases() {
        for cases in [1, 3, 5, 6, 163, 164, 2000] {
            let mut pairs = 0.0;
            let mut pair = || {
                pairs += 1.0;
                if pairs < 1.5 { -0.01 } else { 1.0 + pairs / 1e3 }
            };
            let take = |count| Ok::<_, ()>(Some((0..count).map(|_| pair()).collect()));
            let rule = GateRule { threshold: 0.05, cases, most: GateRule::fewest_pairs(cases) };
            assert_eq!(rule.decide(take).unwrap().0, Verdict::Regressed, "{cases}");
        }
    }

    #[test]
    fn too_few_pairs_decide_nothing() {
        let take = |count: usize| Ok::<_, ()>(Some(vec![0.0; count]));
        assert_eq!(GateRule { threshold: 0.05, cases: 1, most: 3 }.decide(take).unwrap().0, Verdict::Inconclusive);
    }
}
