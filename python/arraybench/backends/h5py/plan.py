import math
import re
from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, choice, flag, size

REQUIRES = {"h5py": "3.9"}
CODECS = ["zstd", "lz4", "gzip", "blosc-zstd", "blosc-lz4"]
FEATURES = ["filters", "split_rows", "split_fields", "contiguous", "varying_fields", "appends", "s3"]
OPTIONS: Options = {
    "direct_chunks": flag,
    "chunk_cache": size,
    "sieve_buffer": size,
    "by_runs": flag,
    "libver": choice("default", "v110"),
    "fill": flag,
    "alignment": size,
    "cache_type": choice("none", "first", "readahead", "blockcache", "background"),
    "block_size": size,
}
TUNED: Settings = {"by_runs": True, "libver": "v110", "fill": False, "alignment": 4096}
STOCK: Settings = {
    "chunk_cache": 8 << 20,
    "sieve_buffer": 64 << 10,
    "by_runs": False,
    "libver": "default",
    "fill": True,
    "alignment": 1,
}

# What one more read costs, and one more request to S3, in bytes that could be copied in the same time.
READ_COST = 6000
REQUEST_COST = 2 << 20
# A larger sieve buffer falls out of the CPU's cache.
LARGEST_SIEVE = 256 << 10


def band_size(field: Any) -> int:
    """The bytes of all the chunks that share their rows."""
    rows, *sides = field.chunk
    padded = (-(-extent // side) * side for extent, side in zip(field.shape, sides, strict=True))
    return int(rows * math.prod(padded) * int(re.sub(r"\D", "", field.dtype or "8")) // 8)


def is_coded(spec: Any) -> bool:
    return bool(spec.codec != "none" or spec.filter != "none")


def is_direct(spec: Any) -> bool:
    # numcodecs frames LZ4 in another way than HDF5's filter does.
    is_plain = spec.codec != "lz4" and spec.filter == "none" and not spec.contiguous and not spec.s3
    is_wanted = options.given(spec, OPTIONS).get("direct_chunks", spec.tuning == "direct")
    return bool(is_wanted and is_plain and not options.splits_rows(spec))


def cache_for(spec: Any) -> int:
    """The chunk cache with which the case's requests are served soonest.

    Without one the library reads each piece of a plain chunk alone, since HDF5 2.0 has no sieve buffer for
    chunks, and it decodes a compressed chunk again for each row or region.
    """
    if not (access := spec.access) or spec.contiguous:
        return 0
    # Direct reads need no cache. The library's cache beats them where requests come back to compressed chunks.
    if is_direct(spec) and (not options.revisits_chunks(spec) if is_coded(spec) else access.pieces == access.visits):
        return 0
    cost = REQUEST_COST if spec.s3 else READ_COST
    loads_are_cheaper = access.misses * (cost + access.chunk_bytes) < access.pieces * cost
    return int(access.cache_bytes) if is_coded(spec) or loads_are_cheaper else 0


def sieve_for(spec: Any) -> int:
    """The window in which the library reads several pieces of a contiguous dataset at once, if that pays."""
    if not (spec.contiguous and (access := spec.access)):
        return 0
    sieve: int = min(1 << (-(-access.spanned_bytes // access.visits) - 1).bit_length(), LARGEST_SIEVE)
    windows = min(max(access.visits, access.spanned_bytes // sieve), access.pieces)
    return sieve if windows * (READ_COST + sieve) < access.pieces * READ_COST else 0


def write_cache_for(spec: Any, chunk_cache: int) -> int:
    """A chunk that batches fill in parts waits in the cache, or it would be read and stored again for each part."""
    if spec.tuning == "stock":
        return chunk_cache
    waits = is_coded(spec) or options.splits_rows(spec)
    least = chunk_cache if "chunk_cache" in spec.options else 8 << 20 if waits and not is_direct(spec) else 0
    return max([least, *(band_size(field) for field in spec.fields if waits)])


def client_for(spec: Any) -> Settings:
    """s3fs fetches a whole block for each read, which suits only a scan. The first block has most of the metadata."""
    if spec.tuning == "stock" or (spec.access and spec.access.in_order):
        return {"client": "s3fs", "cache_type": "readahead", "block_size": 50 << 20}
    return {"client": "s3fs", "cache_type": "first", "block_size": 256 << 10}


def check(spec: Any) -> Settings:
    options.refuse({"cache_type", "block_size"} & spec.options.keys() and not spec.s3, "blocks are a setting of S3")
    tuned = {"chunk_cache": cache_for(spec), "sieve_buffer": sieve_for(spec)} | TUNED
    settings = (STOCK if spec.tuning == "stock" else tuned) | (client_for(spec) if spec.s3 else {})
    settings |= options.given(spec, OPTIONS) | {"threads": spec.threads}
    if not 1 <= settings["alignment"] <= 1 << 30:
        raise ValueError("alignment must be from 1 byte to 1GiB")
    if settings["sieve_buffer"] > 1 << 30:
        raise ValueError("sieve_buffer must be at most 1GiB")
    for field in spec.fields if spec.codec != "none" else []:
        options.refuse(field.kind != "array", f"HDF5 keeps {field.name} in a heap that its filters do not compress")
    if spec.contiguous:
        settings["has_no_chunks"] = True
    settings["write_chunk_cache"] = write_cache_for(spec, settings["chunk_cache"])
    return settings | {"direct_chunks": is_direct(spec), "code": "own" if is_direct(spec) else "library"}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    reads_directly = settings["direct_chunks"] and not settings["chunk_cache"]
    return {"direct": reads_directly, "connections": 10, "needs_plugin": not spec.codec.startswith(("none", "gzip"))}
