//! Starting workers. Tests put fakes behind these traits, and so need no process and no benchmark.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use super::protocol::{Order, Reply, VERSION, WORKER_FLAG};
use crate::base::error::{Error, ErrorKind, Result};
use crate::storage::s3::Access;
use crate::sys::child::Child;
use crate::sys::clock::Deadline;
use crate::sys::machine::{self, RunInfo};

/// The machine on which cases run.
pub(crate) trait Host {
    /// The build of arraybench at `path`, or with none, the running one.
    fn build(&self, path: Option<&Path>) -> Rc<dyn Build>;

    /// The machine as records describe it. `order` is that of the run's trials.
    fn describe(&self, order: &str) -> RunInfo;
}

pub(crate) type Started = (Box<dyn Worker>, Vec<String>);

/// A program that can be a worker.
pub(crate) trait Build {
    /// A worker that has greeted us, and the names of its backends. `access` is for a store on S3. With
    /// `as_program`, it keeps the allocator's defaults.
    fn start(&self, access: Option<&Access>, as_program: bool, deadline: Deadline) -> Result<Started>;

    /// Checks that it is a worker of our protocol, and returns the names of its backends.
    fn backends(&self) -> Result<Vec<String>> {
        self.start(None, false, Deadline::after(Duration::from_secs(30))).map(|(_, backends)| backends)
    }
}

/// One worker, as its parent holds it. It ends when it is dropped.
pub(crate) trait Worker {
    fn send(&mut self, order: &Order) -> Result<()>;

    /// The next reply. An error that the worker reports becomes ours.
    fn receive(&mut self, deadline: Deadline) -> Result<Reply>;

    /// Stops its process, or lets it go on.
    fn set_paused(&self, _paused: bool) {}
}

/// The environment variables that workers do not get. TileDB would take settings from them, which
/// no record would show.
pub(crate) fn withheld_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| name.as_encoded_bytes().starts_with(b"TILEDB_"))
}

pub(crate) struct ThisMachine;

impl Host for ThisMachine {
    fn build(&self, path: Option<&Path>) -> Rc<dyn Build> {
        // This link stays good if a rebuild replaces the running file.
        Rc::new(Executable(path.unwrap_or(Path::new("/proc/self/exe")).to_owned()))
    }

    fn describe(&self, order: &str) -> RunInfo {
        RunInfo::detect(order)
    }
}

/// A build of arraybench, or a script that starts one.
struct Executable(PathBuf);

impl Build for Executable {
    fn start(&self, access: Option<&Access>, as_program: bool, deadline: Deadline) -> Result<Started> {
        let Self(path) = self;
        let link = path.read_link().ok().filter(|_| path.starts_with("/proc"));
        let mut command = Command::new(path);
        // In a group of its own it is spared the terminal's Ctrl-C, and can be killed with its children.
        command.arg0(link.as_ref().unwrap_or(path)).arg(WORKER_FLAG).process_group(0);
        // A backtrace would push a panic's message out of the failed row.
        command.env("RUST_BACKTRACE", "0").envs(machine::ALLOCATOR.into_iter().filter(|_| !as_program));
        for name in withheld_variables() {
            command.env_remove(name);
        }
        if let Some(access) = access {
            access.hand_to(&mut command);
        }
        let mut child = Child::spawn(command, deadline.limit)?;
        match Worker::receive(&mut child, deadline)? {
            Reply::Hello { protocol: VERSION, backends } => Ok((Box::new(child), backends)),
            Reply::Hello { protocol, .. } => Err(Error::invalid(format!(
                "{} speaks worker protocol {protocol}, and this build speaks {VERSION}; use builds of the same protocol",
                path.display()
            ))),
            _ => Err(Error::failed("the worker did not greet its parent")),
        }
    }
}

impl Worker for Child {
    fn set_paused(&self, paused: bool) {
        Child::set_paused(self, paused);
    }

    fn send(&mut self, order: &Order) -> Result<()> {
        Child::send(self, order)
    }

    fn receive(&mut self, deadline: Deadline) -> Result<Reply> {
        // Bad input was refused before any worker started, so here it is a failed case.
        Child::receive(self, deadline)
            .map_err(|error| if error.kind() == ErrorKind::Invalid { Error::failed(error) } else { error })
    }
}
