//! A file's bytes, from its start, whether it is plain, gzipped or inside a zip.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::read::{DeflateDecoder, MultiGzDecoder};

use crate::base::error::{Error, Result};
use crate::formats::npy::header as npy;

/// Deflate cannot shrink anything by more than this.
const DEFLATE_LIMIT: u64 = 1032;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Idx,
    Npy,
    Zip,
    Hdf5,
    Json,
    Image,
    Text,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Packing {
    Plain,
    Gzip,
    /// A zip's member, with its CRC-32.
    Stored(u32),
    Deflated(u32),
}

#[derive(Clone, Debug)]
pub(super) struct PackedFile {
    pub path: PathBuf,
    pub packing: Packing,
    /// Where in the file the packed bytes lie.
    pub start: u64,
    pub length: u64,
}

/// Checks a zip member's sum when its end is reached, as the gzip decoder does for itself.
struct Summed<R>(flate2::CrcReader<R>, u32);

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() && self.0.crc().sum() != self.1 => {
                Err(std::io::Error::other("its checksum is wrong"))
            }
            size => Ok(size),
        }
    }
}

impl PackedFile {
    pub(super) fn file(path: &Path) -> Result<Self> {
        let found = std::fs::metadata(path)?;
        if !found.is_file() || found.len() == 0 {
            return Err(Error::invalid(if found.is_file() {
                "it is empty"
            } else {
                "it is not a regular file, and has to be read twice"
            }));
        }
        let mut magic = Vec::new();
        File::open(path)?.take(2).read_to_end(&mut magic)?;
        let packing = if magic == [0x1f, 0x8b] { Packing::Gzip } else { Packing::Plain };
        Ok(Self { path: path.to_owned(), packing, start: 0, length: found.len() })
    }

    pub(super) fn open(&self) -> Result<BufReader<Box<dyn Read>>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.start))?;
        let packed = file.take(self.length);
        let reader: Box<dyn Read> = match self.packing {
            Packing::Plain => Box::new(packed),
            Packing::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Packing::Stored(sum) => Box::new(Summed(flate2::CrcReader::new(packed), sum)),
            Packing::Deflated(sum) => Box::new(Summed(flate2::CrcReader::new(DeflateDecoder::new(packed)), sum)),
        };
        Ok(BufReader::with_capacity(1 << 16, reader))
    }

    /// As UTF-8 without a byte-order mark, from UTF-16 where there is one that says so.
    pub(super) fn open_text(&self) -> Result<impl Read + use<>> {
        Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self.open()?))
    }

    /// The size of the contents, exactly or at the most.
    pub(super) fn size(&self) -> (u64, bool) {
        match self.packing {
            Packing::Plain | Packing::Stored(_) => (self.length, true),
            Packing::Gzip | Packing::Deflated(_) => (self.length.saturating_mul(DEFLATE_LIMIT), false),
        }
    }

    pub(super) fn content(&self) -> Result<Content> {
        let (mut head, mut text) = (Vec::new(), Vec::new());
        self.open()?.take(4096).read_to_end(&mut head)?;
        self.open_text()?.take(4096).read_to_end(&mut text)?;
        // HDF5 may start with a user block, as MATLAB's files do.
        let hdf5 = [0, 512, 1024, 2048]
            .iter()
            .any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(crate::formats::hdf5::SIGNATURE)));
        Ok(match head[..] {
            _ if head.starts_with(npy::MAGIC) => Content::Npy,
            [0, 0, 0x08..=0x0e, ..] => Content::Idx,
            [b'P', b'K', 3 | 5, 4 | 6, ..] => Content::Zip,
            _ if hdf5 => Content::Hdf5,
            _ if super::image::format(&head).is_some() => Content::Image,
            _ if text.iter().any(|&byte| byte < 9) => Content::Unknown,
            _ if matches!(text.trim_ascii_start().first(), Some(b'{' | b'[')) => Content::Json,
            _ => Content::Text,
        })
    }
}
