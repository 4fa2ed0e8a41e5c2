//! Writing a dataset as a store to keep: streamed, verified, and in place only once it is whole.
//!
//! [`WholeConversion`] takes a dataset's arrays or columns as they are. [`Conversion`] takes it as rows of fields, which
//! options can pick and change, and which every backend can write.

mod arrays;
mod bucket;
mod classes;
mod conversion;
mod feed;
mod jobs;
mod lanes;
mod local;
pub(crate) mod meaning;
mod order;
mod origin;
mod output;
mod progress;
mod receipt;
mod rechunk;
mod replace;
mod rows;
mod share;
mod split;
mod staging;
mod target;
mod verify;
mod whole;
mod work;
mod workshop;
mod write;

pub(crate) use conversion::Conversion;
pub(crate) use order::Order;
pub(crate) use origin::Origin;
pub(crate) use output::Output;
pub(crate) use progress::with_progress;
pub(crate) use share::Job;
pub(crate) use split::Split;
pub(crate) use target::{Batching, Target};
pub(crate) use whole::{Plan, WholeConversion};
pub(crate) use work::pour;
pub(crate) use workshop::Ending;
