//! A child process that exchanges lines of JSON with us, over a socket that is its standard input. The messages do not
//! use standard output, since C libraries and users' code print there.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind as Io, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::clock::Deadline;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text;

/// How often a waiting parent looks for Ctrl-C and at the clock.
pub(crate) const TICK: Duration = Duration::from_millis(200);

/// What a child answers: an error of any kind, or else what was expected.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer<T> {
    Error {
        kind: ErrorKind,
        message: String,
    },
    #[serde(untagged)]
    Reply(T),
}

/// Sends one message, from either end.
pub(crate) fn send(mut socket: impl Write, message: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

/// A running child process. Dropping this value kills the process, and its process group if it leads one.
pub(crate) struct Child {
    process: std::process::Child,
    socket: BufReader<UnixStream>,
    /// An in-memory file that collects the child's standard output and standard error.
    log: File,
}

impl Child {
    /// Starts `command`. `limit` is the longest that a send may block while the child is not reading.
    pub(crate) fn spawn(mut command: Command, limit: Duration) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TICK))?;
        ours.set_write_timeout(Some(limit))?;
        let log = File::from(memfd_create("arraybench-log", MemfdFlags::CLOEXEC).context(|| "cannot start a worker")?);
        let path = PathBuf::from(command.get_program());
        let child = command.stdin(OwnedFd::from(theirs)).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn();
        let child = child.context(|| format!("cannot start {}", path.display()))?;
        log::debug!("started {} as process {}", path.display(), child.id());
        // `command` still holds the child's end of the socket. While that is open, we see no EOF if the child dies.
        drop(command);
        Ok(Self { process: child, socket: BufReader::new(ours), log })
    }

    pub(crate) fn send(&mut self, message: &impl Serialize) -> Result<()> {
        send(self.socket.get_ref(), message).map_err(|_| self.cause_of_refusal())
    }

    /// Sends bytes whose length the last message gave.
    pub(crate) fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.socket.get_ref().write_all(bytes).map_err(|_| self.cause_of_refusal())
    }

    /// Waits for the next reply. An error that the child reports is returned as an `Error` of the same kind.
    pub(crate) fn receive<T: DeserializeOwned>(&mut self, deadline: Deadline) -> Result<T> {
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
            Answer::Error { kind, message } => Err(Error::new(kind, message)),
            Answer::Reply(reply) => Ok(reply),
        }
    }

    /// Stops the process, or lets it go on. One that has died shows in the next reply.
    pub(crate) fn set_paused(&self, paused: bool) {
        let _ = kill_process(Pid::from_child(&self.process), if paused { Signal::STOP } else { Signal::CONT });
    }

    /// The lines in the last `size` bytes that the child printed.
    fn last_printed(&self, size: usize) -> Vec<String> {
        let mut tail = vec![0; size];
        let start = self.log.metadata().map_or(0, |log| log.len().saturating_sub(size as u64));
        let read = self.log.read_at(&mut tail, start).unwrap_or(0);
        let lines = String::from_utf8_lossy(&tail[..read]);
        lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(text::printable).collect()
    }

    /// Whether the child has exited. The child is left unreaped, so that the id of its process group cannot be reused
    /// before `kill` signals that group.
    fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.process)), options), Ok(None))
    }

    fn kill(&mut self) -> Option<std::process::ExitStatus> {
        // `waitid` fails for a child that is already reaped. Its id may have been reused, so it gets no signal.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if waitid(WaitId::Pid(Pid::from_child(&self.process)), options).is_ok() {
            let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
            // Killing the group misses a child that leads no group.
            let _ = self.process.kill();
        }
        self.process.wait().ok()
    }

    /// Why a send failed. The child may have reported an error and left before that was read.
    fn cause_of_refusal(&mut self) -> Error {
        let error = |line: String| match serde_json::from_str(&line).ok()? {
            Answer::<serde_json::Value>::Error { kind, message } => Some(Error::new(kind, message)),
            Answer::Reply(_) => None,
        };
        let reported = (&mut self.socket).lines().map_while(std::io::Result::ok).find_map(error);
        reported.unwrap_or_else(|| self.cause_of_death())
    }

    fn cause_of_death(&mut self) -> Error {
        // The socket closes a moment before the exit status is there.
        let patience = Instant::now() + Duration::from_secs(2);
        while !self.has_exited() && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(5));
        }
        let status = self.kill().map_or_else(|| "no status".to_owned(), |status| status.to_string());
        let printed = self.last_printed(600).into_iter().filter(|line| !line.contains("RUST_BACKTRACE"));
        match itertools::join(printed, " ") {
            said if said.is_empty() => Error::failed(format!("the worker crashed ({status})")),
            said => Error::failed(format!("the worker crashed ({status}): {said}")),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        if log::log_enabled!(log::Level::Debug) {
            self.last_printed(16 << 10)
                .iter()
                .for_each(|line| log::debug!("process {} printed: {line}", self.process.id()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_send_to_a_child_that_has_left_gives_the_error_that_it_reported() {
        let said = Answer::<()>::Error { kind: Error::failed("").kind(), message: "wrong data".to_owned() };
        let mut command = Command::new("sh");
        command.args(["-c", r#"printf '%s\n' 1 "$0" >&0"#, &serde_json::to_string(&said).unwrap()]);
        let mut child = Child::spawn(command, Duration::from_secs(1)).unwrap();
        while !child.has_exited() {
            std::thread::yield_now();
        }
        assert_eq!(child.send(&1).unwrap_err().to_string(), "wrong data");
    }
}
