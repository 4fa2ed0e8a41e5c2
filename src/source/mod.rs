//! Where rows come from: one module per kind of input.

mod blobs;
mod digits;
mod feed;
mod files;
mod generate;
mod radar;
mod random;

pub(crate) use feed::Feed;
pub(crate) use files::{Collection, Request};
pub(crate) use generate::{Generator, Labels, Recipe};

use crate::data::Table;

/// Rows, and what the samplers need to know about them.
pub(crate) struct Dataset {
    pub table: Table,
    pub conditions: Conditions,
    /// The value that marks a missing element, besides NaN.
    pub missing: Option<f64>,
}

/// Each row's condition for the `pk` workload, such as `nm-01`. Both are empty where there are none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conditions {
    pub names: Vec<String>,
    /// Per row, an index into `names`.
    pub of_row: Vec<u32>,
}
