//! What a dataset is made of: dtypes, fields, batches of rows, and the grids that cut them up.

mod access;
mod batch;
mod codec;
pub(crate) mod compress;
mod dtype;
mod field;
mod fingerprint;
pub(crate) mod grid;
mod rows;
mod selection;
mod table;

pub(crate) use access::{Access, USUAL_CACHE};
pub use batch::{Batch, BatchMut, Column, ColumnMut};
pub use codec::Codec;
pub use dtype::{Dtype, Element};
pub use field::Field;
pub(crate) use field::{DEFAULT_FIELD, default_field};
pub(crate) use fingerprint::Fingerprint;
pub(crate) use rows::{Reach, RowSource, Rows};
pub use selection::Region;
pub(crate) use selection::{Requests, Selection, aligned, steps};
pub(crate) use table::{SharedTable, Table, TableBuilder};
