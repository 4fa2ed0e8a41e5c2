//! Whether two fields that have a file for each row, such as images and masks, are in the same order.

use std::path::PathBuf;

use itertools::Itertools;

use crate::base::error::{Error, Result};

/// Each path without its extension, and without the start and the end that all have, such as `masks/` and `_mask`.
fn keys(paths: &[PathBuf]) -> Vec<Vec<u8>> {
    let stem = |path: &PathBuf| path.with_extension("").into_os_string().into_encoded_bytes();
    let mut keys = paths.iter().map(stem).collect_vec();
    for _each_end in 0..2 {
        let shared = |key: &Vec<u8>| key.iter().zip(&keys[0]).take_while(|(own, first)| own == first).count();
        let shared = keys.iter().map(shared).min().unwrap_or(0);
        for key in &mut keys {
            key.drain(..shared);
            key.reverse();
        }
    }
    keys
}

/// Refuses files that have the same names in another order, and returns a warning if their names differ.
pub(super) fn check(first: &[PathBuf], other: &[PathBuf]) -> Result<Option<String>> {
    if first.len() != other.len() {
        return Ok(None);
    }
    let [wanted, found] = [first, other].map(keys);
    let Some(row) = wanted.iter().zip(&found).position(|(wanted, found)| wanted != found) else { return Ok(None) };
    let pair = format!("files are matched by position, so {} goes with {}", first[row].display(), other[row].display());
    if wanted.iter().sorted().eq(found.iter().sorted()) {
        return Err(Error::invalid(format!("{pair}; rename them so that both come in one order")));
    }
    Ok(Some(format!("warning: {pair}")))
}
