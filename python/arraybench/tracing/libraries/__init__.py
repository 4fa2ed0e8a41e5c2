"""Patching each library as soon as the program has imported it."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from time import monotonic_ns
from types import ModuleType
from typing import Any

from .. import log, spans

# For a module, the file here and the function in it that patches the module.
PATCHES = {
    "builtins": "files.patch",
    "h5py": "hdf5.patch",
    "netCDF4": "netcdf.patch",
    "zarr": "zarr_python.patch",
    "aiobotocore.client": "s3.patch_botocore",
    "zarr.storage._obstore": "s3.patch_obstore",
    "numpy": "npy.patch",
    "pyarrow.parquet": "tables.patch_parquet",
    "pyarrow.dataset": "tables.patch_dataset",
    "pandas": "tables.patch_pandas",
    "datasets": "hugging_face.patch",
    "PIL.ImageFile": "images.patch_decoding",
    "PIL.Image": "images.patch_opening",
    "xarray": "lazy.patch_xarray",
    "dask.array": "lazy.patch_dask",
    "torch.utils.data": "waits.patch_loader",
    "threading": "waits.patch_threads",
    "selectors": "waits.patch_selectors",
    "queue": "waits.patch_queues",
    "multiprocessing.connection": "waits.patch_pipes",
    "multiprocessing.process": "waits.patch_processes",
}


def _patch(name: str, module: ModuleType) -> None:
    file, function = PATCHES[name].split(".")
    try:
        getattr(import_module(f".{file}", __name__), function)(module)
        if file not in ("files", "waits"):
            log.note("environment", {"python": sys.executable, "path": [os.path.abspath(entry) for entry in sys.path]})
    except Exception as error:
        log.lost(name, error)


def _note_setup(begin: int) -> None:
    """The hook's own start is no part of what a cured program would take."""
    log.note("setup", monotonic_ns() - begin if spans.leads() else 0)


class Watcher:
    """It finds no module itself, but has the usual loader call us when it is done."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        log.note("import", name)
        if name not in PATCHES:
            return None
        finders = [finder for finder in sys.meta_path if finder is not _watcher and hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or not hasattr(spec.loader, "exec_module") or isinstance(spec.loader, type):
            return spec
        loader = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                vars(loader).pop("exec_module", None)
                begin = monotonic_ns()
                _patch(name, module)
                _note_setup(begin)

        loader.exec_module = execute_and_patch
        return spec


_watcher = Watcher()


def watch(begin: int | None = None) -> None:
    for name in [name for name in PATCHES if name in sys.modules]:
        _patch(name, sys.modules[name])
    sys.meta_path.insert(0, _watcher)
    _note_setup(begin or monotonic_ns())


def unwatch() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _watcher]
