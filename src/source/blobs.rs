//! Rows shaped like encoded images: bytes of varying length that do not compress, and a JSON text.

use crate::base::seed::SeededRng;
use crate::data::Rows;

/// Appends one row: random bytes, about `mean` of them on average, to field 0, and a JSON text to field 1.
pub(super) fn push(stream: &mut SeededRng, row: u64, mean: usize, rows: &mut Rows) {
    let length = mean.div_ceil(2) + stream.index(mean + 1);
    stream.fill(rows.grow(0, length));
    rows.push(1, format!(r#"{{"id": {row}, "bytes": {length}}}"#).as_bytes());
}
