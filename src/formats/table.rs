//! Rows of named columns that another program wrote, as each format hands them to the readers of users' data.

use super::foreign::{Contents, StoredLayout};
use crate::base::error::Result;
use crate::data::{Field, RowSource};

/// A column's number, and the field that it holds.
pub(crate) type Chosen = (usize, Field);

pub(crate) trait Columns {
    /// What a column holds, which may take a pass over it. It fails if no field can hold that.
    fn field(&self, column: usize) -> Result<Field>;

    /// What the user should know about a column that is read.
    fn note(&self, _column: usize) -> Option<String> {
        None
    }

    /// The rows of some columns, whose numbers rise.
    fn source(&self, chosen: Vec<Chosen>) -> Box<dyn RowSource>;
}

pub(crate) struct ForeignTable {
    /// What it was taken for, such as `a Parquet file`.
    pub kind: String,
    pub rows: u64,
    /// Each column's name in the files.
    pub names: Vec<String>,
    pub columns: Box<dyn Columns>,
    pub layout: Option<StoredLayout>,
    /// What was left out or assumed.
    pub notes: Vec<String>,
}

impl From<ForeignTable> for Contents {
    fn from(table: ForeignTable) -> Self {
        Self::Table(Box::new(table))
    }
}
