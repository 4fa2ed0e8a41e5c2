//! The limits that `ulimit` and batch schedulers put on this process.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process};
use signal_hook::consts::{SIGABRT, SIGBUS, SIGSEGV};

use super::{interrupt, os};
use crate::base::console::say;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text;

/// The variable that tells a process that [`supervise`] has started it.
const SUPERVISED: &str = "ARRAYBENCH_SUPERVISED";
/// The exit status of a Rust program that has panicked, as libraries do when they cannot start a thread.
const PANICKED: i32 = 101;

/// How many files one cache may keep open. The rest of the limit is for the inputs and for other caches.
pub(crate) fn files_to_keep_open() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 4)
}

/// The bytes that `ulimit -v` or `ulimit -d` let this process allocate.
pub(crate) fn address_space() -> Option<u64> {
    [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

/// Under a limit on address space, runs this command again as a child, and exits as the child does. Rust and the C
/// libraries abort when an allocation fails, and only another process can turn that into an error. `tidy` is called
/// after such a crash. Without a limit, and in the child, this returns at once.
pub(crate) fn supervise(tidy: impl FnOnce()) -> Result<()> {
    // The program of a unit test is not the command.
    let is_wanted = !cfg!(test) && std::env::var_os(SUPERVISED).is_none();
    let Some(limit) = address_space().filter(|_| is_wanted) else { return Ok(()) };
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(SUPERVISED, "1");
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() && limit < 16 << 30 {
        // glibc otherwise reserves 64 MiB of address space for each thread.
        command.env("MALLOC_ARENA_MAX", "2");
    }
    os::end_with_us(&mut command);
    interrupt::catch()?;
    let mut child = command.spawn().context(|| "cannot start a process")?;
    let mut is_told = false;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if !is_told && interrupt::check().is_err() {
            is_told = kill_process(Pid::from_child(&child), Signal::TERM).is_ok();
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    if let Some(code) = status.code().filter(|&code| code != PANICKED) {
        if code == 1 {
            // Libraries have many words for a failed allocation, and none of them names the limit.
            say!("If memory ran out: `ulimit -v` or `ulimit -d` limits this process to {}", text::bytes(limit));
        }
        std::process::exit(code);
    }
    tidy();
    if status.signal().is_some_and(|signal| ![SIGABRT, SIGBUS, SIGSEGV].contains(&signal)) {
        return Err(Error::new(ErrorKind::Interrupted, format!("it was ended by {status}")));
    }
    Err(Error::failed(format!(
        "it crashed, most likely out of memory under the limit of {} on address space; raise `ulimit -v` or \
         `ulimit -d`, or lower --memory, --batch, --chunk or --threads",
        text::bytes(limit)
    )))
}
