"""LMDB through py-lmdb, with one record for each row. Its key is the row's number, big-endian, so keys sort in order.

A record is the row's arrays, then the length of each other value as 8 bytes, and then those values. The key `fields`
has the fields as JSON.
"""
