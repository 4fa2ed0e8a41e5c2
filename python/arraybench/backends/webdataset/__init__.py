"""WebDataset shards through the webdataset package, which reads a shard only from its start.

With `plain_bytes`, arrays are coded here, since the package's own coders parse a `.npy` header per row.
"""
