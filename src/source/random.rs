//! Random elements, which no codec can shrink.

use crate::data::Dtype;
use crate::seed::Stream;

pub(super) fn fill(stream: &mut Stream, dtype: Dtype, row: &mut [u8]) {
    stream.fill(row);
    if dtype.is_float() {
        // Without the exponent's top bit, every float is finite and so equal to itself.
        for element in row.chunks_exact_mut(dtype.size()) {
            element[dtype.size() - 1] &= !0x40;
        }
    }
}
