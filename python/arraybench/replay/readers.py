"""How each library opens a file, finds an array in it, and reads a part. Every file is opened only to be read."""

from __future__ import annotations

import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy

from . import bucket

# What the hook recorded of an array or a call, or how a cure would read.
Record = Any

MODULES = {
    "numpy.memmap": ["numpy"],
    "pyarrow": ["pyarrow.parquet", "pyarrow.dataset", "pandas"],
    "h5py": ["h5py", "hdf5plugin"],
    "dask": ["dask.array"],
    "xarray": ["xarray", "netCDF4", "zarr", "hdf5plugin"],
}


def import_libraries(array: Record, opener: Record, client: Record) -> None:
    warnings.simplefilter("ignore")
    for library in (array["library"], opener["library"], *([client["name"]] if client else [])):
        for module in MODULES.get(library, [library]):
            with suppress(ImportError):
                import_module(module)


def along_each_axis(array: Any, key: tuple[Any, ...]) -> Any:
    """Lists pick along their own axes, and are not the coordinates of points."""
    lists = [number for number, part in enumerate(key) if isinstance(part, numpy.ndarray)]
    if not lists:
        return array[key]
    array = array[tuple(slice(None) if number in lists else part for number, part in enumerate(key))]
    for number in lists:
        axis = sum(not isinstance(part, int) for part in key[:number])
        array = array[(slice(None),) * axis + (key[number],)]
    return array


class Reader:
    def __init__(self, opener: Record, way: Record) -> None:
        self.opener = opener
        self.way = way

    def open(self, array: Record) -> Any:
        raise NotImplementedError

    def close(self, file: Any) -> None:
        getattr(file, "close", lambda: None)()

    def find(self, file: Any, array: Record) -> Any:
        return file[array["name"]] if array["name"] else file

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return found[key]

    def load(self, found: Any) -> Any:
        return self.read(found, (), False)

    def read_loaded(self, loaded: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return loaded[key] if is_pointwise else along_each_axis(loaded, key)


class H5py(Reader):
    def open(self, array: Record) -> Any:
        cache = self.way["cache"] or array["cache"]
        file = bucket.file(array["path"])
        return import_module("h5py").File(file, "r", rdcc_nbytes=cache["bytes"], rdcc_nslots=cache["slots"])

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        if is_pointwise:
            mask = numpy.zeros(found.shape, bool)
            mask[key] = True
            return found[mask]
        for number, part in enumerate(key):
            if isinstance(part, numpy.ndarray):
                rising, order = numpy.unique(part, return_inverse=True)
                axis = sum(not isinstance(part, int) for part in key[:number])
                return found[(*key[:number], rising, *key[number + 1 :])].take(order, axis)
        return found[key]


class NetCdf(Reader):
    def open(self, array: Record) -> Any:
        file = import_module("netCDF4").Dataset(array["path"], "r")
        cache = self.way["cache"] or array["cache"]
        if cache["bytes"]:
            file[array["name"]].set_var_chunk_cache(cache["bytes"], cache["slots"])
        return file

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return found[key or ...]


class Zarr(Reader):
    def open(self, array: Record) -> Any:
        store = bucket.zarr_store(array["path"], self.way["client"])
        return import_module("zarr").open_array(store, path=array["name"], mode="r")

    def find(self, file: Any, array: Record) -> Any:
        return file

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        if not any(isinstance(part, numpy.ndarray) for part in key):
            return found[key]
        return found.vindex[key] if is_pointwise else found.oindex[key]


class Numpy(Reader):
    """It reads all of an array for each request, so one that is loaded needs no more work."""

    def open(self, array: Record) -> Any:
        return numpy.load(array["path"]) if array["name"] else array["path"]

    def find(self, file: Any, array: Record) -> Any:
        return (lambda: file[array["name"]]) if array["name"] else (lambda: numpy.load(file))

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return found()

    def read_loaded(self, loaded: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return loaded


class MemoryMap(Reader):
    def open(self, array: Record) -> Any:
        return numpy.load(array["path"], mmap_mode="r")

    def find(self, file: Any, array: Record) -> Any:
        return file

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return numpy.array(self.read_loaded(found, key, is_pointwise))


class Parquet(Numpy):
    def open(self, array: Record) -> Any:
        is_file = array["call"]["function"] == "ParquetFile"
        return import_module("pyarrow.parquet").ParquetFile(array["path"]) if is_file else array["path"]

    def find(self, file: Any, array: Record) -> Any:
        function = array["call"]["function"]
        keywords = {**array["call"]["keywords"], **({"columns": self.way["columns"]} if self.way["columns"] else {})}
        if function == "ParquetFile":
            return lambda key: (
                file.read_row_groups(numpy.ravel(key).tolist(), **keywords) if key else file.read(**keywords)
            )
        read = getattr(import_module("pandas" if function == "read_parquet" else "pyarrow.parquet"), function)
        return lambda _: read(file, **keywords)

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return found(key)


class HuggingFace(Reader):
    def open(self, array: Record) -> Any:
        datasets = import_module("datasets")
        how = {**array["call"]["keywords"], **self.way["keywords"]}
        data = datasets.concatenate_datasets([datasets.Dataset.from_file(path) for path in array["files"]])
        data = data.select_columns(self.way["columns"] or array["columns"])
        if how["is_shuffled"]:
            data = data.shuffle(seed=0, keep_in_memory=True)
        # The user's own transform is not replayed, and its time stays in the prediction.
        return data.with_format(None if how["format"] == "custom" else how["format"])

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        rows = key[0] if key else slice(None)
        return found[rows.tolist() if isinstance(rows, numpy.ndarray) else rows]


class Xarray(Reader):
    def open(self, array: Record) -> Any:
        function = self.opener["function"].replace("dataarray", "dataset")
        paths = array["files"] if function == "open_mfdataset" else array["path"]
        keywords = {**self.opener["keywords"], **self.way["keywords"]}
        if self.way["client"] and function != "open_mfdataset":
            paths = bucket.zarr_store(paths, self.way["client"]) if self.way["is_zarr"] else bucket.file(paths)
            keywords.update({"engine": "zarr"} if self.way["is_zarr"] and function == "open_dataset" else {})
        return getattr(import_module("xarray"), function)(paths, **keywords)

    def find(self, file: Any, array: Record) -> Any:
        return file[array["name"].rpartition("/")[2]].variable

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        part = found[key]
        # A sum stands in for the program's own work, so that a large selection is never in memory at once.
        return (part.sum(skipna=False) if self.way["reduces"] and part.dtype.kind in "fiub" else part).values

    def load(self, found: Any) -> Any:
        return found.load()

    def read_loaded(self, loaded: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        return self.read(loaded, key, is_pointwise)


class DaskArray(Reader):
    def __init__(self, opener: Record, way: Record) -> None:
        super().__init__(opener, way)
        self.stored = READERS[opener["library"]](opener, way)

    def open(self, array: Record) -> Any:
        return self.stored.open(array)

    def find(self, file: Any, array: Record) -> Any:
        chunks = {**self.opener["keywords"], **self.way["keywords"]}["chunks"]
        stored = self.stored.find(file, array)
        return import_module("dask.array").from_array(stored, tuple(chunks or stored.chunks))

    def read(self, found: Any, key: tuple[Any, ...], is_pointwise: bool) -> Any:
        part = along_each_axis(found, key)
        return (part.sum() if self.way["reduces"] else part).compute()

    def load(self, found: Any) -> Any:
        return found.compute()


READERS: dict[str, type[Reader]] = {
    "h5py": H5py,
    "netCDF4": NetCdf,
    "zarr": Zarr,
    "numpy": Numpy,
    "numpy.memmap": MemoryMap,
    "pyarrow": Parquet,
    "datasets": HuggingFace,
    "dask": DaskArray,
}


def reader_of(array: Record, opener: Record, way: Record) -> Reader:
    return (Xarray if opener["library"] == "xarray" else READERS[array["library"]])(opener, way)
