//! Labels in text that may be typing mistakes or gaps, and would then become classes of their own.

use itertools::Itertools;

use super::DataRequest;
use super::number::{Number, is_gap, number};
use crate::base::error::{Error, Result};

/// The texts that pandas reads as a missing value.
const MISSING: &[&str] = &["NA", "N/A", "n/a", "<NA>", "#N/A", "#NA", "NULL", "null", "NaN", "nan", "-nan", "None"];

fn value(label: &str) -> Option<Number> {
    number(label.as_bytes(), true).ok().filter(|_| !is_gap(label))
}

/// Two labels that are one number and may be two classes, as `1.1` and `1.10` are. `7` and `7.0` are plainly one.
fn one_number<'a>(labels: &[&'a String]) -> Option<[&'a String; 2]> {
    let spelling = |label: &&&'a String| match value(label) {
        Some(Number::Integer(_)) => label
            .strip_prefix('0')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
            .then_some(label.as_str()),
        _ => Some(label.as_str()),
    };
    let key = |label: &&&String| value(label).map(|number| number.to_f64().to_bits());
    let spellings = labels.iter().unique_by(|label| (key(label), spelling(label))).collect_vec();
    let second = spellings.iter().duplicates_by(|label| key(label)).next()?;
    Some([spellings.iter().find(|label| key(label) == key(second))?, second])
}

/// Two names that differ only in case, spaces or a last dot. Single letters may be the classes of an alphabet.
fn one_name<'a>(labels: &[&'a String]) -> Option<[&'a String; 2]> {
    let loose = |label: &str| label.to_lowercase().trim_end_matches('.').split_whitespace().join(" ");
    let words = labels.iter().filter(|label| label.chars().nth(1).is_some());
    let second = words.clone().duplicates_by(|label| loose(label)).next()?;
    Some([words.clone().find(|label| loose(label) == loose(second))?, second])
}

/// Refuses labels that are in doubt, unless `--keep-labels` settles that. Returns whether they are names, and not numbers.
pub(super) fn settle(of_row: &[&String], request: &DataRequest) -> Result<bool> {
    let labels = of_row.iter().copied().unique().collect_vec();
    let (numbers, words): (Vec<&String>, Vec<_>) = labels.iter().partition(|label| value(label).is_some());
    let place = |label: &String| {
        let row = of_row.iter().position(|other| *other == label).unwrap_or(0);
        format!("the label of row {row} is '{label}'")
    };
    let doubt = if words.is_empty() {
        one_number(&numbers).map(|[one, other]| format!("the labels '{one}' and '{other}' are the same number"))
    } else if !request.keep_labels.is_empty() {
        None
    } else if of_row.iter().filter(|label| value(label).is_some()).count() * 2 >= of_row.len() {
        Some(format!("{}, where the others are numbers", place(words[0])))
    } else if let Some(mark) = words.iter().find(|word| MISSING.contains(&word.as_str())) {
        Some(format!("{}, which may mean that it is missing", place(mark)))
    } else {
        one_name(&words).map(|[one, other]| format!("the labels '{one}' and '{other}' may be one class"))
    };
    match doubt {
        Some(doubt) if !request.takes_labels_as_written() => Err(Error::invalid(format!(
            "{doubt}; correct it, choose labels with --keep-labels, or make each a class as it is written with \
             --keep-labels '*'"
        ))),
        _ => Ok(doubt.is_some() || !words.is_empty()),
    }
}
