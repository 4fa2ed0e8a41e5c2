//! What several backends need.

pub(super) mod chunks;

pub(super) mod flat;
pub(super) mod records;
mod selecting;
mod settings;

use rayon::prelude::*;
pub(super) use selecting::{Select, Selecting};
pub(super) use settings::{Setting, Settings};

use crate::error::Result;

/// The version of a format that arraybench implements itself.
pub(super) const OWN_VERSION: &str = concat!("arraybench ", env!("CARGO_PKG_VERSION"));

/// Does `work` on every item, on all threads if `parallel`.
pub(super) fn each<T: Send>(items: Vec<T>, parallel: bool, work: impl Fn(T) -> Result<()> + Send + Sync) -> Result<()> {
    if parallel && items.len() > 1 {
        items.into_par_iter().try_for_each(work)
    } else {
        items.into_iter().try_for_each(work)
    }
}

/// Python that turns `value`, a row's bytes, into its array.
pub(super) fn python_array(field: &crate::Field, value: &str) -> String {
    match field.dtype() {
        Some(dtype) if !field.shape().is_empty() => format!(
            "numpy.frombuffer({value}, \"{}\").reshape({})",
            dtype.numpy_name(),
            crate::text::join(field.shape(), ", ")
        ),
        _ => value.to_owned(),
    }
}
