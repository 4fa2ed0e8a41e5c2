//! A file's bytes, from its start, whether it is plain, gzipped or inside a zip.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use flate2::read::{DeflateDecoder, MultiGzDecoder};

use crate::base::error::{Error, Result};
use crate::base::textfile;

/// The highest compression ratio that Deflate can reach.
const DEFLATE_LIMIT: u64 = 1032;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Packing {
    Plain,
    Gzip,
    /// A zip's member, with its CRC-32.
    Stored(u32),
    Deflated(u32),
}

#[derive(Clone, Debug)]
pub(crate) struct PackedFile {
    pub path: PathBuf,
    pub packing: Packing,
    /// Where in the file the packed bytes lie.
    pub start: u64,
    pub length: u64,
}

/// Checks a zip member's CRC-32 when its end is reached. The gzip decoder does its own check.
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
    pub(crate) fn new(path: &Path) -> Result<Self> {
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

    pub(crate) fn open(&self) -> Result<BufReader<Box<dyn Read>>> {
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

    /// The contents as [`textfile::decoded`] gives them.
    pub(crate) fn open_text(&self, encoding: Option<&'static Encoding>) -> Result<impl Read + use<>> {
        self.open().map(|input| textfile::decoded(input, encoding))
    }

    /// The size of the unpacked contents, and whether it is exact. For compressed contents it is an upper bound.
    pub(crate) fn size(&self) -> (u64, bool) {
        match self.packing {
            Packing::Plain | Packing::Stored(_) => (self.length, true),
            Packing::Gzip | Packing::Deflated(_) => (self.length.saturating_mul(DEFLATE_LIMIT), false),
        }
    }
}
