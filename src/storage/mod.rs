//! Where stores are kept: files, S3, and the embedded S3 server.

pub(crate) mod embedded;
mod listing;
mod location;
mod overlap;
mod packed;
pub(crate) mod s3;
mod under_test;

pub(crate) use listing::Listing;
pub(crate) use location::{Entry, Location, RandomAccessFile, Sink, scheme};
pub(crate) use overlap::{IN_FLIGHT, overlap, waiting};
pub(crate) use packed::{PackedFile, Packing};
pub(crate) use under_test::{OpenStorage, Storage};
