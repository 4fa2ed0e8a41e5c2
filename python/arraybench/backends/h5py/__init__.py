"""HDF5 through h5py.

The tuning `direct` goes round the library, as the Rust backend does: whole chunks are coded on several threads outside
the library's lock, and reads go to the addresses that the chunk index gives.
"""
