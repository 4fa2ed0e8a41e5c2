//! `arraybench setup`.

use super::Exit;
use crate::base::error::Result;
use crate::base::text::say;
use crate::formats::{Registry, peers};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Also install the Python peers, at pinned versions
    #[arg(long)]
    peers: bool,
}

pub(super) fn run(registry: &Registry, arguments: &Arguments) -> Result<Exit> {
    let mut exit = Exit::Fine;
    let mut tell = |name: &str, version: Result<String>| match version {
        Ok(version) => super::print(format!("{name}: ready, {version}")),
        Err(error) => {
            say!("{name}: {error}");
            exit = Exit::Failed;
            Ok(())
        }
    };
    registry.iter().try_for_each(|backend| tell(backend.name(), backend.setup().and_then(|()| backend.version())))?;
    if arguments.peers {
        peers::install()?;
        registry.peers().try_for_each(|peer| tell(peer.name, peer.version(None)))?;
    }
    Ok(exit)
}
