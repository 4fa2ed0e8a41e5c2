//! Random elements, which no codec can shrink.

use crate::base::seed::SeededRng;
use crate::data::Dtype;

pub(super) fn fill(stream: &mut SeededRng, dtype: Dtype, row: &mut [u8]) {
    stream.fill(row);
    if dtype.is_float() {
        // Without the exponent's top bit, every float is finite and so equal to itself.
        for element in row.chunks_exact_mut(dtype.size()) {
            element[dtype.size() - 1] &= !0x40;
        }
    }
}
