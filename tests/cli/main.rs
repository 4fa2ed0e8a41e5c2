//! The product as its users meet it: through its programs, their output and their files.

mod bench;
mod convert;
mod faults;
mod fetch;
mod force;
mod frozen;
mod gate;
mod history;
mod images;
mod inputs;
mod jobs;
mod limits;
mod own_file;
mod peers;
mod python;
mod reads;
mod report;
mod run;
mod s3;
mod scaling;
mod server;
mod support;
mod tunings;
mod usage;
