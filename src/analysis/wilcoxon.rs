//! Wilcoxon's signed-rank test, and the Hodges-Lehmann estimate that goes with it.

use statrs::distribution::{ContinuousCDF, Normal};

use super::median;

/// Up to this many values the distribution is counted exactly, as scipy does.
const EXACT: usize = 50;

/// The chance of each rank sum from 0 up, for `count` values that are symmetric about zero.
fn exact_distribution(count: usize) -> Vec<f64> {
    let mut chances = vec![0.0; count * (count + 1) / 2 + 1];
    chances[0] = (-(count as f64)).exp2();
    for rank in 1..=count {
        for sum in (rank..=rank * (rank + 1) / 2).rev() {
            chances[sum] += chances[sum - rank];
        }
    }
    chances
}

fn mean_and_variance(count: usize) -> (f64, f64) {
    let n = count as f64;
    (n * (n + 1.0) / 4.0, n * (n + 1.0) * (2.0 * n + 1.0) / 24.0)
}

/// The one-sided p-value for the values lying above zero. Zeros are dropped, and ties share ranks.
pub(super) fn p_above_zero(values: &[f64]) -> f64 {
    let mut values: Vec<f64> = values.iter().copied().filter(|value| *value != 0.0).collect();
    values.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    let (mut sum, mut ranked, mut ties) = (0.0, 0.0, 0.0);
    for equal in values.chunk_by(|a, b| a.abs().total_cmp(&b.abs()).is_eq()) {
        let size = equal.len() as f64;
        sum += (ranked + f64::midpoint(size, 1.0)) * equal.iter().filter(|value| **value > 0.0).count() as f64;
        ranked += size;
        ties += size * size * size - size;
    }
    if values.len() <= EXACT && ties == 0.0 {
        return exact_distribution(values.len())[sum as usize..].iter().sum();
    }
    let (mean, variance) = mean_and_variance(values.len());
    Normal::standard().sf((sum - mean) / (variance - ties / 48.0).sqrt())
}

/// The means of all pairs of values, sorted. Their median estimates the values' centre.
pub(super) struct WalshAverages {
    sorted: Vec<f64>,
    count: usize,
    pub centre: f64,
}

impl WalshAverages {
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        let pairs =
            values.iter().enumerate().flat_map(|(index, &a)| values[index..].iter().map(move |&b| f64::midpoint(a, b)));
        let mut sorted: Vec<f64> = pairs.collect();
        Some(Self { centre: median(&mut sorted)?, sorted, count: values.len() })
    }

    /// The interval that misses the centre with chance `tail` on each side, if there are values enough.
    pub(super) fn interval(&self, tail: f64) -> Option<[f64; 2]> {
        let outside = if self.count <= EXACT {
            let totals = exact_distribution(self.count).into_iter().scan(0.0, |total, chance| {
                *total += chance;
                Some(*total)
            });
            totals.take_while(|&total| total <= tail).count().checked_sub(1)?
        } else {
            let (mean, variance) = mean_and_variance(self.count);
            (mean + Normal::standard().inverse_cdf(tail) * variance.sqrt() - 0.5) as usize
        };
        Some([self.sorted[outside], self.sorted[self.sorted.len() - 1 - outside]])
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::base::seed::{Purpose, SeededRng};

    #[test]
    fn p_values_match_scipy() {
        let mut stream = SeededRng::new(0, Purpose::Schedule, 0);
        let mut samples = Vec::new();
        for (count, shift, tied) in itertools::iproduct!([1, 5, 20, 50, 51, 120], [-0.3, 0.0, 0.1, 0.8], [false, true])
        {
            let value = |_| f64::from(stream.between(-1.0, 1.0)) + shift;
            let coarse = |value: f64| if tied && count >= 20 { (value * 8.0).round() } else { value };
            samples.push((0..count).map(value).map(coarse).collect::<Vec<_>>());
        }
        let script = "import json, sys, scipy.stats as s\n\
                      print([float(s.wilcoxon(x, alternative='greater').pvalue) for x in json.loads(sys.argv[1])])";
        let output = Command::new("scripts/python")
            .args(["-c", script, &serde_json::to_string(&samples).unwrap()])
            .output()
            .unwrap();
        let wanted: Vec<f64> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(wanted.len(), samples.len());
        for (sample, wanted) in samples.iter().zip(wanted) {
            let found = p_above_zero(sample);
            assert!((found / wanted - 1.0).abs() < 1e-6, "{} values: {found} against {wanted}", sample.len());
        }
    }

    #[test]
    fn the_interval_ends_where_the_test_starts_to_reject() {
        let mut stream = SeededRng::new(1, Purpose::Schedule, 0);
        for count in [10, 30, 90] {
            let values: Vec<f64> = (0..count).map(|_| f64::from(stream.between(0.0, 1.0))).collect();
            let [low, _] = WalshAverages::of(&values).unwrap().interval(0.025).unwrap();
            let p = |centre: f64| p_above_zero(&values.iter().map(|value| value - centre).collect::<Vec<_>>());
            assert!(p(low - 1e-9) <= 0.025 && p(low + 1e-9) > 0.0245, "{count}");
        }
        assert_eq!(WalshAverages::of(&[1.0; 5]).unwrap().interval(0.025), None);
    }
}
