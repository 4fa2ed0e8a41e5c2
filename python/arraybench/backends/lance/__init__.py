"""Lance through pylance. A shard is one of its data files. It lays out its pages by itself, and so has no chunks."""
