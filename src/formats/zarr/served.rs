//! Arrays that are open in a Python process, as a store that has only its metadata on the disk.
//! `python/arraybench/api/served.py` is the other end.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use zarrs::storage::byte_range::ByteRangeIterator;
use zarrs::storage::{
    Bytes, MaybeBytesIterator, OffsetBytesIterator, ReadableStorageTraits, ReadableWritableStorage, StorageError,
    StoreKey, StorePrefix, WritableStorageTraits,
};
use zarrs_filesystem::FilesystemStore;

use super::objects;
use super::unsynced::{Stored, Unsynced};
use crate::base::error::{Context, Result};
use crate::storage::{mirror, stand_in_folder};
use crate::sys::os;

struct Served {
    /// The one that has the socket, whose own path may be too long for an address.
    folder: File,
    array: String,
}

/// The chunks of the array in the folder `path`, wherever they are.
pub(super) fn chunks_in(path: &Path) -> Result<ReadableWritableStorage> {
    if let Some(array) = mirror::object(path) {
        return objects::store(&array, true);
    }
    let Some(folder) = stand_in_folder(path) else {
        return Ok(Arc::new(Unsynced(FilesystemStore::new(path).at(path)?)));
    };
    let array = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Arc::new(Served { folder: File::open(folder).at(folder)?, array }))
}

impl Served {
    fn fetch(&self, key: &StoreKey) -> io::Result<Bytes> {
        let mut python = UnixStream::connect(format!("{}/socket", os::shared_path(&self.folder)))?;
        python.write_all(format!("{}/{}", self.array, key.as_str()).as_bytes())?;
        python.shutdown(Shutdown::Write)?;
        let mut length = [0; 8];
        python.read_exact(&mut length)?;
        let mut chunk = vec![0; u64::from_le_bytes(length) as usize];
        python.read_exact(&mut chunk).map(|()| chunk.into())
    }
}

impl ReadableStorageTraits for Served {
    fn get_partial_many<'a>(&'a self, key: &StoreKey, ranges: ByteRangeIterator<'a>) -> Stored<MaybeBytesIterator<'a>> {
        let chunk = self.fetch(key)?;
        Ok(Some(Box::new(ranges.map(move |range| Ok(chunk.slice(range.to_range_usize(chunk.len() as u64)))))))
    }

    fn size_key(&self, key: &StoreKey) -> Stored<Option<u64>> {
        Ok(Some(self.fetch(key)?.len() as u64))
    }

    fn supports_get_partial(&self) -> bool {
        false
    }
}

impl WritableStorageTraits for Served {
    fn set(&self, _: &StoreKey, _: Bytes) -> Stored {
        Err(StorageError::ReadOnly)
    }

    fn set_partial_many(&self, _: &StoreKey, _: OffsetBytesIterator) -> Stored {
        Err(StorageError::ReadOnly)
    }

    fn erase(&self, _: &StoreKey) -> Stored {
        Err(StorageError::ReadOnly)
    }

    fn erase_prefix(&self, _: &StorePrefix) -> Stored {
        Err(StorageError::ReadOnly)
    }

    fn supports_set_partial(&self) -> bool {
        false
    }
}
