//! The backends and peers that one program offers, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::backend::{ArrayBackend, Spec};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::formats;
use crate::formats::peers::{PEERS, Peer};

/// The backends are in the order in which the program lists them.
#[derive(Clone)]
pub(crate) struct Registry(Vec<Arc<dyn ArrayBackend>>);

impl Registry {
    pub(crate) fn built_in() -> Self {
        Self(formats::built_in())
    }

    /// Adds a backend, in place of any backend or peer with the same name.
    pub(crate) fn add(&mut self, backend: Arc<dyn ArrayBackend>) {
        match self.0.iter_mut().find(|known| known.name() == backend.name()) {
            Some(known) => *known = backend,
            None => self.0.push(backend),
        }
    }

    /// The Rust backends.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &dyn ArrayBackend> {
        self.0.iter().map(AsRef::as_ref)
    }

    /// The names of the Rust backends.
    pub(crate) fn names(&self) -> Vec<&str> {
        self.iter().map(ArrayBackend::name).collect()
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = &'static Peer> {
        PEERS.iter().filter(|peer| self.iter().all(|backend| backend.name() != peer.name))
    }

    pub(crate) fn peer(&self, name: &str) -> Option<&'static Peer> {
        self.peers().find(|peer| peer.name == name)
    }

    /// A Rust backend.
    pub(crate) fn get(&self, name: &str) -> Result<&dyn ArrayBackend> {
        if let Some(peer) = self.peer(name) {
            return Err(Error::invalid(format!(
                "{name} is a Python library, which is only measured; --backend {} writes the same store",
                peer.format.name()
            )));
        }
        self.iter().find(|backend| backend.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.names().into_iter().chain(self.peers().map(|peer| peer.name)).collect();
            text::unknown("backend", name, &names)
        })
    }

    /// Fails unless a backend or a peer has this name.
    pub(crate) fn know(&self, name: &str) -> Result<()> {
        self.peer(name).map_or_else(|| self.get(name).map(drop), |_| Ok(()))
    }

    /// [`ArrayBackend::check`] of a backend or a peer.
    pub(crate) fn check(&self, name: &str, spec: &Spec) -> Result<BTreeMap<String, String>> {
        self.peer(name).map_or_else(|| self.get(name)?.check(spec), |peer| peer.check(spec))
    }
}
