"""The Python side of arraybench: the peers, the readers that `advise` hands over, and the worker that times both."""
