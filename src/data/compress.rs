//! Compressors for the formats whose libraries leave them to the caller.

use std::cell::RefCell;
use std::io::Write;

use zarrs::array::codec::bytes_to_bytes::blosc;

use crate::base::error::{Context, Error, Result};
use crate::data::{Codec, Coding};

thread_local! {
    // A zstd context costs more to make than a small chunk does to code.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    static DEFLATER: RefCell<Option<(u8, libdeflater::Compressor)>> = RefCell::default();
    static INFLATER: RefCell<libdeflater::Decompressor> = RefCell::default();
}

/// Compresses to a zstd frame, a bare LZ4 block, a zlib stream or a Blosc buffer. Of the filters, it does only what
/// Blosc does inside.
pub(crate) fn encode(coding: Coding, bytes: &[u8]) -> Result<Vec<u8>> {
    use blosc::BloscShuffleMode::{BitShuffle, Shuffle};

    let (codec, mode) = (coding.codec, if coding.shuffles_bits() { BitShuffle } else { Shuffle });
    let with_blosc = |level: u8, compressor| {
        let level = level.try_into().context(|| "bad Blosc level")?;
        blosc::blosc_compress_bytes(bytes, level, mode, coding.element, compressor, 0, 1).context(|| codec)
    };
    match codec {
        Codec::None => Ok(bytes.to_vec()),
        Codec::Zstd(level) => COMPRESSOR
            .with_borrow_mut(|zstd| zstd.set_compression_level(level.into()).and_then(|()| zstd.compress(bytes)))
            .context(|| codec),
        Codec::Lz4 => lz4::block::compress(bytes, None, false).context(|| codec),
        Codec::Gzip(level) => {
            let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(level.into()));
            zlib.write_all(bytes).and_then(|()| zlib.finish()).context(|| codec)
        }
        Codec::BloscZstd(level) => with_blosc(level, blosc::BloscCompressor::Zstd),
        Codec::BloscLz4(level) => with_blosc(level, blosc::BloscCompressor::LZ4),
        Codec::Snappy | Codec::Pcodec(_) => Err(left_to_library(codec)),
    }
}

fn left_to_library(codec: Codec) -> Error {
    Error::unsupported(format!("only a format's own library has {}", codec.family()))
}

/// Undoes [`encode`]. The result must fill `out` exactly.
pub(crate) fn decode(codec: Codec, bytes: &[u8], out: &mut [u8]) -> Result<()> {
    let family = || format!("damaged {} data", codec.family());
    let copy = |bytes: &[u8], out: &mut [u8]| {
        if bytes.len() == out.len() {
            out.copy_from_slice(bytes);
        }
        bytes.len()
    };
    let size = match codec {
        Codec::None => copy(bytes, out),
        Codec::Snappy | Codec::Pcodec(_) => return Err(left_to_library(codec)),
        Codec::Zstd(_) => DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(bytes, out)).context(family)?,
        Codec::Lz4 => {
            lz4::block::decompress_to_buffer(bytes, Some(out.len().try_into().context(family)?), out).context(family)?
        }
        Codec::Gzip(_) => {
            let mut zlib = flate2::Decompress::new(true);
            if zlib.decompress(bytes, out, flate2::FlushDecompress::Finish).context(family)?
                != flate2::Status::StreamEnd
            {
                return Err(Error::failed(family()));
            }
            zlib.total_out() as usize
        }
        Codec::BloscZstd(_) | Codec::BloscLz4(_) => match blosc::blosc_validate(bytes) {
            Some(size) if size == out.len() => {
                copy(&blosc::blosc_decompress_bytes(bytes, size, 1).context(family)?, out)
            }
            _ => return Err(Error::failed(family())),
        },
    };
    expect_size(size, out.len())
}

fn expect_size(size: usize, wanted: usize) -> Result<()> {
    if size == wanted {
        Ok(())
    } else {
        Err(Error::failed(format!("a chunk holds {size} bytes where {wanted} belong")))
    }
}

/// Compresses to a zlib stream or a gzip member with libdeflate, which takes half of zlib's time for the same size.
pub(crate) fn deflate(level: u8, bytes: &[u8], is_gzip: bool) -> Result<Vec<u8>> {
    let effort =
        libdeflater::CompressionLvl::new(level.into()).map_err(|_| Error::invalid("gzip has no such level"))?;
    DEFLATER.with_borrow_mut(|kept| {
        kept.take_if(|(own, _)| *own != level);
        let (_, deflater) = kept.get_or_insert_with(|| (level, libdeflater::Compressor::new(effort)));
        let mut out = vec![0; deflater.gzip_compress_bound(bytes.len())];
        let size =
            if is_gzip { deflater.gzip_compress(bytes, &mut out) } else { deflater.zlib_compress(bytes, &mut out) };
        out.truncate(size.context(|| "gzip")?);
        Ok(out)
    })
}

/// Undoes [`deflate`]. The result must fill `out` exactly.
pub(crate) fn inflate(bytes: &[u8], out: &mut [u8]) -> Result<()> {
    let size = INFLATER.with_borrow_mut(|inflater| {
        if bytes.starts_with(b"\x1f\x8b") {
            inflater.gzip_decompress(bytes, out)
        } else {
            inflater.zlib_decompress(bytes, out)
        }
    });
    expect_size(size.context(|| "damaged gzip data")?, out.len())
}
