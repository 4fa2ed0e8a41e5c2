//! Rows of named columns that another program wrote, as each format hands them to the readers of users' data.

use super::foreign::{Classes, Contents, StoredLayout, Unread};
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

    /// The names of a column's numbers, or for text, its categories under the numbers that their library gives them.
    fn classes(&self, _column: usize) -> Result<Classes> {
        Ok(Classes::new())
    }

    /// A column's values as text, if they identify rows in a way that its field does not show, as times and paths do.
    fn special_key(&self, _column: usize) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// The start and the step of an index of all `rows` that pandas saved without a column.
    fn range_index(&self, _rows: u64) -> Option<(i64, i64)> {
        None
    }

    /// Whether each row has a name of its own, as the files of a tar do.
    fn names_records(&self) -> bool {
        false
    }

    /// Those names, which takes a pass over the rows.
    fn record_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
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
    pub unread: Vec<Unread>,
}

impl From<ForeignTable> for Contents {
    fn from(table: ForeignTable) -> Self {
        Self::Table(Box::new(table))
    }
}
