//! Deciding from pairs of timings whether one build is slower than another. docs/gate.md has the reasons.
//!
//! Pairs from the same two processes share those processes' luck. So each such group counts as one observation.

use super::median;
use super::wilcoxon::{WalshAverages, p_above_zero};
use crate::base::text::named_enum;

/// The numbers of groups after which a case may stop early. Every look is another chance to be wrong, so they are few,
/// and fixed beforehand.
const LOOKS: [usize; 9] = [12, 18, 27, 40, 60, 90, 135, 200, 300];
/// Half of each chance of error is for the last look, and the early ones share the other half.
const LAST_SHARE: f64 = 0.5;
/// The chance that the interval, whenever the case stops, lies wholly above the truth. Below it is as likely.
const TAIL: f64 = 0.025;
/// The most that the chance of an alarm by luck can be, over all cases and all looks.
const ALPHA: f64 = 0.002;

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
    /// The processes of each side that the pairs came from.
    pub processes: usize,
    /// The robust standard deviation of one pair's log ratio.
    pub spread: Option<f64>,
}

/// The log of newer over older for each pair so far, and for each group.
#[derive(Default)]
pub(crate) struct Pairs {
    each: Vec<f64>,
    groups: Vec<f64>,
}

impl Pairs {
    /// Adds the pairs from one fresh process of each side.
    pub(crate) fn add_group(&mut self, logs: &[f64]) {
        self.each.extend(logs);
        self.groups.extend(WalshAverages::of(logs).map(|averages| averages.centre));
    }

    pub(crate) fn count(&self) -> usize {
        self.each.len()
    }

    pub(crate) fn groups(&self) -> usize {
        self.groups.len()
    }

    /// `share` is this look's part of the chance of error.
    fn change(&self, share: f64) -> Option<Change> {
        let (averages, middle) = (WalshAverages::of(&self.groups)?, median(&mut self.each.clone())?);
        Some(Change {
            ratio: averages.centre.exp(),
            interval: averages.interval(TAIL * share).map(|ends| ends.map(f64::exp)),
            pairs: self.count(),
            processes: self.groups(),
            spread: median(&mut self.each.iter().map(|log| (log - middle).abs() * 1.4826).collect::<Vec<_>>()),
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct GateRule {
    /// The smallest change that matters, as a share.
    pub threshold: f64,
    pub cases: usize,
}

impl GateRule {
    /// A case takes no more groups than this.
    pub(crate) const MOST_GROUPS: usize = 450;

    /// The fewest groups with which the last look can find a change, even if the group that
    /// differs least disagrees. By luck, `n` groups do that well twice in 2^n cases.
    pub(crate) fn fewest_groups(&self) -> usize {
        (2.0 * self.cases as f64 / (ALPHA * LAST_SHARE)).log2() as usize + 1
    }

    fn judge(&self, pairs: &Pairs, is_last: bool) -> (Verdict, Option<Change>) {
        let share = if is_last { LAST_SHARE } else { (1.0 - LAST_SHARE) / LOOKS.len() as f64 };
        let change = pairs.change(share);
        let Some(Change { ratio, interval: Some([low, high]), .. }) = change else {
            return (Verdict::Inconclusive, change);
        };
        let is_real = |sign: f64| {
            let signed: Vec<f64> = pairs.groups.iter().map(|log| sign * log).collect();
            p_above_zero(&signed) < ALPHA * share / self.cases as f64
        };
        let slower = 1.0 + self.threshold;
        let verdict = if (if is_last { ratio } else { low }) > slower && is_real(1.0) {
            Verdict::Regressed
        } else if ratio < 1.0 / slower && is_real(-1.0) {
            Verdict::Improved
        } else if high < slower && (is_last || ratio >= 1.0 / slower) {
            Verdict::Unchanged
        } else {
            Verdict::Inconclusive
        };
        (verdict, change)
    }

    /// The verdict, if the case may stop after its latest group.
    pub(crate) fn early(&self, pairs: &Pairs) -> Option<(Verdict, Option<Change>)> {
        let judged = LOOKS.contains(&pairs.groups()).then(|| self.judge(pairs, false));
        judged.filter(|(verdict, _)| *verdict != Verdict::Inconclusive)
    }

    /// The verdict on a case that has no more time. When it ends must not depend on how its pairs came out.
    pub(crate) fn last(&self, pairs: &Pairs) -> (Verdict, Option<Change>) {
        self.judge(pairs, true)
    }
}
