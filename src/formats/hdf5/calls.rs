//! Safe forms of the HDF5 calls that hdf5-metno does not offer on plain bytes.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};

use hdf5_metno::dataset::Layout;
use hdf5_metno::filters::Filter;
use hdf5_metno::types::{CompoundField, CompoundType, EnumMember, EnumType, FloatSize, IntSize, TypeDescriptor};
use hdf5_metno::{Attribute, Dataset, Dataspace, Datatype, Location, h5check};
use hdf5_metno_sys::h5a::{H5Aread, H5Awrite};
use hdf5_metno_sys::h5d::{H5Dread, H5Dwrite, H5Dwrite_chunk};
use hdf5_metno_sys::h5i::hid_t;
use hdf5_metno_sys::h5p::{
    H5P_DEFAULT, H5Pget_filter2, H5Pget_nfilters, H5Pget_virtual_count, H5Pget_virtual_dsetname,
    H5Pget_virtual_filename,
};
use hdf5_metno_sys::h5s::{
    H5S_ALL, H5S_SELECT_OR, H5S_SELECT_SET, H5Sselect_elements, H5Sselect_hyperslab, H5Sset_extent_simple,
};
use hdf5_metno_sys::h5t::{H5T_str_t, H5Tset_strpad};

use crate::base::error::{Error, Result};
use crate::data::{Dtype, ValueType};

/// The library's message, with the operating system's where there is one beneath it.
pub(crate) fn explain(error: &hdf5_metno::Error) -> Error {
    let stack = error.stack();
    // Beneath this frame, the library says where it looked for plugins, which is a folder of the machine that built it.
    if let Some(frame) =
        stack.iter().flat_map(|stack| stack.iter()).find(|frame| frame.desc().starts_with("required filter"))
    {
        return Error::failed(format!("{}; {}", frame.desc(), super::filters::WAY_OUT));
    }
    let mut frames = stack.iter().flat_map(|stack| stack.iter());
    let cause = frames.find_map(|frame| frame.desc().split("error message = '").nth(1)?.split('\'').next());
    match (cause, stack.as_ref().and_then(|stack| stack.top())) {
        (Some(cause), Some(top)) => Error::failed(format!("{}: {cause}", top.description())),
        _ => Error::failed(error),
    }
}

/// Adds [`explain`] to the library's results.
pub(crate) trait Explained<T> {
    fn explained(self) -> Result<T>;
}

impl<T> Explained<T> for hdf5_metno::Result<T> {
    fn explained(self) -> Result<T> {
        self.map_err(|error| explain(&error))
    }
}

pub(crate) fn descriptor(dtype: Option<Dtype>) -> TypeDescriptor {
    use TypeDescriptor::{Float, Integer, Unsigned, VarLenArray};
    match dtype {
        None => VarLenArray(Box::new(Unsigned(IntSize::U1))),
        Some(Dtype::U8) => Unsigned(IntSize::U1),
        Some(Dtype::U16) => Unsigned(IntSize::U2),
        Some(Dtype::U32) => Unsigned(IntSize::U4),
        Some(Dtype::U64) => Unsigned(IntSize::U8),
        Some(Dtype::I8) => Integer(IntSize::U1),
        Some(Dtype::I16) => Integer(IntSize::U2),
        Some(Dtype::I32) => Integer(IntSize::U4),
        Some(Dtype::I64) => Integer(IntSize::U8),
        Some(Dtype::F16) => Float(FloatSize::U2),
        Some(Dtype::F32) => Float(FloatSize::U4),
        Some(Dtype::F64) => Float(FloatSize::U8),
    }
}

/// The type in which h5py stores such values. It has no times, which are their counts.
pub(super) fn descriptor_of(values: &ValueType) -> TypeDescriptor {
    match values {
        ValueType::Bool => TypeDescriptor::Boolean,
        ValueType::Text => TypeDescriptor::VarLenUnicode,
        ValueType::Chars(length) => TypeDescriptor::FixedAscii(*length),
        ValueType::Complex(part) => {
            let member =
                |index: usize, name| CompoundField::new(name, descriptor(Some(*part)), index * part.size(), index);
            TypeDescriptor::Compound(CompoundType {
                fields: vec![member(0, "r"), member(1, "i")],
                size: 2 * part.size(),
            })
        }
        ValueType::Enum(dtype, names) if let Some(size) = IntSize::from_int(dtype.size()) => {
            let members =
                names.iter().map(|(&value, name)| EnumMember { name: name.clone(), value: value as u64 }).collect();
            TypeDescriptor::Enum(EnumType { size, signed: dtype.is_signed(), members })
        }
        other => descriptor(other.numbers().map(|(dtype, _)| dtype)),
    }
}

pub(super) fn dtype_of(found: &TypeDescriptor) -> Result<Dtype> {
    let refuse = |what: &str, hint: &str| Error::invalid(format!("it holds {what}, and not integers or floats{hint}"));
    match found {
        TypeDescriptor::Boolean => Ok(Dtype::U8),
        TypeDescriptor::Enum(members) => dtype_of(&members.base_type()),
        TypeDescriptor::VarLenArray(_) | TypeDescriptor::VarLenAscii | TypeDescriptor::VarLenUnicode => {
            Err(refuse(&found.to_string(), "; a field has one string, or one flat array that varies, in each row"))
        }
        TypeDescriptor::Compound(compound) => {
            let members = itertools::join(compound.fields.iter().take(8).map(|field| &field.name), ", ");
            Err(refuse(&format!("a compound type of {members}"), "; name one as FILE:NAME/MEMBER"))
        }
        _ => {
            let dtype = Dtype::ALL.iter().copied().find(|&dtype| descriptor(Some(dtype)) == *found);
            dtype.ok_or_else(|| refuse(&found.to_string(), ""))
        }
    }
}

pub(super) fn datatype(dtype: Dtype) -> Result<Datatype> {
    Datatype::from_descriptor(&descriptor(Some(dtype))).explained()
}

/// Makes a call under the library's lock, and checks its status.
fn locked(call: impl FnOnce() -> i32) -> Result<()> {
    hdf5_metno::sync::sync(|| h5check(call()).map(drop).explained())
}

fn expect_size(bytes: &[u8], size: usize) -> Result<()> {
    if bytes.len() == size { Ok(()) } else { Err(Error::failed(format!("{} bytes do not fill {size}", bytes.len()))) }
}

/// All elements of an attribute as `kind`, which has a fixed size.
pub(super) fn read_attribute(attribute: &Attribute, kind: &Datatype) -> Result<Vec<u8>> {
    let mut bytes = vec![0_u8; attribute.size() * kind.size()];
    if !bytes.is_empty() {
        // SAFETY: the lock is held, and the buffer has room for every element.
        locked(|| unsafe { H5Aread(attribute.id(), kind.id(), bytes.as_mut_ptr().cast()) })?;
    }
    Ok(bytes)
}

pub(super) fn write_attribute(attribute: &Attribute, kind: &Datatype, bytes: &[u8]) -> Result<()> {
    expect_size(bytes, attribute.size() * kind.size())?;
    // SAFETY: the lock is held, and the buffer has every element.
    locked(|| unsafe { H5Awrite(attribute.id(), kind.id(), bytes.as_ptr().cast()) })
}

/// Adds an attribute that is a string of C, with its zero byte if `text` has one. The crate pads its strings instead.
pub(super) fn write_c_string(holder: &Location, name: &str, text: &str) -> Result<()> {
    let kind = Datatype::from_descriptor(&TypeDescriptor::FixedAscii(text.len())).explained()?;
    // SAFETY: the lock is held, and the type is a string of our own.
    locked(|| unsafe { H5Tset_strpad(kind.id(), H5T_str_t::H5T_STR_NULLTERM) })?;
    let attribute = holder.new_attr_builder().empty_as(&kind).create(name).explained()?;
    write_attribute(&attribute, &kind, text.as_bytes())
}

/// All elements of a dataset, which may have no axes.
pub(super) fn read_whole(dataset: &Dataset, dtype: Dtype) -> Result<Vec<u8>> {
    let (kind, mut bytes) = (datatype(dtype)?, vec![0_u8; dataset.size() * dtype.size()]);
    // SAFETY: the lock is held, and the buffer has room for every element.
    locked(|| unsafe { H5Dread(dataset.id(), kind.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.as_mut_ptr().cast()) })?;
    Ok(bytes)
}

pub(super) fn write_whole(dataset: &Dataset, dtype: Dtype, bytes: &[u8]) -> Result<()> {
    let kind = datatype(dtype)?;
    expect_size(bytes, dataset.size() * dtype.size())?;
    // SAFETY: the lock is held, and the buffer has every element.
    locked(|| unsafe { H5Dwrite(dataset.id(), kind.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.as_ptr().cast()) })
}

/// The file and the dataset that each part of a virtual dataset comes from. The crate's own list
/// also asks for each source's shape, which the library does not know until it has opened the source.
pub(crate) fn virtual_sources(dataset: &Dataset) -> Result<Vec<[String; 2]>> {
    let (properties, mut count) = (dataset.dcpl().explained()?, 0);
    if properties.layout() != Layout::Virtual {
        return Ok(Vec::new());
    }
    let source = |index| {
        [H5Pget_virtual_filename, H5Pget_virtual_dsetname].map(|get| {
            let mut name = [0_u8; 4096];
            // SAFETY: the lock is held, and the library writes no more than the length that it is given.
            unsafe { get(properties.id(), index, name.as_mut_ptr().cast(), name.len() - 1) };
            CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
        })
    };
    hdf5_metno::sync::sync(|| {
        // SAFETY: the lock is held, and `count` outlives the call.
        h5check(unsafe { H5Pget_virtual_count(properties.id(), &raw mut count) }).explained()?;
        Ok((0..count).map(source).collect())
    })
}

/// The number and the name of each of a dataset's filters that the library does not have.
pub(super) fn missing_filters(dataset: &Dataset) -> Result<Vec<(i32, String)>> {
    let properties = dataset.dcpl().explained()?;
    let missing = |index: i32| {
        let mut name = [0_u8; 256];
        // SAFETY: the lock is held, the null pointers are optional, and the library keeps to the length that it is given.
        let id = unsafe {
            let (text, size) = (name.as_mut_ptr().cast(), name.len() - 1);
            H5Pget_filter2(properties.id(), index as u32, null_mut(), null_mut(), null_mut(), size, text, null_mut())
        };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        (id >= 0 && !Filter::get_info(id).is_available).then_some((id, name))
    };
    // SAFETY: the lock is held.
    Ok(hdf5_metno::sync::sync(|| (0..unsafe { H5Pget_nfilters(properties.id()) }).filter_map(missing).collect()))
}

/// The library's own threads, for as long as this lives. They decode the chunks of one read side by side.
pub(super) struct InternalThreads(());

impl InternalThreads {
    pub(super) fn start(count: usize) -> Result<Self> {
        Self::set(count).map(Self)
    }

    fn set(count: usize) -> Result<()> {
        unsafe extern "C" {
            fn H5TSset_internal_threads(count: std::ffi::c_uint) -> i32;
        }
        // SAFETY: the lock is held, so no read is using the threads.
        locked(|| unsafe { H5TSset_internal_threads(count as u32) })
    }
}

impl Drop for InternalThreads {
    fn drop(&mut self) {
        // Threads that stay change no result.
        let _ = Self::set(0);
    }
}

/// The most dimensions that the library allows.
pub(super) const MOST_DIMENSIONS: usize = 32;

/// A dataset of numbers, read and written as bytes.
pub(crate) struct NumericDataset {
    dataset: Dataset,
    rank: usize,
    /// Both dataspaces are kept and changed, only under the library's lock. New ones would cost more than a small read.
    in_file: Dataspace,
    in_memory: Dataspace,
    memory_type: Datatype,
    element: usize,
}

impl NumericDataset {
    /// One of ours, whose type is that of memory.
    pub(crate) fn new(dataset: Dataset) -> Result<Self> {
        let kind = dataset.dtype().explained()?;
        Self::of_type(dataset, kind)
    }

    /// Each element is read as `memory_type`, which has a fixed size.
    pub(super) fn of_type(dataset: Dataset, memory_type: Datatype) -> Result<Self> {
        let (in_file, in_memory) = (dataset.space().explained()?, Dataspace::try_new(1).explained()?);
        Ok(Self { rank: in_file.ndim(), dataset, in_file, in_memory, element: memory_type.size(), memory_type })
    }

    /// Under the lock, calls `select(file space)`, and then `transfer(memory space, file space)` for a
    /// buffer of `shape`, having checked that it is `size` bytes.
    fn select_and_transfer(
        &self,
        shape: &[u64],
        size: usize,
        select: impl FnOnce(hid_t) -> i32,
        transfer: impl FnOnce(hid_t, hid_t) -> i32,
    ) -> Result<()> {
        if shape.len() != self.rank || shape.iter().product::<u64>() as usize * self.element != size {
            return Err(Error::failed(format!("{size} bytes are not a selection of the shape {shape:?}")));
        }
        let (memory, file) = (self.in_memory.id(), self.in_file.id());
        let done = hdf5_metno::sync::sync(|| {
            // SAFETY: the lock is held, and `shape` has an extent for each dimension.
            h5check(unsafe { H5Sset_extent_simple(memory, (self.rank as u32).cast_signed(), shape.as_ptr(), null()) })?;
            h5check(select(file))?;
            h5check(transfer(memory, file))
        });
        done.map(drop).explained()
    }

    /// As [`NumericDataset::select_and_transfer`], for a box.
    fn transfer(&self, ranges: &[Range<u64>], size: usize, transfer: impl FnOnce(hid_t, hid_t) -> i32) -> Result<()> {
        let (mut start, mut count) = ([0; MOST_DIMENSIONS], [0; MOST_DIMENSIONS]);
        for ((start, count), range) in start.iter_mut().zip(&mut count).zip(ranges) {
            (*start, *count) = (range.start, range.end - range.start);
        }
        // SAFETY: the caller holds the lock, and both arrays have an entry for each possible dimension.
        let select =
            |file| unsafe { H5Sselect_hyperslab(file, H5S_SELECT_SET, start.as_ptr(), null(), count.as_ptr(), null()) };
        self.select_and_transfer(&count[..ranges.len().min(MOST_DIMENSIONS)], size, select, transfer)
    }

    /// Reads these elements of a dataset of one dimension, in their order.
    pub(crate) fn read_points(&self, points: &[u64], out: &mut [u8]) -> Result<()> {
        let (size, buffer) = (out.len(), out.as_mut_ptr().cast::<c_void>());
        // SAFETY: the caller holds the lock, and has checked that a point is one coordinate.
        let select = |file| unsafe { H5Sselect_elements(file, H5S_SELECT_SET, points.len(), points.as_ptr()) };
        // SAFETY: the caller holds the lock and has matched the memory space to `out`.
        self.select_and_transfer(&[points.len() as u64], size, select, |memory, file| unsafe {
            H5Dread(self.dataset.id(), self.memory_type.id(), memory, file, H5P_DEFAULT, buffer)
        })
    }

    /// Reads rising runs of rows, which have the shape `row`, as one selection.
    pub(super) fn read_runs(&self, runs: &[Range<u64>], row: &[u64], out: &mut [u8]) -> Result<()> {
        let (size, buffer) = (out.len(), out.as_mut_ptr().cast::<c_void>());
        let shape = [&[runs.iter().map(|rows| rows.end - rows.start).sum()], row].concat();
        let select = |file| {
            let (mut start, mut count) = (vec![0; shape.len()], shape.clone());
            let add = |(number, rows): (usize, &Range<u64>)| {
                (start[0], count[0]) = (rows.start, rows.end - rows.start);
                let how = if number == 0 { H5S_SELECT_SET } else { H5S_SELECT_OR };
                // SAFETY: the caller holds the lock, and has checked that `shape` has an extent for each dimension.
                unsafe { H5Sselect_hyperslab(file, how, start.as_ptr(), null(), count.as_ptr(), null()) }
            };
            runs.iter().enumerate().map(add).find(|&status| status < 0).unwrap_or(0)
        };
        // SAFETY: the caller holds the lock and has matched the memory space to `out`.
        self.select_and_transfer(&shape, size, select, |memory, file| unsafe {
            H5Dread(self.dataset.id(), self.memory_type.id(), memory, file, H5P_DEFAULT, buffer)
        })
    }

    pub(crate) fn read(&self, ranges: &[Range<u64>], out: &mut [u8]) -> Result<()> {
        let (size, buffer) = (out.len(), out.as_mut_ptr().cast::<c_void>());
        // SAFETY: `transfer` holds the library's lock and has matched the memory space to `out`.
        self.transfer(ranges, size, |memory, file| unsafe {
            H5Dread(self.dataset.id(), self.memory_type.id(), memory, file, H5P_DEFAULT, buffer)
        })
    }

    pub(crate) fn write(&self, ranges: &[Range<u64>], bytes: &[u8]) -> Result<()> {
        // SAFETY: `transfer` holds the library's lock and has matched the memory space to `bytes`.
        self.transfer(ranges, bytes.len(), |memory, file| unsafe {
            H5Dwrite(self.dataset.id(), self.memory_type.id(), memory, file, H5P_DEFAULT, bytes.as_ptr().cast())
        })
    }

    /// Stores the chunk that starts at `origin`, as its filters would have encoded it.
    pub(crate) fn write_chunk(&self, origin: &[u64], encoded: &[u8]) -> Result<()> {
        let mut offsets = [0; MOST_DIMENSIONS];
        offsets[..origin.len()].copy_from_slice(origin);
        hdf5_metno::sync::sync(|| {
            // SAFETY: the lock is held, and both pointers are good for the lengths read.
            let status = unsafe {
                H5Dwrite_chunk(
                    self.dataset.id(),
                    H5P_DEFAULT,
                    0,
                    offsets.as_ptr(),
                    encoded.len(),
                    encoded.as_ptr().cast(),
                )
            };
            h5check(status).map(drop).explained()
        })
    }
}
