from collections.abc import Iterable
from pathlib import Path
from typing import Any

import blosc2

from ...reader.batches import Batch
from ..shared.fields import row_count
from ..shared.zarr_layout import shard_of

CODECS = {"gzip": blosc2.Codec.ZLIB, "zstd": blosc2.Codec.ZSTD}


def version() -> str:
    return f"python-blosc2 {blosc2.__version__}, C-Blosc2 {blosc2.blosclib_version.split()[0]}"


def compression(spec: Any, field: Any) -> Any:
    """`blosc-zstd` and `blosc-lz4` shuffle, as in the other formats. Plain `zstd`, `lz4` and `gzip` do not."""
    name, _, level = spec.codec.partition(":")
    shuffles = name.startswith("blosc") or "shuffle" in field.filter
    shuffle = blosc2.Filter.BITSHUFFLE if "bitshuffle" in field.filter else blosc2.Filter.SHUFFLE
    return blosc2.CParams(
        codec=CODECS.get(name.removeprefix("blosc-"), blosc2.Codec.LZ4),
        clevel=0 if name == "none" else int(level or 5),
        filters=[shuffle if shuffles else blosc2.Filter.NOFILTER],
        filters_meta=[0],
        nthreads=spec.threads,
    )


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    Path(path).mkdir()
    arrays = {
        field.name: blosc2.empty(
            (spec.rows, *field.shape),
            field.dtype,
            chunks=shard_of(field) or field.chunk,
            blocks=field.chunk,
            cparams=compression(spec, field),
            urlpath=f"{path}/{field.name}.b2nd",
            mode="w",
        )
        for field in spec.fields
    }
    start = 0
    for batch in batches:
        rows = slice(start, start := start + row_count(batch))
        for name, column in batch.items():
            arrays[name][rows] = column


def append(path: str, batch: Batch, spec: Any) -> None:
    for field in spec.fields:
        array = blosc2.open(f"{path}/{field.name}.b2nd", mode="a", cparams=compression(spec, field))
        array.resize((spec.rows, *field.shape))
        array[spec.rows - row_count(batch) :] = batch[field.name]
