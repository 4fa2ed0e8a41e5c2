//! What both the HDF5 backend and the reader of users' HDF5 files need beyond hdf5-metno.

pub(crate) mod calls;
pub(crate) mod filters;

/// The bytes with which a file starts, after any block of the user's own.
pub(crate) const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
