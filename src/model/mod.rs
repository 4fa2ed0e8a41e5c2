//! What is measured, and what came out.

mod case;
pub(crate) mod record;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use case::{CacheState, Case, Parameter, Params, SyncMode};
