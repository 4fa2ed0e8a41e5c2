//! `OUT.classes.json`, which names a store's classes. `--data` reads it with the store, so it must never be another's.

use serde_json::Value;

use super::output::{self, Output};
use super::staging::{Staging, taken};
use crate::base::error::{Context, Error, Result};
use crate::storage::Listing;

fn text_of(classes: &[String]) -> String {
    format!("{:#}\n", Value::from(classes))
}

impl Output {
    /// Refuses a file of class names that is wrong for a store of `classes`, unless `--force` may remove it. Returns
    /// the names in such a file. Only a list that is formatted just as we write it is known to be ours.
    pub(super) fn check_classes(&self, classes: &[String]) -> Result<Option<Vec<String>>> {
        let place = self.classes();
        let file = Listing::of(&place).at(&place)?;
        if file.names.is_empty() && file.special.is_none() {
            return Ok(None);
        }
        let bytes = place.read().unwrap_or_default();
        match serde_json::from_slice::<Vec<String>>(&bytes) {
            Ok(old) if old == classes => Ok(None),
            Ok(old) if bytes == text_of(&old) && file.special.is_none() && self.force => Ok(Some(old)),
            Ok(old) if bytes == text_of(&old) && file.special.is_none() => Err(Error::invalid(format!(
                "{place} is from an earlier store, and would name this one's classes wrongly; pass --force to replace it"
            ))),
            Err(_) if classes.is_empty() => Ok(None),
            _ => Err(Error::invalid(format!(
                "{place} is where the names of the classes go, and it holds something else; move it away, or pass another --out"
            ))),
        }
    }

    /// Calls `publish` to put a store of `classes` in place, and writes their names beside it. The old names go first
    /// and the new ones come last, so that even a kill leaves no store beside another's names.
    pub(super) fn with_classes(
        &self,
        classes: &[String],
        staging: &Staging,
        publish: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let place = self.classes();
        let write = |classes: &[String]| output::claim(&place, text_of(classes).as_bytes(), staging);
        let old = self.check_classes(classes)?;
        if old.is_some() {
            place.remove().at(&place)?;
        }
        publish().inspect_err(|_| drop(old.as_deref().map(write)))?;
        if classes.is_empty() || write(classes)? || self.check_classes(classes)?.is_none() {
            Ok(())
        } else {
            Err(taken(place))
        }
    }
}
