//! One named part of every row.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Dtype;
use crate::base::text;

/// One named part of every row: an array of fixed shape, or bytes of any length.
///
/// It serialises as in a store's `fields.json`: `{"name": "image", "dtype": "u8", "shape": [28, 28]}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dtype: Option<Dtype>,
    #[serde(default)]
    shape: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    extension: Option<String>,
}

impl Field {
    /// The name of the field that holds a row's class or identity.
    pub(crate) const LABEL: &str = "label";
    /// The name of the field that holds a row's picture or array.
    pub(crate) const IMAGE: &str = "image";

    pub(crate) fn array(name: &str, dtype: Dtype, shape: &[u64]) -> Self {
        Self { name: name.to_owned(), dtype: Some(dtype), shape: shape.to_vec(), extension: None }
    }

    pub(crate) fn bytes(name: &str, extension: &str) -> Self {
        Self { name: name.to_owned(), dtype: None, shape: Vec::new(), extension: Some(extension.to_owned()) }
    }

    /// The same field under another name, which must be [safe](Field::safe_name).
    pub(crate) fn named(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    /// The nearest name that every format can hold: up to 64 bytes of letters, digits, `_` and `-`, which start with
    /// neither `-` nor `__`.
    pub(crate) fn safe_name(name: &str) -> String {
        let safe: String = name.chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
        let safe =
            if safe.is_empty() || safe.starts_with('-') || safe.starts_with("__") { format!("x{safe}") } else { safe };
        safe[..safe.floor_char_boundary(64)].to_owned()
    }

    /// The name, such as `image`. It is safe to use as a file name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type, or `None` for a bytes field.
    #[must_use]
    pub fn dtype(&self) -> Option<Dtype> {
        self.dtype
    }

    /// The shape of one row. It is empty for a single number and for a bytes field.
    #[must_use]
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The size of one row in bytes, or `None` for a bytes field.
    #[must_use]
    pub fn row_size(&self) -> Option<usize> {
        self.dtype.map(|dtype| dtype.size() * self.elements() as usize)
    }

    /// What a bytes field holds, as a file extension such as `jpg`.
    pub(crate) fn extension(&self) -> Option<&str> {
        self.extension.as_deref()
    }

    pub(crate) fn is_encoded_image(&self) -> bool {
        matches!(self.extension(), Some("jpg" | "png"))
    }

    pub(crate) fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The shape of `rows` rows.
    pub(crate) fn shape_of(&self, rows: u64) -> Vec<u64> {
        std::iter::once(rows).chain(self.shape.iter().copied()).collect()
    }

    /// The dtype, if each row is one integer.
    pub(crate) fn single_integer(&self) -> Option<Dtype> {
        self.dtype.filter(|dtype| !dtype.is_float() && self.shape.is_empty())
    }
}

/// The field that a shape, a dtype or a region is of where none is named: in options, in ids, in
/// files of requests, and in the public interface.
pub(crate) const DEFAULT_FIELD: usize = 0;

pub(crate) fn default_field(fields: &[Field]) -> &Field {
    &fields[DEFAULT_FIELD]
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            None => write!(f, "{} ({} bytes)", self.name, self.extension().unwrap_or("any")),
            Some(dtype) if self.shape.is_empty() => write!(f, "{} ({dtype})", self.name),
            Some(dtype) => write!(f, "{} ({dtype}, {})", self.name, text::shape(&self.shape)),
        }
    }
}
