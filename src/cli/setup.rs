//! `arraybench setup`.

use super::Exit;
use crate::backend::Registry;
use crate::error::Result;

pub(super) fn run(registry: &Registry) -> Result<Exit> {
    let mut exit = Exit::Fine;
    for backend in registry.iter() {
        match backend.setup().and_then(|()| backend.version()) {
            Ok(version) => super::print(format!("{}: ready, {version}", backend.name()))?,
            Err(error) => {
                eprintln!("{}: {error}", backend.name());
                exit = Exit::Failed;
            }
        }
    }
    Ok(exit)
}
