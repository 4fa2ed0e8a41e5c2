//! Lasting steps in a case's time over many runs.

use super::median;

/// A step has lasted when this many runs from it on agree.
const LASTING: usize = 3;

#[derive(Debug, PartialEq)]
pub(crate) struct Step {
    /// The first run at the new level.
    pub at: usize,
    /// The new level as a multiple of the old.
    pub ratio: f64,
}

fn middle(values: &[f64]) -> f64 {
    median(&mut values.to_vec()).unwrap_or(0.0)
}

/// The steps in `times` that are larger than both `threshold` and the noise between runs.
pub(crate) fn steps(times: &[f64], threshold: f64) -> Vec<Step> {
    let logs: Vec<f64> = times.iter().map(|time| time.ln()).collect();
    // Differences between neighbours measure the noise, and a few steps among them do not move it.
    let noise = middle(&logs.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect::<Vec<_>>());
    let least = threshold.ln_1p().max(3.0 * noise);
    let (mut steps, mut start) = (Vec::new(), 0);
    for at in 1..logs.len().saturating_sub(LASTING - 1) {
        let (before, after) = (&logs[start.max(at.saturating_sub(2 * LASTING))..at], &logs[at..at + LASTING]);
        let (level, change) = (middle(before), middle(after) - middle(before));
        let moved = |log: &f64| (log - level) / change > 0.5;
        // The last step's own runs cannot start another.
        let settled = before.len() >= if start == 0 { 2 } else { LASTING };
        if settled && change.abs() > least && after.iter().all(moved) && !before.last().is_some_and(moved) {
            steps.push(Step { at, ratio: change.exp() });
            start = at;
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::seed::{Purpose, SeededRng};

    fn found(level: impl Fn(usize) -> f64, seed: u64) -> Vec<usize> {
        let mut stream = SeededRng::new(seed, Purpose::Schedule, 0);
        let times: Vec<f64> = (0..30).map(|run| level(run) * f64::from(stream.between(0.96, 1.04))).collect();
        steps(&times, 0.05).iter().map(|step| step.at).collect()
    }

    #[test]
    fn steps_are_found_where_they_start_and_spikes_are_not() {
        for seed in 0..20 {
            assert_eq!(found(|run| if (10..22).contains(&run) { 130.0 } else { 100.0 }, seed), [10, 22], "{seed}");
            assert_eq!(found(|run| if [7, 15, 16, 29].contains(&run) { 200.0 } else { 100.0 }, seed), [0; 0], "{seed}");
        }
    }
}
