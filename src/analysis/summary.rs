//! A median and its interval.

use statrs::distribution::{Binomial, DiscreteCDF};

/// A median, with a 95% interval from order statistics, which assumes nothing of the distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Summary {
    pub median: f64,
    pub low: f64,
    pub high: f64,
    pub count: usize,
}

impl Summary {
    /// The fewest values whose range holds the true median 95 times in 100.
    pub(crate) const ENOUGH: usize = 6;

    /// With fewer than [`Summary::ENOUGH`] values, the interval is their whole range.
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        let (median, count) = (median(&mut values)?, values.len());
        let below = Binomial::new(0.5, count as u64).ok()?;
        let trimmed = (1..count / 2).take_while(|&rank| below.cdf(rank as u64) <= 0.025).count();
        Some(Self { median, low: values[trimmed], high: values[count - 1 - trimmed], count })
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    /// This `factor` times over, on top of `other`.
    pub(crate) fn plus(&self, factor: f64, other: Option<Self>) -> Self {
        let other = other.unwrap_or(Self { median: 0.0, low: 0.0, high: 0.0, count: self.count });
        Self {
            median: self.median * factor + other.median,
            low: self.low * factor + other.low,
            high: self.high * factor + other.high,
            count: other.count,
        }
    }

    /// The rate at which `amount` is done in these nanoseconds, per second.
    pub(crate) fn rate(&self, amount: f64) -> Self {
        let rate = |nanoseconds: f64| amount * 1e9 / nanoseconds;
        Self { median: rate(self.median), low: rate(self.high), high: rate(self.low), count: self.count }
    }
}

/// By linear interpolation. It sorts `values`.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let position = values.len().checked_sub(1)? as f64 * share;
    let (lower, upper) = (values[position.floor() as usize], values[position.ceil() as usize]);
    Some(lower + (upper - lower) * position.fract())
}

pub(crate) fn median(values: &mut [f64]) -> Option<f64> {
    quantile(values, 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::seed::{Purpose, SeededRng};

    #[test]
    fn the_interval_uses_the_ranks_in_the_sign_tests_table() {
        for (count, low, high) in [(1, 1, 1), (5, 1, 5), (6, 1, 6), (9, 2, 8), (12, 3, 10), (20, 6, 15), (100, 40, 61)]
        {
            let summary = Summary::of((1..=count).rev().map(f64::from)).unwrap();
            assert_eq!((summary.low, summary.high), (low.into(), high.into()), "{count}");
        }
        assert_eq!(Summary::of([]), None);
    }

    #[test]
    fn the_interval_holds_the_true_median_of_skewed_data() {
        let mut stream = SeededRng::new(1, Purpose::Schedule, 0);
        let mut sample = || Summary::of((0..12).map(|_| f64::from(1.0 / stream.between(0.0, 1.0)))).unwrap();
        let held = (0..2000).map(|_| sample()).filter(|summary| (summary.low..=summary.high).contains(&2.0)).count();
        assert!((1900..1960).contains(&held), "{held}");
    }
}
