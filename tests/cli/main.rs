//! The product as its users meet it: through its programs, their output and their files.

mod bench;
mod convert;
mod faults;
mod fetch;
mod frozen;
mod gate;
mod history;
mod images;
mod inputs;
mod peers;
mod python;
mod reads;
mod report;
mod run;
mod s3;
mod server;
mod support;
mod usage;
