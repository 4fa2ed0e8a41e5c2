//! Reading the user's small text files, however an editor or a shell saved them.

use std::io::Read;
use std::path::Path;

use crate::base::error::{Context, Error, Result};

const LARGEST: u64 = 1 << 30;

/// The text, from UTF-8 or, where a byte-order mark says so, UTF-16. Lines end in `\n`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)).in_input(path)?;
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match &bytes[..] {
        _ if bytes.len() as u64 > LARGEST => {
            return Err(Error::invalid("it is over the limit of 1 GiB").about(path.display()));
        }
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
    };
    let text = text.ok_or("it is not text; save it as UTF-8").in_input(path)?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
