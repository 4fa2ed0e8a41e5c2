//! The ranks of an MPI job, and the messages between rank 0 and each of the others.
//!
//! MPI waits by spinning, which would take a core from the workers. So one thread makes all MPI
//! calls, none of which blocks, and the rest of the program waits on channels.
#![cfg_attr(not(feature = "mpi"), expect(dead_code, reason = "only the message loop makes a `World`"))]

#[cfg(feature = "mpi")]
mod message_loop;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Context, Error, ErrorKind, Result};

/// How long a rank may take to stop its workers and delete its store.
pub(crate) const STOPPING: Duration = Duration::from_mins(5);

/// This process's place among those that `mpirun` or `srun` started together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch {
    pub rank: usize,
    pub size: usize,
    /// The names of the environment variables that gave `rank` and `size`.
    variables: [&'static str; 2],
}

impl std::fmt::Display for Launch {
    /// Names the variables, since a shell inside a Slurm job has them without the user's knowing.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rank, size, variables: [of_rank, of_size] } = self;
        write!(f, "{of_rank} and {of_size} make this process number {rank} of {size}; to work alone, unset {of_rank}")
    }
}

impl Launch {
    /// Reads the launcher's environment variables. Returns `None` unless the job has two or more ranks.
    pub(crate) fn detect() -> Option<Self> {
        // Open MPI, then MPICH and its kin, then Slurm. Slurm comes last, so that the variables of an `mpirun` inside a
        // Slurm allocation take precedence.
        let launchers = [
            ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
            ["PMI_RANK", "PMI_SIZE"],
            ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
        ];
        let number = |name| std::env::var(name).ok()?.parse().ok();
        let launch = launchers
            .into_iter()
            .find_map(|variables @ [rank, size]| Some(Self { rank: number(rank)?, size: number(size)?, variables }));
        launch.filter(|launch| launch.size > 1 && launch.rank < launch.size)
    }

    /// Refuses a process that may be alone. The shell of `srun --pty` is a rank, and hands its variables to every
    /// command that is typed there, although no other rank runs that command.
    pub(crate) fn refuse_shell(&self) -> Result<()> {
        let parent = std::fs::read_to_string(format!("/proc/{}/comm", std::os::unix::process::parent_id()));
        let is_launched = self.variables[0].starts_with("OMPI")
            || parent.is_ok_and(|name| ["slurmstepd", "hydra_pmi_proxy"].contains(&name.trim()));
        if is_launched || std::env::var_os("SLURM_PTY_PORT").is_none() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "SLURM_PTY_PORT says that this is the shell of `srun --pty`, where no other rank would write the other \
             rows. {self}; if all ranks do run this command, pass --job I/N, or unset SLURM_PTY_PORT"
        )))
    }
}

/// What planning needs to know of the ranks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranks {
    pub count: usize,
    pub nodes: usize,
    /// The cores that a rank has to itself, on the machine where they are fewest.
    pub cores: usize,
}

enum Outgoing {
    Send(usize, Vec<u8>),
    /// Wakes the message loop, because another thread has begun to wait for a message.
    Wake,
    /// Gives up on the given rank, which is alive but stuck.
    Abandon(usize),
    /// This rank has finished. The error is there if it failed.
    Leave(Option<Error>),
}

/// The state that the message loop's thread shares with the rest of the program.
#[derive(Default)]
struct Shared {
    listening: AtomicBool,
    /// The first failure of another rank.
    failure: OnceLock<Error>,
}

pub(crate) struct World {
    pub rank: usize,
    pub ranks: Ranks,
    outbox: Sender<Outgoing>,
    /// The messages received, indexed by the sender's rank. A channel closes when its rank has left.
    inboxes: Vec<Receiver<Vec<u8>>>,
    shared: Arc<Shared>,
    message_loop: JoinHandle<()>,
}

impl World {
    /// Starts MPI, runs `work`, and finalizes MPI. An error on any rank is sent to rank 0, and only rank 0 returns it.
    #[cfg(feature = "mpi")]
    pub(crate) fn with<T: Default>(launch: Launch, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let world = message_loop::start(launch)?;
        let result = work(&world);
        let _ = world.outbox.send(Outgoing::Leave(result.as_ref().err().cloned()));
        world.message_loop.join().map_err(|_| Error::failed("MPI failed"))?;
        match (world.rank, world.shared.failure.get()) {
            (0, Some(failure)) if result.as_ref().err().is_none_or(|own| own.kind() == ErrorKind::Interrupted) => {
                Err(failure.clone())
            }
            (0, _) => result,
            _ => Ok(T::default()),
        }
    }

    #[cfg(not(feature = "mpi"))]
    pub(crate) fn with<T>(launch: Launch, _: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        Err(Error::invalid(format!("the build has no MPI; build with --features mpi. {launch}")))
    }

    pub(crate) fn send(&self, rank: usize, message: &impl Serialize) -> Result<()> {
        let message = serde_json::to_vec(message).context(|| "a message to another rank")?;
        self.outbox.send(Outgoing::Send(rank, message)).context(|| "MPI")
    }

    /// Gives up on a rank, which ends the job.
    pub(crate) fn abandon(&self, rank: usize) {
        let _ = self.outbox.send(Outgoing::Abandon(rank));
    }

    /// The next message from `rank`, if one comes within `patience`.
    ///
    /// Once `rank` has left, the call fails with `Interrupted`, as after Ctrl-C, which ends the run in good order.
    pub(crate) fn receive<T: DeserializeOwned>(&self, rank: usize, patience: Duration) -> Result<Option<T>> {
        self.shared.listening.store(!patience.is_zero(), Ordering::Relaxed);
        let _ = self.outbox.send(Outgoing::Wake);
        let message = self.inboxes[rank].recv_timeout(patience);
        self.shared.listening.store(false, Ordering::Relaxed);
        match message {
            Ok(message) => serde_json::from_slice(&message).context(|| format!("rank {rank} runs another build")),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::new(ErrorKind::Interrupted, format!("rank {rank} has left")))
            }
        }
    }
}
