//! What the Rust examples share: random rows, and a timer round their `write` and their reads. It uses no storage library.
//!
//! Usage: `EXAMPLE NEW_PATH [ROWS]`. It checks every row, prints the milliseconds of each trial, and removes the store.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rand::{Rng, SeedableRng};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The rows in a batch and in a chunk.
pub(crate) const CHUNK: usize = 7000;
/// Each field's name and the shape of one row, in bytes.
pub(crate) const FIELDS: [(&str, &[u64]); 2] = [("image", &[28, 28]), ("label", &[])];
pub(crate) const ROW_SIZES: [usize; 2] = [784, 1];

/// All rows of each field.
pub(crate) type Columns = [&'static [u8]; 2];

fn entries(path: &Path) -> Result<Vec<PathBuf>> {
    walkdir::WalkDir::new(path).into_iter().map(|entry| Ok(entry?.into_path())).collect()
}

fn remove(path: &Path) -> Result {
    Ok(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?)
}

/// `open` returns a function that reads the given rows of each field into the buffers.
pub(crate) fn run<R: FnMut(&[u64], [&mut [u8]; 2]) -> Result>(
    write: impl Fn(&Path, Columns) -> Result,
    open: impl Fn(&Path) -> Result<R>,
) -> Result {
    let path = std::path::absolute(std::env::args_os().nth(1).ok_or("name a path for the store")?)?;
    let rows: usize = std::env::args().nth(2).map_or(Ok(70_000), |rows| rows.parse())?;
    if path.symlink_metadata().is_ok() || rows == 0 {
        return Err("the path must be new, and the rows 1 or more".into());
    }
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let columns: Columns = ROW_SIZES.map(|size| {
        let bytes = vec![0; rows * size].leak();
        random.fill_bytes(bytes);
        &*bytes
    });
    let shuffle: Vec<u64> = (0..6400).map(|_| random.next_u64() % rows as u64).collect();
    let every_row: Vec<u64> = (0..rows as u64).cycle().take(rows.next_multiple_of(64)).collect();

    // The first trial is a warm-up, which reads back every row.
    for trial in 0..4 {
        let requests = if trial == 0 { &every_row } else { &shuffle };
        let mut found = ROW_SIZES.map(|size| vec![1; requests.len() * size]);
        rustix::fs::syncfs(File::open(path.parent().unwrap_or(&path))?)?;
        let start = Instant::now();
        write(&path, columns)?;
        entries(&path)?.iter().try_for_each(|entry| File::open(entry)?.sync_all())?;
        let written = start.elapsed();

        // Reads are warm, and direct I/O leaves nothing in the page cache.
        for file in entries(&path)?.iter().filter(|entry| entry.is_file()) {
            std::io::copy(&mut File::open(file)?, &mut std::io::sink())?;
        }

        let start = Instant::now();
        let mut read = open(&path)?;
        let [images, labels] = &mut found;
        for ((rows, images), labels) in requests.chunks(64).zip(images.chunks_mut(64 * 784)).zip(labels.chunks_mut(64))
        {
            read(rows, [images, labels])?;
        }
        let shuffled = start.elapsed();
        drop(read);
        remove(&path)?;

        for ((found, column), size) in found.iter().zip(columns).zip(ROW_SIZES) {
            if !requests.iter().map(|&row| &column[row as usize * size..][..size]).eq(found.chunks(size)) {
                return Err("the rows differ from what was written".into());
            }
        }
        if trial > 0 {
            println!("write {:.3}\nshuffle {:.3}", written.as_secs_f64() * 1e3, shuffled.as_secs_f64() * 1e3);
        }
    }
    Ok(())
}
