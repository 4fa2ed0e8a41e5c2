//! Arrays in files that other programs wrote, as each format hands them to the readers of users' data.

use std::path::PathBuf;

use super::container::Container;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::{Codec, Dtype, Filter, Meaning, RowSource};

/// The largest row, and so the most that a header can make us allocate.
pub(crate) const LARGEST_ROW: u64 = 1 << 30;

/// What reading one array may use.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Room {
    /// The bytes of decoded rows that it may hold.
    pub memory: u64,
    /// Where temporary files may go.
    pub scratch: PathBuf,
    /// Whether all rows will be read in order, so that it pays to rearrange them in a temporary file.
    pub spills: bool,
}

/// How an array is stored, where its format is one that we write too.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredLayout {
    pub format: &'static str,
    /// Full shapes. There is no chunk in a format that has none.
    pub chunk: Option<Vec<u64>>,
    pub shard: Option<Vec<u64>>,
    pub is_contiguous: bool,
    pub codec: Codec,
    pub filter: Filter,
    /// What a store of ours in this layout lacks, such as `the checksums`.
    pub differences: Vec<String>,
    /// Why we can write no store like it.
    pub obstacle: Option<String>,
}

impl StoredLayout {
    pub(super) fn plain(format: &'static str) -> Self {
        let (codec, filter, differences) = (Codec::None, Filter::None, Vec::new());
        Self { format, chunk: None, shard: None, is_contiguous: false, codec, filter, differences, obstacle: None }
    }

    /// Takes in the next filter that the chunks go through.
    pub(super) fn add_filter(&mut self, filter: Filter) {
        match self.filter.then(filter).filter(|_| self.codec == Codec::None) {
            Some(filter) => self.filter = filter,
            None => self.differences.push(format!("the {filter} filter in that place")),
        }
    }

    /// Takes in the next codec that the chunks go through, which is `None` if we do not have it.
    pub(super) fn add_codec(&mut self, name: &str, codec: Option<Codec>) {
        match codec.filter(|_| self.codec == Codec::None) {
            Some(codec) => self.codec = codec,
            None => self.obstacle = Some(format!("it is coded with {name}, which arraybench does not write")),
        }
    }
}

/// One array, whose first axis is its rows.
pub(crate) struct ForeignArray {
    /// What it was taken for, such as `an IDX file`.
    pub kind: &'static str,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    pub source: Box<dyn RowSource>,
    pub layout: Option<StoredLayout>,
    /// With the array as the field `image`.
    pub meaning: Meaning,
    /// What was left out or assumed.
    pub notes: Vec<String>,
}

impl ForeignArray {
    pub(crate) fn new(
        kind: &'static str,
        dtype: Dtype,
        shape: &[u64],
        source: impl RowSource + 'static,
    ) -> Result<Self> {
        row_size(dtype, shape)?;
        let (meaning, notes) = Default::default();
        Ok(Self { kind, dtype, shape: shape.to_vec(), source: Box::new(source), layout: None, meaning, notes })
    }
}

/// What a file or a folder holds.
pub(crate) enum Contents {
    Array(Box<ForeignArray>),
    Members(Box<dyn Container>),
}

impl From<ForeignArray> for Contents {
    fn from(array: ForeignArray) -> Self {
        Self::Array(Box::new(array))
    }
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
