//! Where a Zarr array's chunks are in its files, for reads that go round zarrs.

use std::io::ErrorKind::NotFound;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use lru::LruCache;

use super::read::OpenArray;
use super::{Config, metadata};
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::grid::Grid;
use crate::data::{Codec, Field};
use crate::formats::common::addressed::{Address, ChunkIndex, StoreFile};
use crate::formats::common::chunks;
use crate::storage::Location;
use crate::sys::limits;

/// The memory maps that all fields keep. A map needs no descriptor, and Linux allows a process 65,530.
const MOST_MAPS: usize = 16_384;
/// In a shard's index, the offset and the size of a chunk that was never stored.
const ABSENT: [u64; 2] = [u64::MAX; 2];

/// The offset and the size of each chunk in a shard.
type ShardIndex = Vec<[u64; 2]>;

type OpenFiles = LruCache<u64, Option<Arc<StoreFile>>>;

pub(super) struct Files {
    array: OpenArray,
    root: Location,
    codec: Codec,
    mmap: bool,
    chunks: Grid,
    /// The grid of the shards, and the index of each once it has been touched.
    shards: Option<(Grid, Vec<OnceLock<Result<ShardIndex>>>)>,
    /// `None` if there are too many fields for each to keep a file open.
    open: Option<Mutex<OpenFiles>>,
}

/// Reads the index at the end of a shard of `count` chunks. Its CRC-32C follows it.
fn read_index(shard: &StoreFile, count: usize) -> Result<ShardIndex> {
    let size = count * 16 + 4;
    let offset = shard.size.and_then(|length| length.checked_sub(size as u64));
    let offset = offset.ok_or_else(|| Error::failed("the shard is shorter than its index"))?;
    let mut bytes = vec![0; size];
    shard.file.read_exact_at(&mut bytes, offset)?;
    let (index, sum) = bytes.split_at(size - 4);
    if crc_fast::crc32_iscsi(index).to_le_bytes() != sum {
        return Err(Error::failed(format!("offset {offset}: the shard's index has a wrong checksum")));
    }
    Ok(index.as_chunks::<16>().0.iter().map(|entry| bytemuck::pod_read_unaligned(entry)).collect())
}

impl Files {
    pub(super) fn new(array: OpenArray, spec: &Spec, config: &Config, field: &Field) -> Self {
        let shards = metadata::shard_shape(spec, field).map(|shape| Grid::new(field, spec.rows, shape));
        let share = if config.mmap { MOST_MAPS } else { limits::files_to_keep_open() } / spec.fields.len();
        let kept = if config.mmap { share } else { share.min(config.open_files.max(1)) };
        let chunks = chunks::grid(spec, field);
        let kept = kept.min(shards.as_ref().unwrap_or(&chunks).chunks() as usize);
        Self {
            array,
            root: spec.location.clone(),
            codec: spec.layout.codec,
            mmap: config.mmap,
            chunks,
            shards: shards.map(|grid| (grid.clone(), vec![OnceLock::new(); grid.chunks() as usize])),
            open: NonZeroUsize::new(kept).map(|kept| Mutex::new(LruCache::new(kept))),
        }
    }

    /// The file at this place in `grid`, unless it was never stored.
    fn file(&self, grid: &Grid, number: u64) -> Result<Option<Arc<StoreFile>>> {
        let open = || self.open.as_ref().map(|open| open.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(file) = open().and_then(|mut open| open.get(&number).cloned()) {
            return Ok(file);
        }
        let path = self.root.join(self.array.chunk_key(&grid.coordinates(number)).as_str());
        let file = match StoreFile::open(path.clone(), self.mmap) {
            Err(error) if error.kind() == NotFound => None,
            opened => Some(Arc::new(opened.at(&path)?)),
        };
        // The file that this one pushes out is closed after the lock is released.
        let _pushed_out = open().and_then(|mut open| open.push(number, file.clone()));
        Ok(file)
    }
}

impl ChunkIndex for Files {
    fn locate(&self, chunk: u64) -> Result<Option<Address>> {
        let Some((shards, indexes)) = &self.shards else {
            let file = self.file(&self.chunks, chunk)?;
            return file.map(|file| file.address(0, file.size.unwrap_or(0), self.codec)).transpose();
        };
        let mut origin = self.chunks.coordinates(chunk);
        let (mut place, mut count) = (0, 1);
        for ((at, side), shard_side) in origin.iter_mut().zip(self.chunks.chunk_shape()).zip(shards.chunk_shape()) {
            let per_shard = shard_side / side;
            (place, count) = (place * per_shard + *at % per_shard, count * per_shard);
            *at *= side;
        }
        let shard = shards.chunk_at(&origin);
        let Some(file) = self.file(shards, shard)? else { return Ok(None) };
        let index = indexes[shard as usize].get_or_init(|| read_index(&file, count as usize).at(&file.file.location));
        match index.as_ref().map_err(Clone::clone)?[place as usize] {
            ABSENT => Ok(None),
            [offset, size] => file.address(offset, size, self.codec).map(Some),
        }
    }

    fn shares_files(&self) -> bool {
        self.shards.is_some()
    }
}
