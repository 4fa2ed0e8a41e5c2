//! Boxes of an array that lies plainly in a file, in C or in Fortran order.

use std::fs::File;
use std::ops::Range;

use memmap2::Mmap;
use ndarray::{ArrayViewD, ArrayViewMutD, Axis, ShapeBuilder, Slice};

use super::header::Header;
use crate::base::error::{Error, Result};
use crate::data::boxes::{self, Boxed};
use crate::formats::common::bands::Boxes;
use crate::sys::os;

/// So many planes of a Fortran array are turned at a time, which keeps the lines that they touch in the cache.
const PLANES: usize = 64;

pub(super) fn to_little_endian(header: &Header, bytes: &mut [u8]) {
    if header.big_endian && header.dtype.size() > 1 {
        bytes.chunks_exact_mut(header.dtype.size()).for_each(<[u8]>::reverse);
    }
}

/// The box `ranges` of a Fortran array of `shape`, in C order.
fn turn<const N: usize>(array: &[u8], shape: &[u64], ranges: &[Range<u64>]) -> Result<Vec<u8>> {
    let sizes = |shape: &[u64]| shape.iter().map(|&extent| extent as usize).collect::<Vec<_>>();
    let array = ArrayViewD::from_shape(sizes(shape).f(), array.as_chunks::<N>().0).map_err(Error::failed)?;
    let part = array.slice_each_axis(|axis| {
        let range = &ranges[axis.axis.index()];
        Slice::from(range.start as usize..range.end as usize)
    });
    let (mut bytes, last) = (vec![0; part.len() * N], Axis(shape.len() - 1));
    let mut out = ArrayViewMutD::from_shape(part.shape(), bytes.as_chunks_mut::<N>().0).map_err(Error::failed)?;
    for (mut out, part) in out.axis_chunks_iter_mut(last, PLANES).zip(part.axis_chunks_iter(last, PLANES)) {
        out.assign(&part);
    }
    Ok(bytes)
}

pub(super) struct Strided {
    file: File,
    header: Header,
    map: Option<Mmap>,
}

impl Strided {
    pub(super) fn new(file: File, header: Header) -> Self {
        Self { file, header, map: None }
    }

    pub(super) fn copy(&mut self, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let map = match &mut self.map {
            Some(map) => map,
            none => none.insert(os::map(&self.file)?),
        };
        let Header { dtype, shape, fortran_order, size: start, .. } = &self.header;
        let element = dtype.size();
        let array = map.get(*start..start + boxes::elements(&boxes::whole(shape)) as usize * element);
        let array = array.ok_or_else(|| Error::invalid("it changed while it was being read"))?;
        let mut bytes = Vec::new();
        match (fortran_order, element) {
            (false, _) => Boxed { shape, ranges, element }.cut(array, &mut bytes),
            (true, 1) => bytes = turn::<1>(array, shape, ranges)?,
            (true, 2) => bytes = turn::<2>(array, shape, ranges)?,
            (true, 4) => bytes = turn::<4>(array, shape, ranges)?,
            (true, _) => bytes = turn::<8>(array, shape, ranges)?,
        }
        to_little_endian(&self.header, &mut bytes);
        Ok(bytes)
    }
}

impl Boxes for Strided {
    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let bytes = self.copy(ranges)?;
        // The pages of a map count as the program's memory. After a large read, mapping them again costs little.
        self.map.take_if(|_| bytes.len() > 4 << 20);
        Ok(bytes)
    }

    fn release(&mut self) {
        self.map = None;
    }
}
