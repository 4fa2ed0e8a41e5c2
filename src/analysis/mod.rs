//! Statistics and verdicts. They read records and nothing else.

mod comparison;
mod summary;

pub(crate) use comparison::{Comparison, Entry, comparisons};
pub(crate) use summary::{Summary, median, quantile};
