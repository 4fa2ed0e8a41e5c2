//! From options and suites to the tasks that they ask for. All bad input is refused here.

mod data;
mod grid;
mod layout;
mod options;
mod suite;

pub(crate) use data::{Data, Sample, open_rows};
pub(crate) use grid::{Planner, plan};
pub(crate) use layout::{fit_layout, single_layout, usual_threads};
pub(crate) use options::{Chunk, Options, Shard, ShortTrials, latency};
pub(crate) use suite::{Section, sections, sections_of};
