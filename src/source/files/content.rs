//! Telling what a file is from its first bytes.

use std::io::Read;
use std::path::Path;

use crate::base::error::Result;
use crate::formats::npy::header as npy;
use crate::storage::PackedFile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Idx,
    Npy,
    Zip,
    Hdf5,
    NetCdf,
    Nifti,
    Tiff,
    Json,
    Image,
    Text,
    Unknown,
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
    Ok(match head[..] {
        _ if head.starts_with(npy::MAGIC) => Content::Npy,
        [0, 0, 0x08..=0x0e, ..] => Content::Idx,
        [b'P', b'K', 3 | 5, 4 | 6, ..] => Content::Zip,
        _ if hdf5 => Content::Hdf5,
        [b'C', b'D', b'F', 1 | 2 | 5, ..] => Content::NetCdf,
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Content::Tiff,
        _ if crate::formats::nifti::is_nifti(&head) => Content::Nifti,
        _ if super::image::format(&head).is_some() => Content::Image,
        _ if text.iter().any(|&byte| byte < 9) => Content::Unknown,
        _ if matches!(text.trim_ascii_start().first(), Some(b'{' | b'[')) => Content::Json,
        _ => Content::Text,
    })
}
