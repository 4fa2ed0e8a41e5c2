"""Zarr v3 through TensorStore."""
