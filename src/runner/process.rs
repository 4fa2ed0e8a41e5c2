//! One worker process, as its parent holds it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind as Io};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::protocol::{Order, Reply, VERSION, WORKER_FLAG, send};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::storage::s3::Access;
use crate::sys::{interrupt, machine, os};

/// How often a waiting parent looks for Ctrl-C and at the clock.
pub(super) const TICK: Duration = Duration::from_millis(200);

/// The environment variables that workers do not get. TileDB would take settings from them, which
/// no record would show.
pub(crate) fn withheld_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| name.as_encoded_bytes().starts_with(b"TILEDB_"))
}

/// A program that can be a worker.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
}

impl Program {
    /// The running build. The link stays good if a rebuild replaces the file.
    pub(crate) fn this() -> Self {
        Self::build(Path::new("/proc/self/exe"))
    }

    /// A build of arraybench, or a script that starts one.
    pub(crate) fn build(path: &Path) -> Self {
        Self { path: path.to_owned(), arguments: vec![WORKER_FLAG.into()] }
    }

    /// Checks that it is a worker of our protocol, and returns the names of its backends.
    pub(crate) fn backends(&self) -> Result<Vec<String>> {
        Process::start(self, None, Deadline::after(Duration::from_secs(30))).map(|(_, backends)| backends)
    }
}

/// The moment at which a case has used up its time.
#[derive(Clone, Copy)]
pub(super) struct Deadline<'a> {
    pub at: Instant,
    pub limit: Duration,
    /// Called at each tick of a wait, and fails to end the wait early.
    pub give_way: Option<&'a dyn Fn() -> Result<()>>,
}

pub(super) struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
    /// Its standard output and error.
    log: File,
}

impl Process {
    /// A greeted worker, and the names of its backends.
    pub(super) fn start(program: &Program, access: Option<&Access>, deadline: Deadline) -> Result<(Self, Vec<String>)> {
        let link = program.path.read_link().ok().filter(|_| program.path.starts_with("/proc"));
        let mut command = Command::new(&program.path);
        // In a group of its own it is spared the terminal's Ctrl-C, and can be killed with its children.
        command.arg0(link.as_ref().unwrap_or(&program.path)).args(&program.arguments).process_group(0);
        // A backtrace would push a panic's message out of the row.
        command.envs(machine::ALLOCATOR).env("RUST_BACKTRACE", "0");
        for name in withheld_variables() {
            command.env_remove(name);
        }
        if let Some(access) = access {
            access.hand_to(&mut command);
        }
        Self::greet(command, deadline)
    }

    /// As [`Process::start`], from inside a worker, whose group and environment it shares.
    pub(super) fn start_helper(mut command: Command, deadline: Deadline) -> Result<(Self, Vec<String>)> {
        os::end_with_us(&mut command);
        Self::greet(command, deadline)
    }

    fn greet(mut command: Command, deadline: Deadline) -> Result<(Self, Vec<String>)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TICK))?;
        ours.set_write_timeout(Some(deadline.limit))?;
        let log = File::from(memfd_create("arraybench-log", MemfdFlags::CLOEXEC).context(|| "cannot start a worker")?);
        let path = PathBuf::from(command.get_program());
        let child = command.stdin(OwnedFd::from(theirs)).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn();
        let child = child.context(|| format!("cannot start {}", path.display()))?;
        // It holds the worker's end of the socket, which would hide the worker's death.
        drop(command);
        let mut process = Self { child, socket: BufReader::new(ours), log };
        match process.receive(deadline)? {
            Reply::Hello { protocol: VERSION, backends } => Ok((process, backends)),
            Reply::Hello { protocol, .. } => Err(Error::invalid(format!(
                "{} speaks worker protocol {protocol}, and this build speaks {VERSION}; use builds of the same protocol",
                path.display()
            ))),
            _ => Err(Error::failed("the worker did not greet its parent")),
        }
    }

    pub(super) fn send(&mut self, order: &Order) -> Result<()> {
        send(self.socket.get_ref(), order).map_err(|_| self.cause_of_death())
    }

    /// The next reply. An error that the worker reports becomes ours.
    pub(super) fn receive(&mut self, deadline: Deadline) -> Result<Reply> {
        let mut line = Vec::new();
        loop {
            match self.socket.read_until(b'\n', &mut line) {
                Ok(_) if line.ends_with(b"\n") => break,
                Err(error) if matches!(error.kind(), Io::WouldBlock | Io::TimedOut) && !self.has_exited() => {
                    deadline.check()?;
                    deadline.give_way.map_or(Ok(()), |give_way| give_way())?;
                }
                _ => return Err(self.cause_of_death()),
            }
        }
        deadline.check()?;
        match serde_json::from_slice(&line).context(|| "the worker's reply makes no sense")? {
            // Bad input was refused before any worker started, so here it is a failed case.
            Reply::Error { kind: ErrorKind::Invalid, message } => Err(Error::failed(message)),
            Reply::Error { kind, message } => Err(Error::new(kind, message)),
            reply => Ok(reply),
        }
    }

    /// It leaves the process unreaped, so that its group's number cannot pass to another.
    fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    fn kill(&mut self) -> Option<std::process::ExitStatus> {
        // Once reaped it is no child of ours any more, which `waitid` reports as an error.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if waitid(WaitId::Pid(Pid::from_child(&self.child)), options).is_ok() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            // A helper leads no group.
            let _ = self.child.kill();
        }
        self.child.wait().ok()
    }

    fn cause_of_death(&mut self) -> Error {
        // The socket closes a moment before the exit status is there.
        let patience = Instant::now() + Duration::from_secs(2);
        while !self.has_exited() && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(5));
        }
        let status = self.kill().map_or_else(|| "no status".to_owned(), |status| status.to_string());
        let mut tail = [0; 600];
        let start = self.log.metadata().map_or(0, |log| log.len().saturating_sub(tail.len() as u64));
        let size = self.log.read_at(&mut tail, start).unwrap_or(0);
        let said = String::from_utf8_lossy(&tail[..size]);
        let lines = said.lines().map(str::trim).filter(|line| !line.is_empty() && !line.contains("RUST_BACKTRACE"));
        match itertools::join(lines, " ") {
            said if said.is_empty() => Error::failed(format!("the worker crashed ({status})")),
            said => Error::failed(format!("the worker crashed ({status}): {said}")),
        }
    }
}

pub(super) fn out_of_turn() -> Error {
    Error::failed("the worker replied out of turn")
}

impl Deadline<'_> {
    pub(super) fn after(limit: Duration) -> Self {
        Self { at: Instant::now() + limit, limit, give_way: None }
    }

    pub(super) fn left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    pub(super) fn check(self) -> Result<()> {
        interrupt::check()?;
        if Instant::now() < self.at {
            return Ok(());
        }
        Err(Error::failed(format!(
            "it timed out after {} s; if the case is only slow, raise --timeout, or --budget in advise",
            self.limit.as_secs_f64()
        )))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
