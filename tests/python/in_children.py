"""Reads a store with a backend's file in child processes, as a data loader does.

Usage: in_children.py MODULE STORE NPY_FOLDER
"""

import importlib
import multiprocessing
import sys

import numpy as np

sys.path.insert(0, ".")


def read(dataset, wanted):
    batch = dataset.read(3, 20)
    assert all((batch[name] == np.load(f"{wanted}/{name}.npy")[3:20]).all() for name in ("image", "label"))


if __name__ == "__main__":
    module, store, wanted = sys.argv[1:]
    dataset = importlib.import_module(module).Dataset(store)
    if hasattr(dataset, "__len__"):
        assert len(dataset) == 40
    # TensorStore aborts in the child of a process that has used it.
    if "tensorstore" not in module:
        read(dataset, wanted)
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=read, args=(dataset, wanted), daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0, child.exitcode
        print(method)
        read(dataset, wanted)
