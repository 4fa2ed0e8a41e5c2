//! A median and its interval.

use itertools::Itertools;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};

use crate::model::record::Trial;

/// A median, with a 95% interval from order statistics, which assumes nothing of the distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Summary {
    pub median: f64,
    pub low: f64,
    pub high: f64,
    /// The values that are independent of each other: of trials, their processes where those are known.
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

    /// Of one figure of each trial. The interval is wider as far as the trials of one process resemble each other.
    ///
    /// This is Woodruff's interval. How the processes differ in their share of values above the median shows how
    /// uncertain the median's rank is, and the values at the ends of that range of ranks bound it.
    pub(crate) fn of_trials<'a>(figures: impl IntoIterator<Item = (&'a Trial, f64)>) -> Option<Self> {
        let figures = figures.into_iter().map(|(trial, value)| (trial.process, value)).collect_vec();
        let plain = Self::of(figures.iter().map(|(_, value)| *value))?;
        let processes = figures.iter().copied().into_group_map();
        if processes.contains_key(&None) || processes.len() == plain.count {
            return Some(plain);
        }
        let (all, count) = (plain.count as f64, processes.len() as f64);
        let excess =
            |own: &Vec<f64>| own.iter().map(|value| f64::from(value.total_cmp(&plain.median) as i8) / 2.0).sum();
        let squares: f64 = processes.values().map(excess).map(|excess: f64| excess * excess).sum();
        // A few processes can agree by luck, so the rank is never taken as surer than that of independent values.
        let deviation = (squares * count / (count - 1.0)).max(all / 4.0).sqrt();
        let reach = StudentsT::new(0.0, 1.0, count - 1.0).map_or(all, |t| t.inverse_cdf(0.975) * deviation);
        let trimmed = ((all - 1.0) / 2.0 - reach).max(0.0) as usize;
        let sorted = figures.iter().map(|(_, value)| *value).sorted_by(f64::total_cmp).collect_vec();
        Some(Self { low: sorted[trimmed], high: sorted[plain.count - 1 - trimmed], count: processes.len(), ..plain })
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
