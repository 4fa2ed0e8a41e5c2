"""The peers. Each folder but `shared` is one, and has three modules.

- `plan.py` imports no library, so that planning is quick and works where the peer is not installed. It has `check`,
  `OPTIONS`, `CODECS`, `FEATURES` (the flags of `Capabilities` in src/backend/capabilities.rs), and in `REQUIRES` the
  oldest version of each package that the peer works with.
- `write.py` has `write`, `version`, and `append` if `FEATURES` has "appends".
- `read.py` has the `Store` that `reader/placeholders.py` describes. It is never imported, but assembled into a reader.
"""
