//! A Zarr store through `object_store`: in a bucket, or in a folder whose files are not synced one by one.

use std::io::ErrorKind::NotFound;
use std::path::Path;
use std::sync::Arc;

use object_store::GetRange;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator};
use zarrs::storage::storage_adapter::async_to_sync::{AsyncToSyncBlockOn, AsyncToSyncStorageAdapter};
use zarrs::storage::{
    Bytes, MaybeBytesIterator, OffsetBytesIterator, ReadableStorageTraits, ReadableWritableStorage, StorageError,
    StoreKey, StorePrefix, WritableStorageTraits, store_set_partial_many,
};
use zarrs_object_store::AsyncObjectStore;

use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::storage::s3::{Object, block_on, reword};

type Stored<T = ()> = Result<T, StorageError>;

/// With `direct`, a store of ours. zarrs' own asks for an object's size before each ranged read,
/// which doubles the wait, and sends even the largest object in one request.
pub(super) fn store(root: &Object, direct: bool) -> Result<ReadableWritableStorage> {
    let (bucket, prefix) = root.store()?;
    Ok(if direct {
        Arc::new(Direct(root.clone()))
    } else {
        let store = AsyncObjectStore::new(PrefixStore::new(bucket.clone(), prefix));
        Arc::new(Reworded(AsyncToSyncStorageAdapter::new(Arc::new(store), Blocking), root.clone()))
    })
}

/// zarrs' store for a folder that leaves syncing to its caller. It writes each file aside, and renames it.
pub(super) fn in_folder(folder: &Path) -> Result<ReadableWritableStorage> {
    let store = AsyncObjectStore::new(LocalFileSystem::new_with_prefix(folder).at(folder)?);
    Ok(Arc::new(AsyncToSyncStorageAdapter::new(Arc::new(store), OnThisThread)))
}

/// Whether zarrs' adapter stores the fields under their own names. It escapes each letter that is not ASCII.
pub(super) fn keeps_names(spec: &Spec) -> bool {
    spec.fields.iter().all(|field| field.name().is_ascii())
}

/// Outside a runtime, `object_store` works on files in the calling thread.
struct OnThisThread;

impl AsyncToSyncBlockOn for OnThisThread {
    fn block_on<F: Future>(&self, future: F) -> F::Output {
        futures::executor::block_on(future)
    }
}

struct Blocking;

impl AsyncToSyncBlockOn for Blocking {
    fn block_on<F: Future>(&self, future: F) -> F::Output {
        block_on(future)
    }
}

/// zarrs' own store, with plain errors. Its errors hold the server's whole answer, which can quote keys.
struct Reworded<S>(S, Object);

impl<S> Reworded<S> {
    fn plain<T>(&self, result: Stored<T>) -> Stored<T> {
        result.map_err(|error| reword(&error.to_string(), None, self.1.access()).into())
    }
}

impl<S: ReadableStorageTraits> ReadableStorageTraits for Reworded<S> {
    fn get(&self, key: &StoreKey) -> Stored<Option<Bytes>> {
        self.plain(self.0.get(key))
    }

    fn get_partial_many<'a>(&'a self, key: &StoreKey, ranges: ByteRangeIterator<'a>) -> Stored<MaybeBytesIterator<'a>> {
        self.plain(self.0.get_partial_many(key, ranges))
    }

    fn size_key(&self, key: &StoreKey) -> Stored<Option<u64>> {
        self.plain(self.0.size_key(key))
    }

    fn supports_get_partial(&self) -> bool {
        self.0.supports_get_partial()
    }
}

impl<S: WritableStorageTraits> WritableStorageTraits for Reworded<S> {
    fn set(&self, key: &StoreKey, value: Bytes) -> Stored {
        self.plain(self.0.set(key, value))
    }

    fn set_partial_many(&self, key: &StoreKey, values: OffsetBytesIterator) -> Stored {
        self.plain(self.0.set_partial_many(key, values))
    }

    fn erase(&self, key: &StoreKey) -> Stored {
        self.plain(self.0.erase(key))
    }

    fn erase_prefix(&self, prefix: &StorePrefix) -> Stored {
        self.plain(self.0.erase_prefix(prefix))
    }

    fn supports_set_partial(&self) -> bool {
        self.0.supports_set_partial()
    }
}

struct Direct(Object);

fn if_there<T>(result: std::io::Result<T>) -> Stored<Option<T>> {
    match result {
        Err(error) if error.kind() == NotFound => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl ReadableStorageTraits for Direct {
    fn get_partial_many<'a>(&'a self, key: &StoreKey, ranges: ByteRangeIterator<'a>) -> Stored<MaybeBytesIterator<'a>> {
        let object = self.0.join(key.as_str());
        let get = |range| match range {
            ByteRange::FromStart(0, None) => object.get(None),
            ByteRange::FromStart(start, None) => object.get(Some(GetRange::Offset(start))),
            ByteRange::FromStart(start, Some(length)) => object.range(start..start.saturating_add(length)),
            ByteRange::Suffix(length) => object.get(Some(GetRange::Suffix(length))),
        };
        let found = if_there(ranges.map(get).collect::<std::io::Result<Vec<_>>>())?;
        Ok(found.map(|found| Box::new(found.into_iter().map(Ok)) as _))
    }

    fn size_key(&self, key: &StoreKey) -> Stored<Option<u64>> {
        if_there(self.0.join(key.as_str()).size())
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}

impl WritableStorageTraits for Direct {
    fn set(&self, key: &StoreKey, value: Bytes) -> Stored {
        Ok(self.0.join(key.as_str()).put(value)?)
    }

    fn set_partial_many(&self, key: &StoreKey, values: OffsetBytesIterator) -> Stored {
        store_set_partial_many(self, key, values)
    }

    fn erase(&self, key: &StoreKey) -> Stored {
        Ok(self.0.delete([key.as_str().to_owned()])?)
    }

    fn erase_prefix(&self, prefix: &StorePrefix) -> Stored {
        Ok(self.0.join(prefix.as_str().trim_end_matches('/')).remove()?)
    }

    fn supports_set_partial(&self) -> bool {
        false
    }
}
