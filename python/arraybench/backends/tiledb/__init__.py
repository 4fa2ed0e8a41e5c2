"""TileDB through TileDB-Py. Its API writes in row-major order only, so each batch makes a fragment.

The store is one array with a cell per row or, where `cell` is `element`, a group with an N-d array per field.
"""
