//! What the harness does to any store's files, whichever backend wrote them.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;
use rustix::fs::{Advice, OFlags, fadvise, fcntl_setfl, syncfs};
use walkdir::{DirEntry, WalkDir};

use crate::base::error::{Context, Error, Result};
use crate::model::CacheState;
use crate::storage::Location;
use crate::sys::{cgroup, machine, os};

fn entries(store: &Path) -> Result<Vec<DirEntry>> {
    WalkDir::new(store).into_iter().collect::<Result<_, _>>().context(|| "cannot list the store")
}

fn files(store: &Path) -> Result<impl Iterator<Item = DirEntry>> {
    Ok(entries(store)?.into_iter().filter(|entry| entry.file_type().is_file()))
}

fn parent(store: &Path) -> &Path {
    store.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The sum of the files' lengths, and their number.
pub(crate) fn size(store: &Location) -> Result<(u64, u64)> {
    let files = store.files().context(|| format!("cannot list {store}"))?;
    Ok((files.iter().map(|(_, size)| size).sum(), files.len() as u64))
}

/// Syncs every file and folder of the store, and the folder that holds it.
pub(crate) fn sync(store: &Path) -> Result<()> {
    let entries = entries(store)?;
    // With all files on their way at once, a store of many does not wait for the disk once per file.
    let files = entries.par_iter().filter(|entry| entry.file_type().is_file()).map(DirEntry::path);
    files.try_for_each(|path| File::open(path).map(|file| os::start_writeback(&file)).at(path))?;
    let paths: Vec<&Path> = entries.iter().map(DirEntry::path).chain([parent(store)]).collect();
    paths.into_par_iter().try_for_each(|path| File::open(path).and_then(|file| file.sync_all()).at(path))
}

/// As [`sync`], on a thread of its own, which leaves the others to work meanwhile.
pub(crate) fn sync_alone(store: &Path) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().context(|| "cannot start a thread")?;
    pool.install(|| sync(store))
}

/// As [`sync`], and returns the CPU time that it took.
pub(crate) fn sync_costing(store: &Path) -> Result<u64> {
    let before = super::stopwatch::cpu_ns();
    sync(store).map(|()| super::stopwatch::cpu_ns() - before)
}

/// Waits for the disk to finish earlier work, which would otherwise be timed with the next trial.
pub(crate) fn settle(store: &Path) -> Result<()> {
    let folder = parent(store);
    syncfs(File::open(folder).at(folder)?).at(folder)
}

/// Touches and frees `size` bytes, for the page cache or a library to take next. A virtual machine hands idle
/// memory back to its host. A write that lands there can take twice as long, and a read ten times.
pub(super) fn wake_memory(size: u64) {
    let most = cgroup::memory_limit().map_or(u64::MAX, |limit| limit / 8).min(512 << 20);
    if let Ok(mut memory) = memmap2::MmapMut::map_anon(size.min(most) as usize) {
        // Huge pages only make this quicker.
        let _ = memory.advise(memmap2::Advice::HugePage);
        memory.chunks_mut(4096).for_each(|page| page[0] = 1);
        std::hint::black_box(&memory);
    }
}

/// Whether this process has any file of the store mapped into memory.
pub(crate) fn is_mapped(store: &Path) -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let store = store.canonicalize().unwrap_or_else(|_| store.to_owned());
    maps.lines()
        .filter_map(|line| line.find('/').map(|start| Path::new(&line[start..])))
        .any(|file| file.starts_with(&store))
}

pub(super) fn refuse_memory(store: &Path) -> Result<()> {
    match machine::file_system(store) {
        Some((kind, _)) if machine::is_memory(&kind) => Err(Error::unsupported(format!(
            "{kind} is memory, so it cannot be cold; pass --dir with a folder on a disk"
        ))),
        _ => Ok(()),
    }
}

pub(super) fn cached_share(store: &Path) -> Result<f64> {
    let (cached, all) = files(store)?.try_fold((0, 0), |(cached, all), file| {
        let pages = File::open(file.path()).and_then(|file| os::cached_pages(&file)).at(file.path())?;
        Ok::<_, Error>((cached + pages.0, all + pages.1))
    })?;
    Ok(cached as f64 / all.max(1) as f64)
}

/// Whether the kernel shows which of this file system's pages are cached. ZFS, for one, caches
/// files apart from the page cache, so that even a page that was just read looks absent.
fn cache_is_visible(store: &Path) -> Result<bool> {
    Ok(os::cached_pages(&probe_beside(store)?).is_ok_and(|(cached, _)| cached > 0))
}

/// Whether a store in `folder` can be made cold, and proven so.
pub(crate) fn can_prove_cold(folder: &Path) -> bool {
    let known = folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(".")).join("store");
    refuse_memory(&known).is_ok() && cache_is_visible(&known).unwrap_or(false)
}

/// A nameless file on the store's file system, with one page that was just written and read.
fn probe_beside(store: &Path) -> Result<File> {
    let folder = parent(store);
    let (file, mut page) = (tempfile::tempfile_in(folder).at(folder)?, [1; 4096]);
    file.write_all_at(&page, 0).and_then(|()| file.read_exact_at(&mut page, 0)).at(folder)?;
    Ok(file)
}

pub(super) fn allows_maps(store: &Path) -> Result<bool> {
    Ok(os::map(&probe_beside(store)?).is_ok())
}

pub(super) fn allows_direct_io(store: &Path) -> Result<bool> {
    Ok(fcntl_setfl(probe_beside(store)?, OFlags::DIRECT).is_ok())
}

/// Reads every file of the store, or asks the kernel to forget them.
pub(super) fn move_cache(store: &Path, state: CacheState) -> Result<()> {
    let mut buffer = vec![0; 1 << 20];
    for entry in files(store)? {
        let mut file = File::open(entry.path()).at(entry.path())?;
        match state {
            CacheState::Warm => while file.read(&mut buffer).at(entry.path())? > 0 {},
            CacheState::Cold => fadvise(&file, 0, None, Advice::DontNeed).at(entry.path())?,
        }
    }
    Ok(())
}

/// Drops the store's large files from the page cache, so that warming it reads them from the disk. The kernel caches a
/// file in pieces as large as the writes that made it, and large pieces are up to twice as quick to map. A warm read
/// would otherwise depend on how the store was written, which it does not once the machine has restarted.
pub(super) fn forget_how_it_was_written(store: &Path) -> Result<()> {
    const LARGE: u64 = 64 << 10;
    let mut large = files(store)?.filter(|file| file.metadata().is_ok_and(|file| file.len() > LARGE));
    large.try_for_each(|file| move_cache(file.path(), CacheState::Cold))
}

/// Puts the store wholly in or out of the page cache, proves it, and returns the share that is in.
/// Where the file system allows no proof, it tries all the same and returns `None`.
pub(super) fn set_cache(store: &Path, state: CacheState) -> Result<Option<f64>> {
    let visible = cache_is_visible(store)?;
    settle(store)?;
    if !visible {
        return move_cache(store, state).map(|()| None);
    }
    let mut share = 0.0;
    for attempt in 0.. {
        share = cached_share(store)?;
        match state {
            CacheState::Warm if share >= 0.99 => return Ok(Some(share)),
            CacheState::Cold if share == 0.0 => return Ok(Some(share)),
            _ if attempt == 4 => break,
            _ => move_cache(store, state)?,
        }
    }
    let hint = if state == CacheState::Warm {
        "use fewer --rows, or --cache cold"
    } else {
        "this file system keeps its own cache"
    };
    Err(Error::unsupported(format!(
        "the store cannot be made {state}: {:.1}% of it is in the page cache; {hint}",
        share * 100.0
    )))
}
