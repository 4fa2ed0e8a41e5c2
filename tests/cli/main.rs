//! The product as its users meet it: through its programs, their output and their files.

mod bench;
mod faults;
mod fetch;
mod python;
mod reads;
mod report;
mod run;
mod support;
mod usage;
