"""Starts the worker. arraybench packs this folder into a zip archive, and has Python run that."""

from arraybench_worker.protocol import serve

serve()
