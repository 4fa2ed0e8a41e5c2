//! Reading as zarrs' tutorial does: one call for each run of rows, or each region.
#![allow(unsafe_code)]

use std::ops::Range;

use unsafe_cell_slice::UnsafeCellSlice;
use zarrs::array::{ArrayBytes, ArrayBytesFixedDisjointView, ArraySubset, CodecOptions};

use super::read::OpenArray;
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{ColumnMut, Selection};

pub(super) struct Subsets {
    pub array: OpenArray,
    pub grid: Grid,
    pub options: CodecOptions,
}

/// Has zarrs put a box straight into `out`. Its plain call returns a new vector, which the harness would have to copy.
pub(super) fn read_into(
    array: &OpenArray,
    ranges: &[Range<u64>],
    out: &mut [u8],
    options: &CodecOptions,
) -> Result<()> {
    let (subset, place) = (ArraySubset::new_with_ranges(ranges), || format!("the box {ranges:?}"));
    let (shape, element) = (subset.shape(), array.data_type().fixed_size().unwrap_or(1));
    let whole = ArraySubset::new_with_shape(shape.to_vec());
    // SAFETY: this is the only view of `out`, which is borrowed mutably.
    let view = unsafe { ArrayBytesFixedDisjointView::new(UnsafeCellSlice::new(out), element, shape, whole) };
    array.retrieve_array_subset_into_opt(&subset, (&mut view.context(place)?).into(), options).context(place)
}

impl Subsets {
    pub(super) fn read(&self, selection: &Selection, out: &mut ColumnMut) -> Result<()> {
        if out.field().dtype().is_some() {
            let mut boxes = self.grid.share_out(selection, out.bytes_mut()).into_iter();
            return boxes.try_for_each(|(ranges, out)| read_into(&self.array, &ranges, out, &self.options));
        }
        self.grid.boxes(selection).into_iter().try_for_each(|ranges| {
            let found = self.array.retrieve_array_subset_opt(&ArraySubset::new_with_ranges(&ranges), &self.options);
            let ArrayBytes::Variable(values) = found.context(|| format!("rows {:?}", ranges[0]))? else {
                return Err(Error::failed("the array does not hold bytes"));
            };
            values.offsets().windows(2).try_for_each(|row| out.push(&values.bytes()[row[0]..row[1]]))
        })
    }
}
