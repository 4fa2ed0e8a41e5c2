"""A backend that reads Zarr or NetCDF through xarray, with the very lines that `advise` shows. It writes nothing."""

import glob
import json
import math
import os
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..backends.shared.options import IN_FLIGHT, check_pcodec
from .assembly import source_of
from .backend import Backend, importing
from .errors import BackendError
from .spec import Values

if TYPE_CHECKING:
    from .table import Table

CAPABILITIES: dict[str, dict[str, Any]] = {
    "zarr": {"codecs": ["zstd", "gzip", "blosc-zstd", "blosc-lz4", "pcodec"], "shards": True, "filters": True},
    "hdf5": {"codecs": ["gzip"], "filters": True, "contiguous": True},
}
# For each format, the libraries that xarray can read it with, in the order in which it tries them.
ENGINES = {"zarr": ["zarr"], "hdf5": ["netCDF4", "h5netcdf"]}


def literal(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def pattern_for(paths: list[str]) -> str | list[str]:
    """One that matches just these files, or else the files."""
    pattern = os.path.join(glob.escape(os.path.dirname(paths[0])), "*" + os.path.splitext(paths[0])[1])
    return pattern if sorted(glob.glob(pattern)) == sorted(paths) else paths


class Dataset:
    """What `lines` open, behind the methods that trials call. `names` has the variable of each field."""

    def __init__(self, lines: Any, names: dict[str, str]) -> None:
        exec(lines, found := dict[str, Any]())
        self.ds, self.names = found["ds"], names

    def __len__(self) -> int:
        return len(self.ds[next(iter(self.names.values()))])

    def __getitem__(self, rows: Any) -> dict[str, Any]:
        return {field: self.ds[name][rows].values for field, name in self.names.items()}

    def read(self, start: int, stop: int) -> dict[str, Any]:
        return self[start:stop]

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
        return [self.region(self.ds[self.names[field]], box) for box in boxes]

    @staticmethod
    def region(variable: Any, box: tuple[slice, ...]) -> Any:
        """As people ask for it: a number for an axis that has one, and nothing for one that is whole."""
        lengths = [side.stop - side.start for side in box]
        cut = zip(variable.dims, box, lengths, variable.shape, strict=True)
        wanted = {name: side.start if length == 1 else side for name, side, length, extent in cut if length < extent}
        return variable.isel(wanted).values.reshape(lengths)

    def close(self) -> None:
        self.ds.close()


class Xarray(Backend):
    reads_rows = reads_ranges = True
    usual_cache = 0
    writing = "xarray only reads, so only advise measures it"

    def __init__(self, format: str, only_plans: bool) -> None:
        self.format, self.only_plans = format, only_plans
        self.engine = next(filter(find_spec, ENGINES[format]), ENGINES[format][0])
        for library in [] if only_plans else ["xarray", self.engine]:
            importing(partial(import_module, library))

    def facts(self) -> dict[str, Any]:
        libraries = [] if self.only_plans else ["xarray", self.engine]
        return {
            "format": None,
            "version": ", ".join(f"{name} {metadata.version(name)}" for name in libraries),
            "has_loader": False,
            "capabilities": CAPABILITIES[self.format] | {"split_rows": True, "split_fields": True, "s3": True},
            "options": ["dask", "share", "client"],
        }

    def source(self) -> bytes:
        return source_of(__name__).encode()

    def settings_for(self, spec: Values) -> dict[str, Any]:
        if self.format == "hdf5" and spec.filter not in ("none", "shuffle"):
            raise NotImplementedError(f"NetCDF has no {spec.filter} filter")
        if self.format == "zarr" and spec.filter != "none" and not spec.codec.startswith("blosc"):
            raise NotImplementedError("Zarr's specification has shuffles only inside Blosc")
        check_pcodec(spec)
        if "pcodec" in spec.codec and not find_spec("pcodec"):
            raise BackendError("pcodec is not installed", "unavailable")
        if "dask" in spec.options and not find_spec("dask"):
            raise BackendError("dask is not installed", "unavailable")
        settings: dict[str, Any] = {"dask": "dask" in spec.options} | (
            {"has_no_chunks": True} if spec.contiguous else {}
        )
        if "delta" in spec.filter:
            settings["note"] = "the delta filter is outside Zarr's specification, as zarr-python will warn"
        return settings | self.client_for(spec) if spec.s3 else settings

    def client_for(self, spec: Values) -> dict[str, Any]:
        """The settings of S3. Only h5netcdf reads NetCDF from anything but a file."""
        is_tuned = spec.tuning != "stock"
        usual = "obstore" if self.format == "zarr" and is_tuned and find_spec("obstore") else "s3fs"
        client = spec.options.get("client", usual)
        if client not in ("s3fs", "obstore" if self.format == "zarr" else "s3fs"):
            raise BackendError(f"it cannot read through '{client}'", "invalid")
        for package in [client] if self.format == "zarr" else [client, "h5netcdf"]:
            if not find_spec(package):
                raise BackendError(f"on S3 it needs {package}, which is not installed", "unavailable")
        return {"client": client, "is_tuned": is_tuned}

    def lines_for_bucket(self, url: str, keywords: str) -> str:
        if self.format == "hdf5":
            blocks = ', cache_type="first", block_size=2**18' if self.settings["is_tuned"] else ""
            file = f"file = s3fs.S3FileSystem().open({url}{blocks})"
            return f'import s3fs, xarray\n{file}\nds = xarray.open_dataset(file, engine="h5netcdf"{keywords})'
        concurrency = f'zarr.config.set({{"async.concurrency": {IN_FLIGHT}}})\n' if self.settings["is_tuned"] else ""
        if self.settings["client"] == "obstore":
            store = f"store = zarr.storage.ObjectStore(obstore.store.from_url({url}), read_only=True)"
            opening = f'ds = xarray.open_dataset(store, engine="zarr"{keywords})'
            return f"import obstore.store, xarray, zarr\n{concurrency}{store}\n{opening}"
        if concurrency:
            pool = f'"config_kwargs": {{"max_pool_connections": {IN_FLIGHT}}}'
            keywords += f', storage_options={{"max_concurrency": 1, {pool}}}'
        return f'import xarray, zarr\n{concurrency}ds = xarray.open_dataset({url}, engine="zarr"{keywords})'

    def lines(self, paths: list[str], field: str = "") -> str:
        engine = ', engine="zarr"' if self.format == "zarr" else ""
        chunks = ", chunks={}" if self.settings["dask"] else ""
        if self.spec.s3:
            return self.lines_for_bucket(literal(paths[0]), chunks)
        if len(paths) == 1:
            return f"import xarray\nds = xarray.open_dataset({literal(paths[0])}{engine}{chunks})"
        joining = 'data_vars="minimal", coords="minimal", compat="override"'
        return f"import xarray\nds = xarray.open_mfdataset({literal(pattern_for(paths))}{engine}, {joining}{chunks})"

    def opener(self, store: str) -> Callable[[], Any]:
        lines = compile(self.lines(self.place.files if self.place else [store]), "the lines of advice", "exec")
        if self.engine == "netCDF4" and not self.spec.s3 and "share" in self.spec.options:
            self.shrink_cache(float(self.spec.options["share"]))
        renamed = self.place.arrays if self.place else {}
        return partial(Dataset, lines, {field.name: renamed.get(field.name, field.name) for field in self.read_fields})

    def shrink_cache(self, share: float) -> None:
        """netCDF-C's cache would hold all of a sample, and little of the dataset. So it is cut to that share."""
        import netCDF4
        import numpy as np

        self.usual_cache = self.usual_cache or netCDF4.get_chunk_cache()[0]
        field = self.read_fields[0]
        # A chunk that does not fit is read in another way.
        chunk = min(math.prod(field.chunk) * np.dtype(field.dtype).itemsize, self.usual_cache)
        netCDF4.set_chunk_cache(max(int(self.usual_cache * share), chunk))

    def expected(self, store: str, table: "Table") -> "Table":
        """xarray applies a scale, an offset and a fill value, and so must what its results are compared with."""
        import xarray

        if self.spec.s3:
            stored = Dataset(self.lines_for_bucket(literal(store), ", decode_cf=False"), {}).ds
        else:
            stored = xarray.open_dataset(store, engine=self.engine.lower(), decode_cf=False)
        with stored:
            variables = {field.name: stored[field.name].variable for field in self.read_fields}

        def decode(name: str, values: Any) -> Any:
            attributes = {key: value for key, value in variables[name].attrs.items() if key != "coordinates"}
            return xarray.decode_cf(xarray.Dataset({name: (variables[name].dims, values, attributes)}))[name].values

        table.decode = decode
        for field in self.read_fields:
            field["dtype"] = table.take(field.name, [0], (slice(0, 1),) * len(field.shape)).dtype
        return table
