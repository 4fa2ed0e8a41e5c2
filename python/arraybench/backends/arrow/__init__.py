"""Arrow IPC through pyarrow. A chunk is a record batch, which in a memory map is a view unless it is compressed."""
