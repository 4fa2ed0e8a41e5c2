//! A fair, verified benchmark of array storage formats.
//!
//! Most people use the `arraybench` command. This library is for measuring a format of your own:
//! implement [`ArrayBackend`], prove it with [`check_conformance`], and give it to a [`Harness`],
//! which is the whole command with your backend added. `examples/own_backend.rs` does all three.

// These macros panic when their stream is closed. `say!` and `cli::print` do not.
#![cfg_attr(not(test), deny(clippy::print_stderr, clippy::print_stdout))]

#[cfg(not(all(target_os = "linux", target_endian = "little", target_pointer_width = "64")))]
compile_error!("arraybench measures through Linux's /proc, on 64-bit little-endian processors");

mod advise;
mod analysis;
mod backend;
mod backends;
mod bench;
mod cache;
mod case;
mod cgroup;
mod cli;
mod cluster;
mod codec;
mod compress;
mod conformance;
mod convert;
mod data;
mod emulator;
mod error;
mod h5;
mod harness;
mod interrupt;
mod location;
mod machine;
mod measure;
mod os;
mod plan;
mod record;
mod registry;
mod report;
mod runner;
mod seed;
mod source;
mod storage;
#[cfg(test)]
mod testing;
mod text;
mod textfile;
mod workload;

pub use backend::{ArrayBackend, Reader, Spec, Writer};
pub use codec::Codec;
pub use conformance::check_conformance;
pub use data::{Batch, BatchMut, Column, ColumnMut, Dtype, Element, Field, Region};
pub use error::{Error, Result};
pub use harness::Harness;
