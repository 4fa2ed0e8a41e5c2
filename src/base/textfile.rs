//! Reading the user's text files, however an editor or a shell saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::{Context, Result};

const LARGEST: u64 = 1 << 30;

/// The input as UTF-8 without a byte-order mark. It is transcoded from `encoding`, or from the one that its mark names.
pub(crate) fn decoded<R: Read>(input: R, encoding: Option<&'static Encoding>) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

/// A whole file's text, with every line ending in `\n`.
pub(crate) fn read(path: &Path) -> Result<String> {
    read_as(path, None)
}

/// As [`read`], in the encoding that the user named, if any.
pub(crate) fn read_as(path: &Path, encoding: Option<&'static Encoding>) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| decoded(file, encoding).take(LARGEST + 1).read_to_end(&mut bytes))
        .in_input(path)?;
    if bytes.len() as u64 > LARGEST {
        return Err("it is over the limit of 1 GiB").in_input(path);
    }
    let text = String::from_utf8(bytes).map_err(|_| "it is not text; save it as UTF-8").in_input(path)?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
