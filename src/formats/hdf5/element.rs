//! The types that other programs give their datasets, as ours.
#![allow(unsafe_code)]

use hdf5_metno::types::{IntSize, TypeDescriptor};
use hdf5_metno::{Datatype, h5check};
use hdf5_metno_sys::h5t::{
    H5T_class_t, H5T_direction_t, H5Tarray_create2, H5Tget_array_dims2, H5Tget_class, H5Tget_native_type, H5Tget_super,
};

use super::calls::{Explained, MOST_DIMENSIONS, datatype, dtype_of};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::Dtype;

/// What one element of a dataset is.
pub(super) struct Element {
    pub dtype: Dtype,
    /// The axes that it adds: those of an array type, or the characters of a string.
    pub shape: Vec<u64>,
    pub is_text: bool,
    pub memory_type: Datatype,
}

impl Element {
    pub(super) fn of(stored: &Datatype) -> Result<Self> {
        // SAFETY: the lock is held.
        let class = hdf5_metno::sync::sync(|| unsafe { H5Tget_class(stored.id()) });
        let plain = |dtype, memory_type| Self { dtype, shape: Vec::new(), is_text: false, memory_type };
        match (class, stored.to_descriptor()) {
            (H5T_class_t::H5T_ARRAY, _) => hdf5_metno::sync::sync(|| Self::of_array(stored)),
            // PyTables stores booleans so.
            (H5T_class_t::H5T_BITFIELD, _) if let Some(size) = IntSize::from_int(stored.size()) => {
                // SAFETY: the lock is held, and the new identifier gets one owner.
                let native = hdf5_metno::sync::sync(|| unsafe {
                    hdf5_metno::from_id(H5Tget_native_type(stored.id(), H5T_direction_t::H5T_DIR_ASCEND))
                });
                Ok(plain(dtype_of(&TypeDescriptor::Unsigned(size))?, native.explained()?))
            }
            (_, Ok(ref string @ (TypeDescriptor::FixedAscii(size) | TypeDescriptor::FixedUnicode(size)))) => {
                let memory_type = Datatype::from_descriptor(string).explained()?;
                Ok(Self { dtype: Dtype::U8, shape: vec![size as u64], is_text: true, memory_type })
            }
            (_, Ok(found)) => dtype_of(&found).and_then(|dtype| Ok(plain(dtype, datatype(dtype)?))),
            _ => {
                let class = format!("{class:?}").trim_start_matches("H5T_").to_lowercase();
                let size = text::counted(stored.size() as u64, "byte");
                Err(Error::invalid(format!("its {class} type of {size} is none of our integers and floats")))
            }
        }
    }

    /// The caller holds the lock.
    fn of_array(stored: &Datatype) -> Result<Self> {
        let mut extents = [0; MOST_DIMENSIONS];
        // SAFETY: the lock is held, there is room for every extent, and each new identifier gets one owner.
        unsafe {
            let rank = h5check(H5Tget_array_dims2(stored.id(), extents.as_mut_ptr())).explained()?;
            let inner = Self::of(&hdf5_metno::from_id(H5Tget_super(stored.id())).explained()?)?;
            let memory_type =
                hdf5_metno::from_id(H5Tarray_create2(inner.memory_type.id(), rank as u32, extents.as_ptr()));
            let shape = [&extents[..rank as usize], &inner.shape].concat();
            Ok(Self { shape, memory_type: memory_type.explained()?, ..inner })
        }
    }
}
