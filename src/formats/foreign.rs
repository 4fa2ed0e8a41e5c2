//! Arrays in files that other programs wrote, as each format hands them to the readers of users' data.

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::{Dtype, RowSource};

/// The largest row, and so the most that a header can make us allocate.
pub(crate) const LARGEST_ROW: u64 = 1 << 30;

/// One array, whose first axis is its rows.
pub(crate) struct ForeignArray {
    /// What it was taken for, such as `an IDX file`.
    pub kind: &'static str,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    pub source: Box<dyn RowSource>,
}

impl ForeignArray {
    pub(crate) fn new(
        kind: &'static str,
        dtype: Dtype,
        shape: &[u64],
        source: impl RowSource + 'static,
    ) -> Result<Self> {
        row_size(dtype, shape)?;
        Ok(Self { kind, dtype, shape: shape.to_vec(), source: Box::new(source) })
    }
}

/// Opens the array with a given name.
type OpenMember = Box<dyn Fn(&str) -> Result<ForeignArray>>;

/// What a file or a folder holds.
pub(crate) enum Contents {
    Array(ForeignArray),
    /// Any number of arrays, each with its name and shape.
    Members(Vec<(String, Vec<u64>)>, OpenMember),
}

/// The size of one row of an array, if the array is within the limits.
pub(super) fn row_size(dtype: Dtype, shape: &[u64]) -> Result<u64> {
    let size = shape.iter().skip(1).fold(dtype.size() as u64, |size, &extent| size.saturating_mul(extent));
    match shape {
        [] => Err(Error::invalid("it holds one number, and no rows")),
        _ if shape.contains(&0) => Err(Error::invalid(format!("it is empty: its shape is {}", text::shape(shape)))),
        [rows, ..] if size > LARGEST_ROW || *rows > u32::MAX.into() || shape.len() > 17 => {
            Err(Error::invalid(format!(
                "its shape {} is over the limits of 4 billion rows, 1 GiB per row and 16 dimensions in a row",
                text::shape(shape)
            )))
        }
        _ => Ok(size),
    }
}
