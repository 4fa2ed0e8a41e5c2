//! What several backends need.

pub(super) mod bands;
mod checked;
pub(super) mod chunks;
pub(super) mod flat;
mod medium;
pub(super) mod records;
mod settings;

pub(super) use checked::{CheckedReader, ReadSelection};
pub(super) use medium::{Medium, in_order, with_range};
pub(super) use settings::{Setting, Settings};

/// The version of a format that arraybench implements itself.
pub(super) const OWN_VERSION: &str = concat!("arraybench ", env!("CARGO_PKG_VERSION"));

/// Python that turns `value`, a row's bytes, into its array.
pub(super) fn python_array(field: &crate::data::Field, value: &str) -> String {
    match field.dtype() {
        Some(dtype) if !field.shape().is_empty() => format!(
            "numpy.frombuffer({value}, \"{}\").reshape({})",
            dtype.numpy_name(),
            itertools::join(field.shape(), ", ")
        ),
        _ => value.to_owned(),
    }
}
