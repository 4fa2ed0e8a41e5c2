"""Runs a backend in Python: loads it, times it, and checks every byte that it returns.

The parent process looks after the store's files, so syncing and the page cache are handled by the
same code as for the Rust backends.
"""
