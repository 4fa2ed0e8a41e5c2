//! Reading chunks at their addresses in files, with no library in between: the `direct` path of
//! Zarr and HDF5, and all of `raw`.

use std::fs::File;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;
use lru::LruCache;
use memmap2::Mmap;
use rustix::fs::{Advice, fadvise};

use super::{Medium, chunks, planner, with_range};
use crate::base::error::{Context, Error, Result};
use crate::data::grid::{ChunkRequest, Grid};
use crate::data::{Codec, Coding, Selection, compress, filter, steps};
use crate::storage::{Location, RandomAccessFile};
use crate::sys::os;

/// The kernel cuts a longer hint down to the disk's read-ahead window, which may be this small.
const LONGEST_HINT: u64 = 128 << 10;

/// An open file or object of a store.
pub(in crate::formats) struct StoreFile {
    pub file: RandomAccessFile,
    /// Unknown for an object.
    pub size: Option<u64>,
    map: Option<Mmap>,
}

impl StoreFile {
    pub(in crate::formats) fn open(location: Location, mmap: bool) -> std::io::Result<Self> {
        let mut file = location.open()?;
        let (size, map) = (file.size()?, file.local().filter(|_| mmap).map(os::map).transpose()?);
        if map.is_some() {
            file.close();
        }
        Ok(Self { file, size, map })
    }

    /// The whole file, if it is mapped.
    pub(in crate::formats) fn mapped(&self) -> Option<&[u8]> {
        self.map.as_deref()
    }

    /// The `size` bytes at `offset`. It fails if they reach past the end of the file.
    pub(in crate::formats) fn address(self: &Arc<Self>, offset: u64, size: u64, codec: Codec) -> Result<Address> {
        match (offset.checked_add(size), self.size) {
            (Some(end), length) if length.is_none_or(|length| end <= length) => {
                Ok(Address { file: self.clone(), bytes: offset..end, codec })
            }
            _ => Err(Error::failed(format!("{size} bytes at offset {offset} reach past the end of the file"))
                .about(&self.file.location)),
        }
    }
}

/// Where a chunk is stored, and how.
pub(in crate::formats) struct Address {
    file: Arc<StoreFile>,
    bytes: Range<u64>,
    codec: Codec,
}

impl Address {
    fn mapped(&self) -> Option<&[u8]> {
        self.file.mapped().map(|all| &all[self.bytes.start as usize..self.bytes.end as usize])
    }
}

/// What a format knows of where one field's chunks are.
pub(in crate::formats) trait ChunkIndex: Sync {
    /// `None` for a chunk that was never stored, and reads as zeros.
    fn locate(&self, chunk: u64) -> Result<Option<Address>>;

    /// Whether several chunks are in one file.
    fn shares_files(&self) -> bool {
        true
    }

    fn decode(codec: Codec, encoded: &[u8], chunk: &mut [u8]) -> Result<()> {
        compress::decode(codec, encoded, chunk)
    }
}

/// One field of a store.
pub(in crate::formats) struct AddressedArray<I> {
    index: I,
    grid: Grid,
    coding: Coding,
    medium: Medium,
    mmap: bool,
    /// Decoded chunks that are kept for later requests.
    cache: Option<Mutex<LruCache<u64, Arc<Vec<u8>>>>>,
}

impl<I: ChunkIndex> AddressedArray<I> {
    /// An uncompressed array. With `mmap`, the index gives mapped files.
    pub(in crate::formats) fn new(index: I, grid: Grid, medium: Medium, mmap: bool) -> Self {
        Self { index, grid, coding: Codec::None.into(), medium, mmap, cache: None }
    }

    /// The same array in chunks of `coding`, with a cache of `cache` bytes unless they are plain.
    pub(in crate::formats) fn compressed(self, coding: Coding, cache: u64) -> Self {
        let capacity = NonZeroUsize::new((cache / self.grid.chunk_size() as u64).min(self.grid.chunks()) as usize);
        Self { coding, cache: capacity.map(|capacity| Mutex::new(LruCache::new(capacity))), ..self }
    }

    pub(in crate::formats) fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        if !self.coding.is_plain() {
            return self.read_compressed(self.grid.plan(selection, out));
        }
        if self.mmap && !matches!(selection, Selection::Range(_)) && !planner::is_worth_threads([out.len()].into_iter())
        {
            return self.copy_runs(selection, out);
        }
        planner::each_read(self.medium, self.grid.plan(selection, out), |planner::Read { extent, mut request }| {
            let Some(address) = self.locate_plain(request.chunk)? else {
                request.zero();
                return Ok(());
            };
            if let Some(chunk) = address.mapped() {
                request.scatter(0, chunk);
                return Ok(());
            }
            let (file, offset) = (&address.file.file, address.bytes.start + extent.start as u64);
            chunks::fill(&mut request, &extent, |out| file.read_exact_at(out, offset).at(&file.location))
        })
    }

    fn locate_plain(&self, chunk: u64) -> Result<Option<Address>> {
        match self.index.locate(chunk)? {
            Some(Address { file, bytes, .. }) if bytes.end - bytes.start != self.grid.chunk_size() as u64 => {
                let (found, wanted) = (bytes.end - bytes.start, self.grid.chunk_size());
                Err(Error::failed(format!("a chunk holds {found} bytes where {wanted} belong"))
                    .about(&file.file.location))
            }
            address => Ok(address),
        }
    }

    /// From memory maps, a small request is served sooner than it could be planned.
    fn copy_runs(&self, selection: &Selection, mut out: &mut [u8]) -> Result<()> {
        let (mut current, mut result) = ((u64::MAX, None), Ok(()));
        self.grid.runs(selection, |chunk, offset, size| {
            if current.0 != chunk {
                current = (chunk, self.locate_plain(chunk).map_err(|error| result = Err(error)).unwrap_or_default());
            }
            let run = out.split_off_mut(..size).unwrap_or_default();
            match current.1.as_ref().and_then(Address::mapped) {
                Some(bytes) => run.copy_from_slice(&bytes[offset..offset + size]),
                None => run.fill(0),
            }
        });
        result
    }

    fn read_compressed(&self, requests: Vec<ChunkRequest>) -> Result<()> {
        // Hits are served first, before the misses can push their chunks out.
        let from_cache = |request: &mut ChunkRequest| {
            let held = self.with_cache(|cache| cache.get(&request.chunk).cloned()).flatten();
            held.map(|chunk| request.scatter(0, &chunk)).is_some()
        };
        let mut requests = requests;
        requests.retain_mut(|request| !from_cache(request));
        let wanted = requests.iter().map(|request| request.chunk).collect_vec();
        let decode = || self.medium.each(requests, true, |request| self.decode(request));
        if self.index.shares_files() && wanted.len() > 1 {
            rayon::join(|| self.announce(&wanted), decode).1
        } else {
            decode()
        }
    }

    fn with_cache<T>(&self, work: impl FnOnce(&mut LruCache<u64, Arc<Vec<u8>>>) -> T) -> Option<T> {
        self.cache.as_ref().map(|cache| work(&mut cache.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Tells the kernel of the chunks that one request needs, so that the disk fetches some while others
    /// are decoded. It is only a hint, and an error shows when the chunk is read.
    fn announce(&self, chunks: &[u64]) {
        let addresses = chunks.iter().filter_map(|&chunk| self.index.locate(chunk).ok()?);
        let joined = addresses.coalesce(|a, b| {
            let follows = Arc::ptr_eq(&a.file, &b.file) && a.bytes.end == b.bytes.start;
            if follows { Ok(Address { bytes: a.bytes.start..b.bytes.end, ..a }) } else { Err((a, b)) }
        });
        let hint = |file: &File, part: Range<u64>| {
            let _ = fadvise(file, part.start, NonZeroU64::new(part.end - part.start), Advice::WillNeed);
        };
        for Address { file, bytes, .. } in joined {
            file.file
                .local()
                .into_iter()
                .for_each(|file| steps(bytes.clone(), LONGEST_HINT).for_each(|part| hint(file, part)));
        }
    }

    /// Undoes a chunk's codec, which is `codec`, and then its filters.
    fn unpack(&self, codec: Codec, encoded: &[u8], out: &mut [u8]) -> Result<()> {
        if self.coding.shuffles() {
            chunks::with_buffer(out.len(), |planes| {
                I::decode(codec, encoded, planes).map(|()| filter::unshuffle(self.coding.element, planes, out))
            })?;
        } else {
            I::decode(codec, encoded, out)?;
        }
        if self.coding.filter.has_delta() {
            filter::delta(self.coding.element, out, true);
        }
        Ok(())
    }

    fn decode(&self, mut request: ChunkRequest) -> Result<()> {
        let Some(Address { file, bytes, codec }) = self.index.locate(request.chunk)? else {
            request.zero();
            return Ok(());
        };
        let (size, offset) = (self.grid.chunk_size(), bytes.start);
        let decoded = with_range(&file.file, bytes, |encoded| {
            if self.cache.is_none() {
                return chunks::fill(&mut request, &(0..size), |out| self.unpack(codec, encoded, out));
            }
            let mut chunk = vec![0; size];
            self.unpack(codec, encoded, &mut chunk)?;
            request.scatter(0, &chunk);
            self.with_cache(|cache| cache.put(request.chunk, chunk.into()));
            Ok(())
        });
        decoded.context(|| format!("offset {offset}")).at(&file.file.location)
    }
}
