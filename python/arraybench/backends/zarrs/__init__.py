"""Zarr v3 through zarr-python with the `zarrs` pipeline, which reads, writes and codes the chunks in Rust."""
