//! What both the HDF5 backend and the reader of users' HDF5 files need beyond hdf5-metno.

pub(crate) mod calls;
pub(crate) mod filters;
