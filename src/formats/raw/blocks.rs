//! Writing a file as fast as the disk takes it.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use crate::sys::os;

/// The size of a huge page. The kernel caches a block that is written at once in one piece, which is quicker to
/// fill and to write back than many small ones.
const BLOCK: usize = 2 << 20;

/// Writes whole, aligned blocks.
pub(super) struct BlockWriter {
    file: BufWriter<File>,
    /// How far the file reaches into its last block.
    filled: usize,
    /// Whether the disk takes each block while the next is copied. Otherwise it idles until the final sync, and a
    /// library that syncs as it goes can finish sooner.
    writes_back: bool,
}

impl BlockWriter {
    /// `file` is open to append to.
    pub(super) fn new(file: File, writes_back: bool) -> io::Result<Self> {
        let filled = file.metadata()?.len() as usize % BLOCK;
        Ok(Self { file: BufWriter::with_capacity(BLOCK, file), filled, writes_back })
    }
}

impl Write for BlockWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(BLOCK - self.filled)];
        self.file.write_all(part)?;
        self.filled = (self.filled + part.len()) % BLOCK;
        if self.filled == 0 {
            self.file.flush()?;
            if self.writes_back {
                os::start_writeback(self.file.get_ref());
            }
        }
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_grows_by_whole_blocks_wherever_it_started() {
        let bytes: Vec<u8> = (0..5_000_000_u32).map(|at| (at % 251) as u8).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().write_all(&bytes[..100]).unwrap();
        let mut writer = BlockWriter::new(file.as_file().try_clone().unwrap(), true).unwrap();
        let length_after = |part| writer.write_all(part).and_then(|()| file.path().metadata()).unwrap().len() as usize;
        let lengths: Vec<_> = bytes[100..].chunks(1_500_000).map(length_after).collect();
        assert_eq!(lengths, [100, BLOCK, 2 * BLOCK, 2 * BLOCK]);
        writer.flush().unwrap();
        assert!(std::fs::read(file.path()).unwrap() == bytes);
    }
}
