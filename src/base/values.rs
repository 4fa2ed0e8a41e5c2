//! The values of options: numbers, times and shapes as users write them, and the lists that make a grid.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::error::{Error, Result};
use super::text;

/// A whole number from 1 to `MOST`.
pub(crate) fn up_to<const MOST: u64>(word: &str) -> Result<u64> {
    match word.trim().parse() {
        Ok(number) if (1..=MOST).contains(&number) => Ok(number),
        _ if MOST == u64::MAX => Err(Error::invalid("it must be a whole number, 1 or more")),
        _ => Err(Error::invalid(format!("it must be a whole number from 1 to {}", text::count(MOST)))),
    }
}

/// Seconds, or a time with units such as `1.5s` or `1h30m`, if that is within these seconds.
pub(crate) fn time_within(word: &str, seconds: RangeInclusive<f64>) -> Option<Duration> {
    let bare = word.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    bare.or_else(|| humantime::parse_duration(word).ok()).filter(|time| seconds.contains(&time.as_secs_f64()))
}

pub(crate) fn duration(word: &str) -> Result<Duration> {
    time_within(word, 1e-3..=1e8)
        .ok_or_else(|| Error::invalid("it must be a time of 1ms or more, such as 90, 30ms or 2m"))
}

/// Extents joined as in `28x28`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shape(pub Vec<u64>);

impl FromStr for Shape {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word.split(['x', 'X', '×']).map(up_to::<{ u64::MAX }>).collect::<Result<Vec<_>>>() {
            Ok(extents) if extents.len() <= 16 => Ok(Self(extents)),
            _ => Err(Error::invalid("it must be up to 16 whole numbers of 1 or more, joined as in 28x28")),
        }
    }
}

/// The values that one option takes in a grid of cases: those given, or else the default alone.
pub(crate) fn or<T: Clone>(given: &[T], default: T) -> Vec<T> {
    if given.is_empty() { vec![default] } else { given.to_vec() }
}

/// As [`or`], for an option whose default depends on other options. `None` stands for that default.
pub(crate) fn optional<T: Clone>(given: &[T]) -> Vec<Option<T>> {
    or(&given.iter().cloned().map(Some).collect::<Vec<_>>(), None)
}
