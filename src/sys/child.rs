//! A child process that exchanges lines of JSON with us, over a socket that is its standard input. The messages do not
//! use standard output, since C libraries and users' code print there.

use std::io::{BufRead, BufReader, ErrorKind as Io, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::clock::Deadline;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text;

/// How often a waiting parent looks for Ctrl-C and at the clock.
pub(crate) const TICK: Duration = Duration::from_millis(200);

/// How much of a child's output is kept, from its end.
const KEPT_OUTPUT: usize = 16 << 10;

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

/// Waits a moment for something that is about to happen.
fn wait_briefly(has_happened: impl Fn() -> bool) {
    let patience = Instant::now() + Duration::from_secs(2);
    while !has_happened() && Instant::now() < patience {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The end of what a child has printed. A thread reads all the time, so that the child never waits on a full pipe.
struct Output {
    tail: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Output {
    fn collect(mut pipe: impl Read + Send + 'static) -> std::io::Result<Self> {
        let tail = Arc::<Mutex<Vec<u8>>>::default();
        let shared = Arc::clone(&tail);
        let read = move || {
            let mut buffer = vec![0; KEPT_OUTPUT];
            loop {
                let size = match pipe.read(&mut buffer) {
                    Err(error) if error.kind() == Io::Interrupted => continue,
                    Ok(0) | Err(_) => return,
                    Ok(size) => size,
                };
                let mut tail = shared.lock().unwrap_or_else(PoisonError::into_inner);
                let excess = (tail.len() + size).saturating_sub(KEPT_OUTPUT);
                tail.drain(..excess);
                tail.extend_from_slice(&buffer[..size]);
            }
        };
        // A run has a thread for each of its cases, and the usual stacks would count against `ulimit -v`.
        Ok(Self { tail, reader: std::thread::Builder::new().stack_size(128 << 10).spawn(read)? })
    }

    /// The lines in the last `size` bytes, of a child that has ended.
    fn last_lines(&self, size: usize) -> Vec<String> {
        wait_briefly(|| self.reader.is_finished());
        let tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = String::from_utf8_lossy(&tail[tail.len().saturating_sub(size)..]);
        lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(text::printable).collect()
    }
}

/// A running child process. Dropping this value kills the process, and its process group if it leads one.
pub(crate) struct Child {
    process: std::process::Child,
    socket: BufReader<UnixStream>,
    /// Its standard output and standard error.
    output: Output,
    /// Whether it ends its descendants and then itself when we hang up, and so gets a moment for that before it is killed.
    pub cleans_up: bool,
}

impl Child {
    /// Starts `command`. `limit` is the longest that a send may block while the child is not reading.
    pub(crate) fn spawn(mut command: Command, limit: Duration) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TICK))?;
        ours.set_write_timeout(Some(limit))?;
        let (reader, writer) = std::io::pipe()?;
        let output = Output::collect(reader).context(|| "cannot start a worker")?;
        let path = PathBuf::from(command.get_program());
        let child = command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer).spawn();
        let child = child.context(|| format!("cannot start {}", path.display()))?;
        log::debug!("started {} as process {}", path.display(), child.id());
        // `command` still holds the child's end of the socket. While that is open, we see no EOF if the child dies.
        drop(command);
        Ok(Self { process: child, socket: BufReader::new(ours), output, cleans_up: false })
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

    /// Whether the child has exited. The child is left unreaped, so that the id of its process group cannot be reused
    /// before `kill` signals that group.
    fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.process)), options), Ok(None))
    }

    fn kill(&mut self) -> Option<std::process::ExitStatus> {
        if self.cleans_up && self.socket.get_ref().shutdown(Shutdown::Both).is_ok() {
            wait_briefly(|| self.has_exited());
        }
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
        wait_briefly(|| self.has_exited());
        let status = self.kill().map_or_else(|| "no status".to_owned(), |status| status.to_string());
        let printed = self.output.last_lines(600).into_iter().filter(|line| !line.contains("RUST_BACKTRACE"));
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
            self.output
                .last_lines(KEPT_OUTPUT)
                .iter()
                .for_each(|line| log::debug!("process {} printed: {line}", self.process.id()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_what_a_child_prints_is_kept() {
        let mut command = Command::new("sh");
        command.args(["-c", "yes | head -c 30000000; echo last words >&2"]);
        let mut child = Child::spawn(command, Duration::from_secs(1)).unwrap();
        assert!(child.receive::<u8>(Deadline::never()).unwrap_err().to_string().ends_with("y y last words"));
        assert_eq!(child.output.tail.lock().unwrap().len(), KEPT_OUTPUT);
    }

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
