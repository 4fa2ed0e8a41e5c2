//! Telling what a file is from its first bytes.

use std::io::Read;
use std::path::Path;

use crate::base::error::Result;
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

pub(super) fn content_of(path: &Path) -> Result<Content> {
    let file = PackedFile::new(path)?;
    let (mut head, mut text) = (Vec::new(), Vec::new());
    file.open()?.take(4096).read_to_end(&mut head)?;
    file.open_text()?.take(4096).read_to_end(&mut text)?;
    // HDF5 may start with a user block, as MATLAB's files do.
    let hdf5 = [0, 512, 1024, 2048]
        .iter()
        .any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(crate::formats::hdf5::SIGNATURE)));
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
        _ if hdf5 => Content::Hdf5,
        [b'C', b'D', b'F', 1 | 2 | 5, ..] => Content::NetCdf,
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Content::Tiff,
        _ if crate::formats::nifti::is_nifti(&head) => Content::Nifti,
        _ if super::image::format(&head).is_some() => Content::Image,
        _ if is_binary => Content::Unknown,
        _ if matches!(text.trim_ascii_start().first(), Some(b'{' | b'[')) => Content::Json,
        _ => Content::Text,
    })
}
