//! `arraybench setup`.

use super::Exit;
use crate::base::console::{self, say};
use crate::base::error::Result;
use crate::formats::{Backend, Registry, python};
use crate::sys::os;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Also install the Python peers at pinned versions, or where pip installed arraybench, list those that it has
    #[arg(long)]
    peers: bool,
}

pub(super) fn run(registry: &Registry, arguments: &Arguments) -> Result<Exit> {
    let mut exit = Exit::Fine;
    let mut tell = |name: &str, version: Result<String>| match version {
        Ok(version) => console::print(format!("{name}: ready, {version}")),
        Err(error) => {
            say!("{name}: {error}");
            exit = Exit::Failed;
            Ok(())
        }
    };
    let (peers, in_rust): (Vec<_>, Vec<_>) = registry.iter().partition(|backend| backend.as_python().is_some());
    let mut set_up = |backend: &Backend| tell(backend.name(), backend.setup().and_then(|()| backend.version()));
    in_rust.into_iter().try_for_each(&mut set_up)?;
    if arguments.peers {
        // An environment's packages are its owner's to choose.
        if os::installed_python().is_none() {
            python::install()?;
        }
        peers.into_iter().try_for_each(set_up)?;
    }
    Ok(exit)
}
