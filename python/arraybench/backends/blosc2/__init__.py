"""Blosc2's N-d arrays through python-blosc2: a folder with one `.b2nd` file for each field.

Our chunk is its block, the unit that it decompresses. Our shard is its chunk, a group of blocks.
"""
