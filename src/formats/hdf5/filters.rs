//! How each codec is stored in an HDF5 chunk, and the zstd and LZ4 filters that the library lacks.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_uint, c_void};
use std::sync::LazyLock;

use hdf5_metno::filters::{Blosc, BloscShuffle, Filter};
use hdf5_metno::h5check;
use hdf5_metno_sys::h5::{H5allocate_memory, H5free_memory};
use hdf5_metno_sys::h5z::{H5Z_FLAG_REVERSE, H5Z_class2_t, H5Z_func_t, H5Zregister};

use super::calls::Explained;
use crate::base::error::{Error, Result};
use crate::data::{Codec, Coding, compress};

/// The HDF Group's registered filter numbers, which hdf5plugin gives to h5py.
pub(super) const ZSTD: i32 = 32015;
pub(super) const LZ4: i32 = 32004;
pub(super) const BLOSC: i32 = 32001;
/// The library's own.
pub(super) const DEFLATE: i32 = 1;
pub(super) const SHUFFLE: i32 = 2;
pub(super) const FLETCHER32: i32 = 3;
pub(super) const SCALE_OFFSET: i32 = 6;

pub(super) const WAY_OUT: &str =
    "copy the dataset with h5py and hdf5plugin, compressed with gzip, lzf, zstd, LZ4 or Blosc";

pub(super) fn is_missing(id: i32) -> bool {
    !Filter::get_info(id).is_available
}

/// The cause of a failed read, if that is a filter. A chunk need not have gone through an optional one.
pub(super) fn missing(dataset: &hdf5_metno::Dataset) -> Option<Error> {
    let (id, stored_name) = super::calls::missing_filters(dataset).ok()?.into_iter().next()?;
    // The name that a file gives a filter often goes on with a web address.
    let name = if id == 4 { "szip" } else { stored_name.split([';', ':']).next().unwrap_or_default() };
    let filter = if name.is_empty() { id.to_string() } else { format!("{id} ({name})") };
    Some(Error::invalid(format!("it needs the filter {filter}, which arraybench lacks; {WAY_OUT}")))
}

pub(crate) fn pipeline(coding: Coding) -> Vec<Filter> {
    let inside = if coding.shuffles_bits() { BloscShuffle::Bit } else { BloscShuffle::Byte };
    let compressor = match coding.codec {
        Codec::None | Codec::Snappy | Codec::Pcodec(_) => None,
        Codec::Zstd(level) => Some(Filter::user(ZSTD, &[level.into()])),
        Codec::Lz4 => Some(Filter::user(LZ4, &[0])),
        Codec::Gzip(level) => Some(Filter::deflate(level)),
        Codec::BloscZstd(level) => Some(Filter::blosc(Blosc::ZStd, level, inside)),
        Codec::BloscLz4(level) => Some(Filter::blosc(Blosc::LZ4, level, inside)),
    };
    coding.shuffles().then_some(Filter::Shuffle).into_iter().chain(compressor).collect()
}

/// The codec that a filter stands for, as in [`pipeline`].
pub(super) fn codec_of(filter: &Filter) -> Option<Codec> {
    let word = match filter {
        Filter::Deflate(level) => format!("gzip:{level}"),
        Filter::Blosc(Blosc::LZ4, level, _) => format!("blosc-lz4:{level}"),
        Filter::Blosc(Blosc::ZStd, level, _) => format!("blosc-zstd:{level}"),
        Filter::User(LZ4, _) => "lz4".to_owned(),
        Filter::User(ZSTD, values) => format!("zstd:{}", values.first().filter(|&&level| level > 0).unwrap_or(&3)),
        _ => return None,
    };
    word.parse().ok()
}

/// A chunk as its [`pipeline`] stores it.
///
/// For LZ4 that is the total size, the block size, and then each block behind its stored size,
/// all big-endian. A block that did not shrink is stored as it is. We write one block.
pub(crate) fn encode(coding: Coding, chunk: &[u8]) -> Result<Vec<u8>> {
    let shuffled = coding.shuffles().then(|| crate::data::filter::shuffle(coding.element, chunk));
    let chunk = shuffled.as_deref().unwrap_or(chunk);
    let encoded = compress::encode(coding, chunk)?;
    if coding.codec != Codec::Lz4 {
        return Ok(encoded);
    }
    let block = if encoded.len() < chunk.len() { &encoded } else { chunk };
    let sizes = [(chunk.len() as u32).to_be_bytes(), (block.len() as u32).to_be_bytes()];
    Ok([&(chunk.len() as u64).to_be_bytes(), sizes.as_flattened(), block].concat())
}

/// Undoes the codec of [`encode`].
pub(crate) fn decode(codec: Codec, encoded: &[u8], chunk: &mut [u8]) -> Result<()> {
    if codec != Codec::Lz4 {
        return compress::decode(codec, encoded, chunk);
    }
    let damaged = || Error::failed("damaged lz4 data");
    let mut rest = encoded.get(8..).ok_or_else(damaged)?;
    let size = |rest: &mut &[u8]| {
        let (size, after) = rest.split_first_chunk().ok_or_else(damaged)?;
        *rest = after;
        Ok::<_, Error>(u32::from_be_bytes(*size) as usize)
    };
    for out in chunk.chunks_mut(size(&mut rest)?.max(1)) {
        let stored = size(&mut rest)?;
        let block = rest.split_off(..stored).ok_or_else(damaged)?;
        compress::decode(if stored == out.len() { Codec::None } else { Codec::Lz4 }, block, out)?;
    }
    Ok(())
}

/// The size of a chunk once it is decoded.
fn decoded_size(codec: Codec, encoded: &[u8]) -> Option<usize> {
    let size = match codec {
        Codec::Lz4 => u64::from_be_bytes(*encoded.first_chunk()?),
        _ => zstd::zstd_safe::get_frame_content_size(encoded).ok()??,
    };
    Some(u32::try_from(size).ok()? as usize)
}

/// The library's filter callback. It swaps `*buffer` for the result and returns its size, or 0.
unsafe extern "C" fn filter<const ID: i32>(
    flags: c_uint,
    parameter_count: usize,
    parameters: *const c_uint,
    size: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    // SAFETY: the library passes `parameter_count` parameters and a buffer of its own with `size`
    // valid bytes, and takes back any buffer that came from its allocator.
    unsafe {
        let level = if parameter_count > 0 { *parameters as u8 } else { 3 };
        let codec = if ID == ZSTD { Codec::Zstd(level) } else { Codec::Lz4 };
        let input = std::slice::from_raw_parts((*buffer).cast(), size);
        let encoded = if flags & H5Z_FLAG_REVERSE == 0 { Some(encode(codec.into(), input)) } else { None };
        let length =
            encoded.as_ref().map_or_else(|| decoded_size(codec, input), |done| done.as_ref().ok().map(Vec::len));
        let Some(length) = length else { return 0 };
        let replacement = H5allocate_memory(length, 1);
        if replacement.is_null() {
            return 0;
        }
        let output = std::slice::from_raw_parts_mut(replacement.cast(), length);
        if let Some(Ok(encoded)) = encoded {
            output.copy_from_slice(&encoded);
        } else if decode(codec, input, output).is_err() {
            H5free_memory(replacement);
            return 0;
        }
        H5free_memory(buffer.replace(replacement));
        *capacity = length;
        length
    }
}

/// Makes the zstd and LZ4 filters known to the library, once.
pub(crate) fn register() -> Result<()> {
    fn one(id: i32, name: &'static CStr, filter: H5Z_func_t) -> Result<()> {
        /// `H5Z_FEAT_FILTER_THREADSAFE` and `H5Z_FEAT_FILTER_NO_H5_CALLS`, with which the library's threads run a filter.
        const CONCURRENT: u64 = 0b11;
        /// `H5Z_class3_t`, which the bindings declare without C's layout.
        #[repr(C)]
        struct Class(H5Z_class2_t, u64);
        let callbacks = H5Z_class2_t {
            version: 3,
            id,
            encoder_present: 1,
            decoder_present: 1,
            name: name.as_ptr(),
            can_apply: None,
            set_local: None,
            filter,
        };
        let class = Class(callbacks, CONCURRENT);
        // SAFETY: the lock is held, the library copies `class`, and its pointers are static.
        hdf5_metno::sync::sync(|| h5check(unsafe { H5Zregister((&raw const class).cast()) }).map(drop).explained())
    }
    static REGISTERED: LazyLock<Result<()>> =
        LazyLock::new(|| one(ZSTD, c"zstd", Some(filter::<ZSTD>)).and_then(|()| one(LZ4, c"lz4", Some(filter::<LZ4>))));
    REGISTERED.clone()
}
