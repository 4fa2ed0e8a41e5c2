//! The operating-system calls that need `unsafe`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use memmap2::{Mmap, MmapOptions};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};

/// Maps a file that nothing changes while the map lives: a finished store or an input.
pub(crate) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: callers map finished stores and the user's inputs, which nothing may change while they are read.
    unsafe { Mmap::map(file) }
}

/// The path under which other processes can open a file, even a nameless one, for as long as this one has it open.
pub(crate) fn shared_path(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// As [`map`], with every page faulted in, so that no timed code pays for page faults.
pub(crate) fn map_populated(file: &File) -> io::Result<Mmap> {
    // SAFETY: as in `map`.
    unsafe { MmapOptions::new().populate().map(file) }
}

/// How many of the file's pages are in the page cache, and how many it has.
pub(crate) fn cached_pages(file: &File) -> io::Result<(usize, usize)> {
    let map = map(file)?;
    let mut pages = vec![0_u8; map.len().div_ceil(rustix::param::page_size())];
    // SAFETY: the range is one live mapping, and `pages` has a byte for each page of it.
    if !pages.is_empty() && unsafe { libc::mincore(map.as_ptr().cast_mut().cast(), map.len(), pages.as_mut_ptr()) } != 0
    {
        return Err(io::Error::last_os_error());
    }
    Ok((pages.iter().filter(|&&page| page & 1 == 1).count(), pages.len()))
}

/// Hands the allocator's free memory back to the kernel.
pub(crate) fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has the kernel start writing a file's dirty pages, without waiting for them. It is only a hint.
pub(crate) fn start_writeback(file: &File) {
    // SAFETY: the descriptor is open, and the call touches no memory of ours.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Raises the soft limit of open files to the hard one, for this process and its children. A run
/// holds descriptors for every case at once, and a reader may keep hundreds of chunks open.
pub(crate) fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused, a case that runs out says "Too many open files".
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Has the kernel kill the command's process when the calling thread ends.
pub(crate) fn end_with_us(command: &mut Command) {
    // SAFETY: the closure makes one system call, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Sets an environment variable if this is the only thread. Otherwise it does nothing, since another thread
/// could be reading the environment.
pub(crate) fn set_variable_if_alone(name: &str, value: &str) {
    if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        // SAFETY: this is the only thread, and it starts none meanwhile.
        unsafe { std::env::set_var(name, value) };
    }
}

/// The Python that the wheel is installed in. Its command, `python/wheel/scripts/arraybench`, names it.
pub(crate) fn installed_python() -> Option<std::path::PathBuf> {
    std::env::var_os("ARRAYBENCH_PYTHON").map(Into::into)
}
