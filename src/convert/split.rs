//! A seeded split of rows into named parts.

use std::str::FromStr;

use itertools::Itertools;

use crate::base::error::{Error, Result};
use crate::base::seed::{Purpose, SeededRng};
use crate::base::text;
use crate::sys::machine;

/// The memory that a split needs for each row: a `u64` in the shuffled order, and another in its part's sorted list.
const BYTES_PER_ROW: u64 = 16;

/// Each part's name and share.
#[derive(Clone, Debug)]
pub(crate) struct Split(Vec<(String, f64)>);

impl FromStr for Split {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let part = |part: &str| {
            let (name, share) = part.split_once('=')?;
            let plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_');
            Some((name.to_owned(), share.parse().ok().filter(|&share| plain && share > 0.0)?))
        };
        let parts: Option<Vec<(String, f64)>> = text.split(',').map(part).collect();
        let parts = parts.filter(|parts| parts.iter().map(|(name, _)| name).all_unique());
        let parts =
            parts.ok_or_else(|| Error::invalid("write it like train=0.8,test=0.2, with plain names that differ"))?;
        match parts.iter().map(|(_, share)| share).sum::<f64>() {
            sum if (sum - 1.0).abs() > 1e-6 => {
                Err(Error::invalid(format!("the shares add up to {sum:.4}, and not to 1")))
            }
            _ => Ok(Self(parts)),
        }
    }
}

impl Split {
    /// Each part's name and its row numbers, in ascending order. Every row is in exactly one part.
    pub(crate) fn apply(&self, rows: u64, seed: u64) -> Result<Vec<(String, Vec<u64>)>> {
        let most = machine::memory_bytes().unwrap_or(u64::MAX) / BYTES_PER_ROW;
        if rows > most {
            return Err(Error::invalid(format!(
                "--split needs {BYTES_PER_ROW} bytes of memory for each row, so its limit here is {} rows, and the data has {}",
                text::count(most),
                text::count(rows)
            )));
        }
        let mut order = (0..rows).collect_vec();
        SeededRng::new(seed, Purpose::Split, 0).shuffle(&mut order);
        let (mut start, mut reached) = (0, 0.0);
        let part = |(index, (name, share)): (usize, &(String, f64))| {
            reached += share;
            let end = if index + 1 == self.0.len() {
                order.len()
            } else {
                ((reached * rows as f64).round() as usize).min(order.len())
            };
            match order[std::mem::replace(&mut start, end)..end].iter().copied().sorted_unstable().collect_vec() {
                own if own.is_empty() => {
                    Err(Error::invalid(format!("--split leaves '{name}' no row of {}", text::count(rows))))
                }
                own => Ok((name.clone(), own)),
            }
        };
        self.0.iter().enumerate().map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(100))]

        #[test]
        fn each_row_is_in_one_part_of_the_right_size(rows in 10..500_u64, seed: u64) {
            let parts = "a=0.6,b=0.3,c=0.1".parse::<Split>().unwrap().apply(rows, seed).unwrap();
            prop_assert!(parts.iter().zip([0.6, 0.3, 0.1]).all(|((_, own), share)| (own.len() as f64 - share * rows as f64).abs() <= 1.0));
            prop_assert_eq!(parts.into_iter().flat_map(|(_, own)| own).sorted().collect_vec(), (0..rows).collect_vec());
        }
    }
}
