//! From options and suites to the tasks that they ask for. All bad input is refused here.

mod data;
mod grid;
mod options;
mod sampling;
mod suite;

pub(crate) use data::feed;
pub(crate) use grid::{Planner, plan, refuse_grid, single_layout};
pub(crate) use options::{Options, Shape, Shard, duration, up_to};
pub(crate) use suite::{Section, sections, sections_of};
