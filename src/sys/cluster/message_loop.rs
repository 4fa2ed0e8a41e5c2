//! The one thread that calls MPI. It carries messages, and finds out when a rank has gone silent.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, MatchedReceiveVec, Source};

use super::{Launch, Outgoing, Ranks, STOPPING, Shared, World};
use crate::base::console::say;
use crate::base::error::{Error, ErrorKind, Result};
use crate::sys::machine;

/// How often the loop polls MPI: `EAGER` while another thread waits for a message, and `IDLE` otherwise.
const EAGER: Duration = Duration::from_micros(200);
const IDLE: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A rank that has been silent for this long is taken to be dead. `srun` does not tell ranks when one of them dies.
const SILENCE: Duration = Duration::from_secs(30);

const MESSAGE: i32 = 0;
const ALIVE: i32 = 1;
/// The tag of a rank's last message, which carries the rank's error if it failed.
const FAREWELL: i32 = 2;

/// A rank that this rank exchanges messages with, and that has not left. Rank 0 is the only partner of the others.
struct Partner {
    inbox: Sender<Vec<u8>>,
    heard: Instant,
}

struct MessageLoop {
    world: SimpleCommunicator,
    /// Indexed by rank. An entry is `None` for a rank that is no partner, has left or is lost.
    partners: Vec<Option<Partner>>,
    /// The ranks that will never reach `MPI_Finalize`.
    lost: Vec<usize>,
    shared: Arc<Shared>,
}

/// Counts the ranks, their machines and the cores that each rank has to itself, whether or not the launcher
/// has bound the ranks to cores.
fn survey(world: &SimpleCommunicator) -> Ranks {
    let node = world.split_shared(0);
    let mask = machine::core_mask();
    let mut of_all = mask.clone();
    node.all_reduce_into(&mask[..], &mut of_all[..], SystemOperation::bitwise_or());
    let bound: usize = of_all.iter().map(|word| word.count_ones() as usize).sum();
    let shared = bound.min(crate::sys::cgroup::core_limit().unwrap_or(usize::MAX));
    let own = machine::cores().min(shared / node.size() as usize).max(1);
    let (mut nodes, mut cores) = (0_u64, 0_u64);
    world.all_reduce_into(&u64::from(node.rank() == 0), &mut nodes, SystemOperation::sum());
    world.all_reduce_into(&(own as u64), &mut cores, SystemOperation::min());
    Ranks { count: world.size() as usize, nodes: nodes as usize, cores: cores as usize }
}

pub(super) fn start(launch: Launch) -> Result<World> {
    let ((outbox, posts), (report, joined)) = (mpsc::channel(), mpsc::channel());
    let shared = Arc::<Shared>::default();
    let own = shared.clone();
    let message_loop = std::thread::spawn(move || {
        let Some((universe, _)) = mpi::initialize_with_threading(mpi::Threading::Funneled) else { return };
        let world = universe.world();
        let (rank, ranks) = (world.rank() as usize, survey(&world));
        let (senders, inboxes): (Vec<_>, Vec<_>) = (0..ranks.count).map(|_| mpsc::channel()).unzip();
        let partner = |(other, inbox)| ((rank == 0) != (other == 0)).then(|| Partner { inbox, heard: Instant::now() });
        let partners = senders.into_iter().enumerate().map(partner).collect();
        let _ = report.send((rank, ranks, inboxes));
        MessageLoop { world, partners, lost: Vec::new(), shared: own }.run(&posts);
    });
    let (rank, ranks, inboxes) = joined.recv().map_err(|_| Error::failed("MPI did not start"))?;
    if ranks.count != launch.size {
        return Err(Error::invalid(format!(
            "{} ranks were started, and MPI sees {}; use the launcher of the MPI that this was built with, or srun --mpi=pmix",
            launch.size, ranks.count
        )));
    }
    Ok(World { rank, ranks, outbox, inboxes, shared, message_loop })
}

impl MessageLoop {
    fn collect(&mut self) {
        while let Some(matched) = self.world.any_process().immediate_matched_probe() {
            let (bytes, status) = matched.matched_receive_vec::<u8>();
            let rank = status.source_rank() as usize;
            let Some(partner) = &mut self.partners[rank] else { continue };
            partner.heard = Instant::now();
            if status.tag() == MESSAGE {
                let _ = partner.inbox.send(bytes);
            } else if status.tag() == FAREWELL {
                if let Ok(Some((kind, message))) = serde_json::from_slice::<Option<(ErrorKind, String)>>(&bytes) {
                    let _ = self.shared.failure.set(Error::new(kind, message).about(format!("rank {rank}")));
                }
                self.partners[rank] = None;
            }
        }
        for (rank, partner) in self.partners.iter_mut().enumerate() {
            if partner.take_if(|partner| partner.heard.elapsed() > SILENCE).is_some() {
                say!("error: rank {rank} has been silent for {} s, so the job ends", SILENCE.as_secs());
                self.lost.push(rank);
            }
        }
    }

    fn abandon(&mut self, rank: usize) {
        if self.partners[rank].take().is_some() {
            say!("error: rank {rank} is stuck, so the job ends");
            self.lost.push(rank);
        }
    }

    fn send(&mut self, rank: usize, tag: i32, bytes: &[u8]) {
        if self.lost.contains(&rank) {
            return;
        }
        let (world, began) = (SimpleCommunicator::world(), Instant::now());
        mpi::request::scope(|scope| {
            let mut request =
                world.process_at_rank((rank as u32).cast_signed()).immediate_send_with_tag(scope, bytes, tag);
            while let Err(pending) = request.test() {
                request = pending;
                self.collect();
                if began.elapsed() > SILENCE * 2 {
                    world.abort(1);
                }
                std::thread::sleep(EAGER);
            }
        });
    }

    /// Returns when this rank and its partners have all left, and `MPI_Finalize` cannot hang.
    fn run(mut self, posts: &Receiver<Outgoing>) {
        let everyone: Vec<usize> = (0..self.partners.len()).filter(|&rank| self.partners[rank].is_some()).collect();
        let mut beat = Instant::now();
        let error = loop {
            match posts.recv_timeout(if self.shared.listening.load(Ordering::Relaxed) { EAGER } else { IDLE }) {
                Ok(Outgoing::Send(rank, bytes)) => self.send(rank, MESSAGE, &bytes),
                Ok(Outgoing::Abandon(rank)) => self.abandon(rank),
                Ok(Outgoing::Wake) | Err(RecvTimeoutError::Timeout) => {}
                Ok(Outgoing::Leave(error)) => break error,
                Err(RecvTimeoutError::Disconnected) => break Some(Error::failed("it crashed")),
            }
            self.collect();
            if beat.elapsed() > HEARTBEAT {
                beat = Instant::now();
                for &rank in &everyone {
                    self.send(rank, ALIVE, &[]);
                }
            }
        };
        let farewell = serde_json::json!(error.map(|error| (error.kind(), error.to_string()))).to_string();
        for &rank in &everyone {
            self.send(rank, FAREWELL, farewell.as_bytes());
        }
        let left = Instant::now();
        while self.partners.iter().any(Option::is_some) {
            self.collect();
            // Rank 0 may still have a report to write, but the others have only to tidy up.
            if self.world.rank() == 0 && left.elapsed() > STOPPING {
                (0..self.partners.len()).for_each(|rank| self.abandon(rank));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        if !self.lost.is_empty() {
            self.world.abort(1);
        }
    }
}
