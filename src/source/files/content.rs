//! Telling what a file is from its first bytes.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use encoding_rs::Encoding;

use crate::base::error::{Error, Result};
use crate::formats::hdf5::SIGNATURE;
use crate::formats::npy::header as npy;
use crate::formats::{arrow, parquet, tfrecord, webdataset};
use crate::storage::PackedFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Content {
    Idx,
    Npy,
    Zip,
    Hdf5,
    NetCdf,
    Nifti,
    Tiff,
    Parquet,
    Arrow,
    Tar,
    TfRecord,
    Json,
    Image,
    Text,
    Unknown,
}

impl Content {
    /// Whether it holds rows of named fields, and may be one of many such files of a dataset.
    pub(super) fn is_shard(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow | Self::Tar | Self::TfRecord)
    }
}

/// Why a file that starts so cannot be read, and the way out, if it is of a kind that people mistake for one of ours.
pub(super) fn obstacle(head: &[u8]) -> Option<String> {
    let starts = |magic: &[u8]| head.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic));
    let is_binary = head.iter().any(|&byte| byte < 9);
    let (kind, way_out) = match head {
        _ if starts(b"version https://git-lfs.") => ("a Git LFS pointer", "fetch the data with `git lfs pull`"),
        _ if starts(b"<!doctype html") || starts(b"<html") => ("a web page", "download the data again"),
        _ if !is_binary => return None,
        _ if starts(b"MATLAB 5") => ("a MATLAB file from before version 7.3", "save it with -v7.3, or as .npy"),
        [0x80, 2..=5, ..] => ("a Python pickle, which can run code", "save its arrays with numpy.save"),
        [b'X', b'\n', 0, 0, ..] | [b'R', b'D', b'X', ..] => ("a file of R objects", "save it with write.csv"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an Office document, such as an Excel workbook", "save it as CSV"),
        [0x0e, 0x03, 0x13, 0x01, ..] => ("HDF4", "convert it with h4toh5"),
        [b'G', b'R', b'I', b'B', ..] => ("GRIB", "convert it to NetCDF"),
        [b'B', b'Z', b'h', ..] => ("compressed with bzip2", "unpack it first"),
        [0xfd, b'7', b'z', b'X', ..] => ("compressed with xz", "unpack it first"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed with zstd", "unpack it first"),
        [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', ..] => ("a 7z or RAR archive", "unpack it first"),
        _ => {
            let name = image::guess_format(head).ok()?.extensions_str().first()?.to_uppercase();
            return Some(format!("it is an image in {name}, and not a PNG or JPEG; convert it to one of those"));
        }
    };
    Some(format!("it is {kind}; {way_out}"))
}

/// HDF5 may start with a user block of 512 bytes or any higher power of two, as MATLAB's files do.
fn has_user_block(file: &PackedFile) -> Result<bool> {
    let (opened, mut found) = (File::open(&file.path)?, [0; SIGNATURE.len()]);
    let mut places = (9..63).map(|power| 1_u64 << power).take_while(|&at| at < file.length);
    Ok(places.any(|at| opened.read_exact_at(&mut found, at).is_ok() && found == SIGNATURE))
}

/// `encoding` is the one that the user named for text.
pub(super) fn content_of(path: &Path, encoding: Option<&'static Encoding>) -> Result<Content> {
    let file = PackedFile::new(path)?;
    let (mut head, mut text) = (Vec::new(), Vec::new());
    file.open()?.take(4096).read_to_end(&mut head)?;
    file.open_text(encoding)?.take(4096).read_to_end(&mut text)?;
    let is_binary = text.iter().any(|&byte| byte < 9);
    Ok(match head[..] {
        _ if head.starts_with(npy::MAGIC) => Content::Npy,
        _ if tfrecord::is_framed(&head) => Content::TfRecord,
        _ if webdataset::is_tar(&head) => Content::Tar,
        // A table's first column may have such a name.
        _ if is_binary && (head.starts_with(parquet::MAGIC) || head.starts_with(b"PARE")) => Content::Parquet,
        _ if is_binary && (head.starts_with(arrow::MAGIC) || arrow::foreign::is_stream(&head)) => Content::Arrow,
        [0, 0, 0x08..=0x0e, ..] => Content::Idx,
        [b'P', b'K', 3 | 5, 4 | 6, ..] => Content::Zip,
        _ if head.starts_with(SIGNATURE) => Content::Hdf5,
        [b'C', b'D', b'F', 1 | 2 | 5, ..] => Content::NetCdf,
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Content::Tiff,
        _ if crate::formats::nifti::is_nifti(&head) => Content::Nifti,
        _ if super::decode::format(&head).is_some() => Content::Image,
        _ if has_user_block(&file)? => Content::Hdf5,
        _ if let Some(cause) = obstacle(&head) => return Err(Error::invalid(cause)),
        _ if is_binary => Content::Unknown,
        _ if matches!(text.trim_ascii_start().first(), Some(b'{' | b'[')) => Content::Json,
        _ => Content::Text,
    })
}
