//! Zarr through zarrs, with the settings of `tuned`.
//!
//! Set `DIRECT_IO=true` if the report has `direct_io=true`, which depends on the storage.
#![allow(unsafe_code)]

mod stopwatch;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use object_store::local::LocalFileSystem;
use rayon::prelude::*;
use stopwatch::{CHUNK, Columns, FIELDS, ROW_SIZES, Result};
use zarrs::array::{Array, ArrayBuilder, ArraySubset, ChunkKeySeparator, CodecOptions, data_type};
use zarrs::storage::storage_adapter::async_to_sync::{AsyncToSyncBlockOn, AsyncToSyncStorageAdapter};
use zarrs::storage::{Bytes, ReadableWritableStorage};
use zarrs_filesystem::{FilesystemStore, FilesystemStoreOptions};
use zarrs_object_store::AsyncObjectStore;

/// The place of the chunk `number`, whose rows have the shape `row`.
fn chunk_at(number: usize, row: &[u64]) -> Vec<u64> {
    [vec![number as u64], vec![0; row.len()]].concat()
}

/// Outside a runtime, `object_store` works on files in the calling thread.
struct OnThisThread;

impl AsyncToSyncBlockOn for OnThisThread {
    fn block_on<F: Future>(&self, future: F) -> F::Output {
        futures::executor::block_on(future)
    }
}

fn store_to_write(path: &Path) -> Result<ReadableWritableStorage> {
    if std::env::var_os("DIRECT_IO").is_some_and(|value| value == "true") {
        let mut options = FilesystemStoreOptions::default();
        options.direct_io(true);
        return Ok(Arc::new(FilesystemStore::new_with_options(path, options)?));
    }
    // Unlike `FilesystemStore`, this one does not sync each file. The caller syncs them all at the end.
    std::fs::create_dir(path)?;
    let store = AsyncObjectStore::new(LocalFileSystem::new_with_prefix(path)?);
    Ok(Arc::new(AsyncToSyncStorageAdapter::new(Arc::new(store), OnThisThread)))
}

fn write(path: &Path, columns: Columns) -> Result {
    let store = store_to_write(path)?;
    let rows = columns[1].len();
    let create = |(name, row): &(&str, &[u64])| {
        let [shape, chunk] = [rows, CHUNK].map(|rows| [&[rows as u64], *row].concat());
        let mut builder = ArrayBuilder::new(shape, chunk, data_type::uint8(), 0_u8);
        let array = builder
            .chunk_key_encoding_default_separator(ChunkKeySeparator::Dot)
            .build(store.clone(), &format!("/{name}"))?;
        array.store_metadata()?;
        Ok(array)
    };
    let arrays: Vec<_> = FIELDS.par_iter().map(create).collect::<Result<_>>()?;
    for number in 0..rows.div_ceil(CHUNK) {
        (0..FIELDS.len()).into_par_iter().try_for_each(|field| {
            let size = CHUNK * ROW_SIZES[field];
            let rest = &columns[field][number * size..];
            // The last chunk is stored at its full size too.
            let padded = || Bytes::from([rest, &vec![0; size - rest.len()]].concat());
            let chunk = rest.get(..size).map_or_else(padded, Bytes::from_static);
            // SAFETY: uncompressed bytes are their own encoding.
            unsafe { arrays[field].store_encoded_chunk(&chunk_at(number, FIELDS[field].1), chunk) }
        })?;
    }
    Ok(())
}

fn open(path: &Path) -> Result<impl FnMut(&[u64], [&mut [u8]; 2]) -> Result + use<>> {
    let mut store_options = FilesystemStoreOptions::default();
    store_options.file_handle_cache_size(256);
    let store = Arc::new(FilesystemStore::new_with_options(path, store_options)?);
    let [images, labels] = FIELDS.map(|(name, row)| {
        let array = Array::open(store.clone(), &format!("/{name}"))?;
        let chunks = 0..array.chunk_grid_shape()[0] as usize;
        chunks.map(|number| Ok(array.partial_decoder(&chunk_at(number, row))?)).collect::<Result<Vec<_>>>()
    });
    let (images, labels, options) = (images?, labels?, CodecOptions::default());
    Ok(move |rows: &[u64], [image_out, label_out]: [&mut [u8]; 2]| {
        let mut by_chunk = BTreeMap::<usize, Vec<_>>::new();
        for ((&row, image), label) in rows.iter().zip(image_out.chunks_mut(784)).zip(label_out) {
            by_chunk.entry(row as usize / CHUNK).or_default().push((row % CHUNK as u64, image, label));
        }
        by_chunk.into_par_iter().try_for_each(|(chunk, wanted)| {
            let subsets: Vec<_> =
                wanted.iter().map(|(row, ..)| ArraySubset::new_with_ranges(&[*row..row + 1, 0..28, 0..28])).collect();
            let found = images[chunk].partial_decode(&subsets, &options)?.into_fixed()?;
            // Labels are so small that one read of them all beats a read for each.
            let all_labels = labels[chunk]
                .partial_decode(&ArraySubset::new_with_shape(vec![CHUNK as u64]), &options)?
                .into_fixed()?;
            for ((row, image, label), found) in wanted.into_iter().zip(found.chunks(784)) {
                image.copy_from_slice(found);
                *label = all_labels[row as usize];
            }
            Ok(())
        })
    })
}

fn main() -> Result {
    // With this thread in the pool, handing over a request wakes one thread fewer.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    stopwatch::run(write, open)
}
