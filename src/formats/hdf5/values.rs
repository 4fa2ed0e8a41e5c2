//! The values of any dataset, for a whole conversion.
//!
//! The library works under one lock. So where a dataset's filters are ours too, chunks pass through it as they are
//! stored, and are packed and unpacked on the caller's thread.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::CString;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use hdf5_metno::dataset::Layout;
use hdf5_metno::{Dataset, Dataspace, Datatype, File, Object};
use hdf5_metno_sys::h5d::{H5Dread, H5Dread_chunk2, H5Dwrite, H5Dwrite_chunk};
use hdf5_metno_sys::h5p::{H5P_DEFAULT, H5Pget_fill_value, H5Pget_filter2, H5Pget_nfilters, H5Pset_filter};
use hdf5_metno_sys::h5s::{H5S_SELECT_SET, H5Sselect_hyperslab};
use hdf5_metno_sys::h5t::H5Tequal;
use hdf5_metno_sys::h5z::H5Z_FLAG_OPTIONAL;
use itertools::Itertools;

use super::calls::Explained;
use super::filters::{self, BLOSC, DEFLATE, LZ4, SHUFFLE, ZSTD};
use super::objects::{Address, call};
use super::portable::Form;
use super::write::sizes;
use crate::base::error::{Context, Error, Result};
use crate::data::tiles::{self, Geometry, ReadArray};
use crate::data::{Codec, Coding, Filter, boxes, compress, filter};
use crate::formats::tree::target::WriteArray;

/// Blosc's numbers for its compressors.
const BLOSC_LZ4: u32 = 1;
const BLOSC_ZSTD: u32 = 5;

/// A filter as a dataset records it.
#[derive(Clone)]
pub(super) struct Step {
    pub id: i32,
    flags: u32,
    values: Vec<u32>,
}

impl Step {
    /// The filters of a list of creation properties.
    pub(super) fn all(properties: &Object) -> Result<Vec<Self>> {
        let step = |index: i32| {
            let mut step = Self { id: 0, flags: 0, values: vec![0; 256] };
            let mut count = step.values.len();
            let values = step.values.as_mut_ptr();
            step.id = call!(H5Pget_filter2(
                properties.id(),
                index as u32,
                &raw mut step.flags,
                &raw mut count,
                values,
                0,
                null_mut(),
                null_mut()
            ))?;
            step.values.truncate(count);
            Ok(step)
        };
        (0..call!(H5Pget_nfilters(properties.id()))?).map(step).collect()
    }

    pub(super) fn of(coding: Coding) -> Vec<Self> {
        let blosc =
            |level: u8, inner| (BLOSC, vec![0, 0, 0, 0, level.into(), 1 + u32::from(coding.shuffles_bits()), inner]);
        let compressor = match coding.codec {
            Codec::None | Codec::Snappy | Codec::Pcodec(_) => None,
            Codec::Zstd(level) => Some((ZSTD, vec![level.into()])),
            Codec::Lz4 => Some((LZ4, vec![0])),
            Codec::Gzip(level) => Some((DEFLATE, vec![level.into()])),
            Codec::BloscZstd(level) => Some(blosc(level, BLOSC_ZSTD)),
            Codec::BloscLz4(level) => Some(blosc(level, BLOSC_LZ4)),
        };
        let steps = coding.shuffles().then(|| (SHUFFLE, Vec::new())).into_iter().chain(compressor);
        steps.map(|(id, values)| Self { id, flags: H5Z_FLAG_OPTIONAL, values }).collect()
    }

    /// The library makes a dataset with a filter that it lacks only if that is optional.
    pub(super) fn add_to(&self, properties: &Object) -> Result<()> {
        let is_available = hdf5_metno::filters::Filter::get_info(self.id).is_available;
        let flags = self.flags | if is_available { 0 } else { H5Z_FLAG_OPTIONAL };
        call!(H5Pset_filter(properties.id(), self.id, flags, self.values.len(), self.values.as_ptr())).map(drop)
    }

    /// The coding that these filters make for elements of this size, if we can do all of it ourselves.
    pub(super) fn coding(steps: &[Self], element: usize) -> Option<Coding> {
        let (mut filter, rest) = match steps {
            [first, rest @ ..] if first.id == SHUFFLE => (Filter::Shuffle, rest),
            all => (Filter::None, all),
        };
        let level = |value: &u32| u8::try_from(*value).ok();
        let codec = match rest.iter().map(|step| (step.id, &step.values[..])).collect_vec()[..] {
            [] => Codec::None,
            [(DEFLATE, [value])] => Codec::Gzip(level(value)?),
            [(ZSTD, values)] => Codec::Zstd(values.first().map_or(Some(3), level)?),
            [(LZ4, _)] => Codec::Lz4,
            [(BLOSC, [_, _, _, _, value, shuffle @ 1..=2, inner @ (BLOSC_LZ4 | BLOSC_ZSTD)])]
                if filter == Filter::None =>
            {
                filter = if *shuffle == 2 { Filter::BitShuffle } else { Filter::None };
                if *inner == BLOSC_LZ4 { Codec::BloscLz4(level(value)?) } else { Codec::BloscZstd(level(value)?) }
            }
            _ => return None,
        };
        (filter == Filter::None || [1, 2, 4, 8].contains(&element)).then_some(Coding { codec, filter, element })
    }
}

fn extents(sizes: &[usize]) -> Vec<u64> {
    sizes.iter().map(|&extent| extent as u64).collect()
}

/// The path of each object of a file, which only values that hold references need.
pub(super) type Paths = Arc<HashMap<Address, CString>>;

pub(super) struct Values {
    dataset: Dataset,
    file: File,
    paths: Paths,
    /// The type in which values are read and written.
    kind: Datatype,
    form: Form,
    geometry: Geometry,
    /// `None` if values go through the library's filters.
    coding: Option<Coding>,
}

impl Values {
    pub(super) fn new(dataset: Dataset, kind: Datatype, paths: Paths) -> Result<Self> {
        let form = Form::of(&kind)?;
        let is_null = dataset.space().explained()?.is_null();
        let shape = if is_null { vec![0] } else { extents(&dataset.shape()) };
        let mut geometry = Geometry::new(shape, dataset.chunk().as_deref().map(extents), form.plain_size());
        let properties = dataset.dcpl().explained()?;
        if geometry.size.is_some() {
            // A dataset may have no fill value, and the library then leaves the zeros.
            let _ = call!(H5Pget_fill_value(properties.id(), kind.id(), geometry.fill.as_mut_ptr().cast()));
        }
        let stored = dataset.dtype().explained()?;
        let is_as_stored = dataset.layout() == Layout::Chunked && call!(H5Tequal(stored.id(), kind.id()))? > 0;
        let steps = Step::all(&properties)?;
        let coding = geometry.size.filter(|_| is_as_stored).and_then(|size| Step::coding(&steps, size));
        Ok(Self { file: dataset.file().explained()?, dataset, paths, kind, form, geometry, coding })
    }

    /// Whether it is written in whole chunks, even where they reach past its edge.
    pub(super) fn takes_whole_chunks(steps: &[Step], size: Option<usize>) -> bool {
        size.and_then(|size| Step::coding(steps, size)).is_some()
    }

    /// A box as the space of a buffer, and as a selection in the dataset.
    fn spaces(&self, ranges: &[Range<u64>]) -> Result<[Dataspace; 2]> {
        let in_file = self.dataset.space().explained()?;
        let sides = boxes::sides(ranges);
        if !ranges.is_empty() {
            call!(H5Sselect_hyperslab(
                in_file.id(),
                H5S_SELECT_SET,
                origin(ranges).as_ptr(),
                null(),
                sides.as_ptr(),
                null()
            ))?;
        }
        Ok([Dataspace::try_new(sizes(&sides)).explained()?, in_file])
    }

    fn read_through_library(&self, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let [in_memory, in_file] = self.spaces(ranges)?;
        let read = |buffer| {
            call!(H5Dread(self.dataset.id(), self.kind.id(), in_memory.id(), in_file.id(), H5P_DEFAULT, buffer))
        };
        let values = self.form.read(&self.kind, boxes::elements(ranges) as usize, (&self.file, &self.paths), read);
        values.map_err(|error| filters::missing(&self.dataset).unwrap_or(error))
    }
}

fn origin(ranges: &[Range<u64>]) -> Vec<u64> {
    ranges.iter().map(|range| range.start).collect()
}

/// A chunk as it is stored, with the mask of the filters that it skipped. `None` if the library has none to give.
fn read_chunk(dataset: &Dataset, origin: &[u64]) -> Result<Option<(u32, Vec<u8>)>> {
    let mut size = 0;
    let mut skipped = 0;
    let mut read = |buffer, size: &mut usize| {
        call!(H5Dread_chunk2(dataset.id(), H5P_DEFAULT, origin.as_ptr(), &raw mut skipped, buffer, size))
    };
    // Without a buffer, it gives the size.
    if read(null_mut(), &mut size).is_err() || size == 0 {
        return Ok(None);
    }
    if size > 1 << 26 && size as u64 > dataset.file().explained()?.size() {
        return Err(Error::failed(format!("the chunk at {origin:?} claims to be larger than its file")));
    }
    let mut stored = vec![0_u8; size];
    read(stored.as_mut_ptr().cast(), &mut size)?;
    Ok(Some((skipped, stored)))
}

fn write_chunk(dataset: &Dataset, origin: &[u64], skipped: u32, stored: &[u8]) -> Result<()> {
    call!(H5Dwrite_chunk(dataset.id(), H5P_DEFAULT, skipped, origin.as_ptr(), stored.len(), stored.as_ptr().cast()))
        .map(drop)
}

impl ReadArray for Values {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Option<Vec<u8>>> {
        let around = |(range, side): (&Range<u64>, &u64)| range.start / side * side..(range.start / side + 1) * side;
        let chunk = ranges.iter().zip(&self.geometry.tile).map(around).collect_vec();
        let stored = self.coding.map(|_| read_chunk(&self.dataset, &origin(&chunk))).transpose()?.flatten();
        let (Some(coding), Some((0, stored))) = (self.coding, stored) else {
            let values = self.read_through_library(ranges)?;
            return Ok(Some(values).filter(|values| !self.geometry.is_all_fill(values)));
        };
        let size = boxes::elements(&chunk) as usize * coding.element;
        let decode = |out: &mut [u8]| {
            match coding.codec {
                Codec::Gzip(_) => compress::inflate(&stored, out),
                codec => filters::decode(codec, &stored, out),
            }
            .context(|| format!("the chunk at {:?}", origin(&chunk)))
        };
        let mut values = vec![0; size];
        if coding.shuffles() {
            crate::formats::common::chunks::with_buffer(size, |planes| {
                decode(planes).map(|()| filter::unshuffle(coding.element, planes, &mut values))
            })?;
        } else {
            decode(&mut values)?;
        }
        tiles::part_of(&self.geometry, &chunk, values, ranges)
    }
}

impl WriteArray for Values {
    fn write(&self, ranges: &[Range<u64>], values: Vec<u8>) -> Result<()> {
        let Some(coding) = self.coding else {
            let [in_memory, in_file] = self.spaces(ranges)?;
            let write = |buffer| {
                call!(H5Dwrite(self.dataset.id(), self.kind.id(), in_memory.id(), in_file.id(), H5P_DEFAULT, buffer))
            };
            return self.form.write(&values, boxes::elements(ranges) as usize, &self.file, write);
        };
        let values = if coding.shuffles() { filter::shuffle(coding.element, &values) } else { values };
        let stored = match coding.codec {
            Codec::None => values,
            Codec::Gzip(level) => compress::deflate(level, &values, false)?,
            _ if coding.shuffles() => filters::encode(Coding { filter: Filter::None, ..coding }, &values)?,
            _ => filters::encode(coding, &values)?,
        };
        write_chunk(&self.dataset, &origin(ranges), 0, &stored)
    }
}

/// A dataset as an array whose values are its chunks as they are stored, so that they move without being unpacked.
pub(super) struct StoredChunks {
    dataset: Dataset,
    chunk: Vec<u64>,
    geometry: Geometry,
}

impl StoredChunks {
    pub(super) fn new(dataset: Dataset) -> Self {
        let chunk = extents(&dataset.chunk().unwrap_or_default());
        let counts =
            extents(&dataset.shape()).iter().zip(&chunk).map(|(extent, side)| extent.div_ceil(*side)).collect();
        Self { geometry: Geometry::new(counts, Some(vec![1; chunk.len()]), None), dataset, chunk }
    }

    fn origin(&self, ranges: &[Range<u64>]) -> Vec<u64> {
        ranges.iter().zip(&self.chunk).map(|(range, side)| range.start * side).collect()
    }
}

impl ReadArray for StoredChunks {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Option<Vec<u8>>> {
        let as_value = |(skipped, stored): (u32, Vec<u8>)| {
            [&(stored.len() as u64 + 4).to_le_bytes()[..], &skipped.to_le_bytes(), &stored].concat()
        };
        Ok(read_chunk(&self.dataset, &self.origin(ranges))?.map(as_value))
    }
}

impl WriteArray for StoredChunks {
    fn write(&self, ranges: &[Range<u64>], values: Vec<u8>) -> Result<()> {
        let (skipped, stored) = values[8..].split_first_chunk().ok_or_else(|| Error::failed("a chunk is cut off"))?;
        write_chunk(&self.dataset, &self.origin(ranges), u32::from_le_bytes(*skipped), stored)
    }
}
