//! Running the user's program with its own input and output, and taking in its records meanwhile.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use itertools::Itertools;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::hook::{Hook, Steering};
use super::trace::{Kernel, Trace};
use crate::base::error::{Context, Error, Result};
use crate::sys::{clock, interrupt, machine};

const POLL: Duration = Duration::from_millis(100);
/// A signal to our process group has reached the program too. It gets this long to end before we pass one on.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Run {
    pub trace: Trace,
    pub exit_code: i32,
    pub was_interrupted: bool,
    pub started: SystemTime,
    pub seconds: f64,
    /// Where it found its standard input, if that is a file.
    pub input_start: Option<u64>,
}

/// What this process has read and written, with all of its children that have ended.
fn kernel_counts() -> Kernel {
    let counts = fs::read_to_string("/proc/self/io").unwrap_or_default();
    let count = |key| machine::entry(&counts, key).and_then(|number| number.parse().ok()).unwrap_or(0);
    Kernel { read: count("rchar"), written: count("wchar") }
}

/// The field of `/proc/PID/stat` at this place after the command's name.
fn status_field(process: &str, place: usize) -> Option<i32> {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    status.rsplit_once(')')?.1.split_whitespace().nth(place)?.parse().ok()
}

/// Whether a terminal sends its Ctrl-C to our process group.
fn is_in_foreground() -> bool {
    status_field("self", 2) == status_field("self", 5)
}

/// Does what Ctrl-C does: it signals `root` and those below it that are in its process group.
fn interrupt_all(root: Pid) {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_ours = status_field(&name, 2) == status_field("self", 2);
        Some((status_field(&name, 1).filter(|_| is_ours)?, name.parse::<i32>().ok()?))
    });
    let children = processes.into_group_map();
    let mut left = vec![root.as_raw_nonzero().get()];
    while let Some(process) = left.pop() {
        left.extend(children.get(&process).into_iter().flatten());
        let _ = Pid::from_raw(process).map(|process| kill_process(process, Signal::INT));
    }
}

/// Takes in and deletes each file of records that is complete. That is all of them once the program `has_ended`.
fn take_in(folder: &Path, trace: &mut Trace, has_ended: bool) -> Result<()> {
    let named = |path: PathBuf| {
        let (process, time) = path.file_name()?.to_str()?.split_once('-')?;
        Some((process.parse::<u32>().ok()?, time.parse::<u64>().ok()?, path))
    };
    let list = || Ok::<_, Error>(fs::read_dir(folder).at(folder)?.flatten().filter_map(|entry| named(entry.path())));
    // A process that was gone before its files are listed has no others.
    let processes = list()?.map(|(process, ..)| process).unique();
    let gone = processes.filter(|process| has_ended || !Path::new(&format!("/proc/{process}")).exists()).collect_vec();
    let files = list()?.sorted_by_key(|&(_, time, _)| time).collect_vec();
    for (place, (process, _, path)) in files.iter().enumerate() {
        let is_last = files[place + 1..].iter().all(|(other, ..)| other != process);
        if is_last && !gone.contains(process) {
            continue;
        }
        trace.take_in(*process, &fs::read(path).at(path)?);
        fs::remove_file(path).at(path)?;
        if is_last {
            trace.forget(*process);
        }
    }
    Ok(())
}

pub(super) fn run(
    command: &[OsString],
    hook: &Hook,
    steering: Option<&Steering>,
    stop_after: Option<Duration>,
) -> Result<Run> {
    let records = hook.records(steering)?;
    let mut program = Command::new(&command[0]);
    program.args(&command[1..]).env("PYTHONPATH", hook.python_path()).env("ARRAYBENCH_TRACE", records.path());
    let input_start = rustix::fs::tell(std::io::stdin()).ok();
    let started = SystemTime::now();
    let start = clock::monotonic_ns();
    let mut trace = Trace::new(start);
    let mut child =
        program.spawn().context(|| format!("cannot start {}", command[0].display())).map_err(Error::invalid)?;
    let process = Pid::from_child(&child);

    // The program is left unreaped here, since reaping it adds its counts to ours.
    let (ended, end) = mpsc::channel();
    std::thread::spawn(move || {
        let wait = || waitid(WaitId::Pid(process), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let _ = rustix::io::retry_on_intr(wait);
        ended.send(clock::monotonic_ns())
    });
    let mut stop_at = stop_after.map(|time| Instant::now() + time);
    let mut was_interrupted = false;
    let mut fault = Ok(());
    let end = loop {
        match end.recv_timeout(POLL) {
            Ok(end) => break end,
            Err(RecvTimeoutError::Disconnected) => break clock::monotonic_ns(),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if interrupt::take() {
            was_interrupted = true;
            let soon = (!is_in_foreground()).then(|| Instant::now() + PATIENCE);
            stop_at = stop_at.into_iter().chain(soon).min();
        }
        if stop_at.take_if(|time| Instant::now() >= *time).is_some() {
            was_interrupted = true;
            interrupt_all(process);
        }
        // A fault of ours waits until the program has ended.
        fault = fault.and(take_in(records.path(), &mut trace, false));
    };
    was_interrupted |= interrupt::take();

    let before = kernel_counts();
    let status = child.wait()?;
    let after = kernel_counts();
    fault.and(take_in(records.path(), &mut trace, true))?;
    trace.finish(end, Kernel { read: after.read - before.read, written: after.written - before.written });
    let exit_code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
    Ok(Run { started, seconds: trace.timeline.seconds(), trace, exit_code, was_interrupted, input_start })
}
