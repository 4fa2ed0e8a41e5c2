//! Linux: system calls, the machine and its limits, signals, the download cache, and MPI.

pub(crate) mod cache;
pub(crate) mod cgroup;
pub(crate) mod child;
pub(crate) mod clock;
pub(crate) mod cluster;
pub(crate) mod interrupt;
pub(crate) mod limits;
pub(crate) mod machine;
pub(crate) mod os;
