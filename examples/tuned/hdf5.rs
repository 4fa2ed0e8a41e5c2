//! HDF5 through its C API, with the settings of `tuned`.
#![allow(unsafe_code)]

mod stopwatch;

use std::path::Path;
use std::ptr::null;

use hdf5_metno::dataset::{AllocTime, FillTime};
use hdf5_metno::{Dataspace, FileBuilder, h5check};
use hdf5_metno_sys::h5d::{H5Dread, H5Dwrite};
use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::h5s::{H5S_SELECT_SET, H5Sselect_elements, H5Sselect_hyperslab};
use hdf5_metno_sys::h5t::H5T_NATIVE_UINT8;
use stopwatch::{CHUNK, Columns, FIELDS, ROW_SIZES, Result};

fn tuned() -> FileBuilder {
    let mut builder = FileBuilder::new();
    builder.fapl().libver_v110().chunk_cache(8191, 0, 0.75).sieve_buf_size(0).alignment(262_144, 4096);
    builder
}

/// Selects `count` whole rows from `first` on, in a dataset of one or three dimensions.
fn select(space: &Dataspace, first: u64, count: u64) -> Result {
    let (start, count) = ([first, 0, 0], [count, 28, 28]);
    // SAFETY: only this thread uses the library, and the arrays cover every dimension.
    h5check(unsafe {
        H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, start.as_ptr(), null(), count.as_ptr(), null())
    })?;
    Ok(())
}

/// The shape of `rows` rows, each of the shape `row`.
fn shape(rows: usize, row: &[u64]) -> Vec<usize> {
    std::iter::once(rows).chain(row.iter().map(|&side| side as usize)).collect()
}

fn write(path: &Path, columns: Columns) -> Result {
    let file = tuned().create_excl(path)?;
    let rows = columns[1].len();
    let create = |(name, row): (&str, &[u64])| -> Result<_> {
        let chunk = shape(CHUNK.min(rows), row);
        // With no fill and no cache, HDF5 2 loses a dataset of one chunk unless that is allocated first.
        let builder = file.new_dataset::<u8>().fill_time(FillTime::Never).alloc_time(Some(AllocTime::Early));
        let dataset = builder.chunk(chunk.clone()).shape(shape(rows, row)).create(name)?;
        Ok((dataset.space()?, Dataspace::try_new(chunk)?, dataset))
    };
    let datasets: Vec<_> = FIELDS.into_iter().map(create).collect::<Result<_>>()?;
    for first in (0..rows).step_by(CHUNK) {
        let count = CHUNK.min(rows - first);
        for (((in_file, in_memory, dataset), column), size) in datasets.iter().zip(columns).zip(ROW_SIZES) {
            select(in_file, first as u64, count as u64)?;
            select(in_memory, 0, count as u64)?;
            let batch = column[first * size..][..count * size].as_ptr().cast();
            // SAFETY: `batch` is as large as the selection.
            h5check(unsafe {
                H5Dwrite(dataset.id(), *H5T_NATIVE_UINT8, in_memory.id(), in_file.id(), H5P_DEFAULT, batch)
            })?;
        }
    }
    drop(datasets);
    Ok(file.close()?)
}

fn open(path: &Path) -> Result<impl FnMut(&[u64], [&mut [u8]; 2]) -> Result + use<>> {
    let file = tuned().open(path)?;
    let (images, labels) = (file.dataset("image")?, file.dataset("label")?);
    let (image_space, label_space) = (images.space()?, labels.space()?);
    let (one_image, all_labels) = (Dataspace::try_new([1, 28, 28])?, Dataspace::try_new(64)?);
    Ok(move |rows: &[u64], [image_out, label_out]: [&mut [u8]; 2]| {
        let mut wanted: Vec<_> = rows.iter().zip(image_out.chunks_exact_mut(784)).collect();
        wanted.sort_unstable_by_key(|(row, _)| **row);
        for (&row, out) in wanted {
            select(&image_space, row, 1)?;
            let out = out.as_mut_ptr().cast();
            // SAFETY: `out` has room for one image.
            h5check(unsafe {
                H5Dread(images.id(), *H5T_NATIVE_UINT8, one_image.id(), image_space.id(), H5P_DEFAULT, out)
            })?;
        }
        let out = label_out[..64].as_mut_ptr().cast();
        // SAFETY: a point is one coordinate, and `out` has room for the 64 labels of the memory space.
        unsafe {
            h5check(H5Sselect_elements(label_space.id(), H5S_SELECT_SET, rows.len(), rows.as_ptr()))?;
            h5check(H5Dread(labels.id(), *H5T_NATIVE_UINT8, all_labels.id(), label_space.id(), H5P_DEFAULT, out))?;
        }
        Ok(())
    })
}

fn main() -> Result {
    stopwatch::run(write, open)
}
