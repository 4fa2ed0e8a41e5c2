"""The code that all handed readers share. `worker/assembly.py` joins it with a peer's `read.py` into one file.

Code that ends up in such a file follows three rules. It imports from this package only with `from .module import name`.
Its top-level names are unique among the modules that it uses. It chooses between variants with `if SETTINGS[...]` and
`else`, of which only the branch that applies is kept.
"""
