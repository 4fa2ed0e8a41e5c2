//! From options and suites to the tasks that they ask for. All bad input is refused here.

mod data;
mod grid;
mod options;
mod sampling;
mod suite;

pub(crate) use grid::plan;
pub(crate) use options::Options;
pub(crate) use suite::{Section, sections, sections_of};
