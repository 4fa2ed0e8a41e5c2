"""Zarr v3 through zarr-python. With `overlap` it uses the asynchronous API, so that the fields' I/O overlaps."""
