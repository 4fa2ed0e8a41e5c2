"""Starts the worker. arraybench packs this folder into a zip archive, and has Python run that."""

from arraybench.worker.protocol import serve

serve()
