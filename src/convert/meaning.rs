//! What a conversion does with the meaning of the data, and what it tells the user of that.

use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::base::text;
use crate::data::Meaning;
use crate::formats::Backend;

/// Records the fields in the finished store of `spec`, and their `meaning` if its format has a place for that.
pub(super) fn add(backend: &Backend, spec: &Spec, meaning: &Meaning) -> Result<()> {
    let added = backend.converter(spec).map(|(format, spec)| {
        format.describe(&spec).context(|| "cannot record the fields")?;
        format.add_meaning(&spec, meaning).context(|| "cannot record the dimensions and attributes")
    });
    added.unwrap_or(Ok(()))
}

/// The lines that say what of `meaning` a store of `backend` keeps, and what it drops.
pub(crate) fn fate(backend: &Backend, spec: &Spec, meaning: &Meaning) -> Vec<String> {
    let (name, mut lines) = (backend.name(), Vec::new());
    if backend.meaning_files(spec, meaning).is_some() {
        lines.extend(meaning.in_words().map(|words| format!("Kept: {words}")));
    } else {
        lines.extend(meaning.in_words().map(|words| format!("Dropped, since {name} cannot store them: {words}")));
    }
    lines.extend(meaning.lost.iter().map(|lost| format!("Dropped: {lost}")));
    lines.iter().map(|line| text::printable(line)).collect()
}
