"""HDF5 through h5py.

With `direct_chunks` it goes round the library, as the Rust backend does: whole chunks are coded on several
threads outside the library's lock, and reads go to the addresses that the chunk index gives.
"""

import contextlib
import importlib
import io
import math
import os
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import h5py
import numpy as np

# Importing it gives HDF5 the codecs other than gzip. A store without those needs only h5py.
with contextlib.suppress(ModuleNotFoundError):
    import hdf5plugin  # noqa: F401

Batch = dict[str, Any]
Settings = dict[str, Any]
Box = tuple[slice, ...]

FORMAT = "hdf5"
FEATURES = ["filters", "contiguous", "split-fields"]
SETTINGS: Settings = {"direct_chunks": False, "chunk_cache": 0, "sieve_buffer": 0, "by_runs": True, "libver": "v110", "fill": False, "alignment": 4096, "threads": 2}  # fmt: skip  # noqa: E501
STOCK: Settings = {
    "chunk_cache": 8 << 20,
    "sieve_buffer": 64 << 10,
    "by_runs": False,
    "libver": "default",
    "fill": True,
    "alignment": 1,
}

# What one more read costs, in bytes that could be copied in the same time.
READ_COST = 6000
# A larger sieve buffer falls out of the CPU's cache.
LARGEST_SIEVE = 256 << 10
# Only objects of this size are aligned, so that padding stays small.
ALIGN_FROM = 256 << 10
# The longest read of uncompressed rows, so that a large request spreads over the threads.
LONGEST_READ = 2 << 20
# The filters whose chunks numcodecs can decode, by their registered numbers.
FILTERS = {1: "gzip", 32001: "blosc-lz4", 32015: "zstd"}


def version() -> str:
    return f"h5py {h5py.__version__}, HDF5 {h5py.version.hdf5_version}"


def choice(*valid: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in valid:
            raise ValueError(f"'{text}' is not one of {', '.join(valid)}")
        return text

    return parse


def flag(text: str) -> bool:
    return choice("true", "false")(text) == "true"


def size(text: str) -> int:
    """Bytes, from a text such as 4096, 64MiB or 1.5GB."""
    if not (parts := re.fullmatch(r"(\d+\.?\d*) *(?:([kmg])(i?))?b?", text.lower())):
        raise ValueError(f"'{text}' is not a size; write it like 64MiB or 2GB")
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** " kmg".index(parts[2] or " "))


OPTIONS: dict[str, Callable[[str], Any]] = {
    "direct_chunks": flag,
    "chunk_cache": size,
    "sieve_buffer": size,
    "by_runs": flag,
    "libver": choice("default", "v110"),
    "fill": flag,
    "alignment": size,
}


def band_size(field: Any) -> int:
    """The bytes of all the chunks that share their rows."""
    rows, *sides = field.chunk
    padded = (-(-extent // side) * side for extent, side in zip(field.shape, sides, strict=True))
    return int(rows * math.prod(padded) * int(re.sub(r"\D", "", field.dtype or "8")) // 8)


def is_coded(spec: Any) -> bool:
    return bool(spec.codec != "none" or spec.filter != "none")


def cache_for(spec: Any) -> int:
    """The chunk cache with which the library serves the case's requests soonest.

    Without one it reads each piece of a plain chunk alone, since HDF5 2.0 has no sieve buffer for
    chunks, and it decodes a compressed chunk again for each row or region.
    """
    if not (access := spec.access) or spec.contiguous:
        return 0
    loads_are_cheaper = access.misses * (READ_COST + access.chunk_bytes) < access.pieces * READ_COST
    return int(access.cache_bytes) if is_coded(spec) or loads_are_cheaper else 0


def sieve_for(spec: Any) -> int:
    """The window in which the library reads several pieces of a contiguous dataset at once, if that pays."""
    if not (spec.contiguous and (access := spec.access)):
        return 0
    sieve: int = min(1 << (-(-access.spanned_bytes // access.visits) - 1).bit_length(), LARGEST_SIEVE)
    windows = min(max(access.visits, access.spanned_bytes // sieve), access.pieces)
    return sieve if windows * (READ_COST + sieve) < access.pieces * READ_COST else 0


def stored(spec: Any) -> Any:
    """The same, with ragged arrays as the bytes that they are stored as."""

    def rows_only(layout: Any, field: Any) -> Any:
        plain = {"chunk": layout.chunk[:1], "shard": layout.shard and layout.shard[:1], "dtype": None, "shape": ()}
        return type(layout)(layout | plain) if field.kind == "ragged" else layout

    return type(spec)(rows_only(spec, spec.fields[0]), fields=[rows_only(field, field) for field in spec.fields])


def kinds(spec: Any) -> Settings:
    """The setting that says which fields of bytes are text, and which are ragged arrays of some dtype and shape."""
    found = {f.name: "text" for f in spec.fields if f.kind == "text"}
    ragged = {f.name: [f.dtype, *f.shape] for f in spec.fields if f.kind == "ragged"}
    return {"kinds": found | ragged} if found or ragged else {}


def decoded(settings: Settings, batch: Batch) -> Batch:
    for name, kind in settings.get("kinds", {}).items():
        if kind == "text":
            batch[name] = [row if isinstance(row, str) else row.decode() for row in batch[name]]
        else:
            batch[name] = [np.frombuffer(bytearray(row), kind[0]).reshape(-1, *kind[1:]) for row in batch[name]]
    return batch


def bytes_of(value: Any) -> bytes:
    """One row of a field that is no array."""
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else value.tobytes()


def check(spec: Any) -> Settings:
    if not spec.codec.startswith(("none", "gzip")):
        importlib.import_module("hdf5plugin")
    given = {key: OPTIONS[key](text) for key, text in spec.options.items()}
    splits_rows, is_stock = spec.chunk[1:] != spec.fields[0].shape, spec.tuning == "stock"
    # numcodecs frames LZ4 in another way than HDF5's filter does.
    direct = given.pop("direct_chunks", spec.tuning == "direct") and not splits_rows and spec.codec != "lz4"
    direct = direct and spec.filter == "none" and not spec.contiguous
    # The library's cache beats direct reads where requests come back to the same chunks.
    comes_back = spec.access and spec.codec != "none" and spec.access.misses * 5 <= spec.access.chunks * 4
    reads_rows = spec.access and (spec.codec != "none" or spec.access.pieces == spec.access.visits)
    cache = 0 if direct and reads_rows and not comes_back else cache_for(spec)
    tuned = {"chunk_cache": cache, "sieve_buffer": sieve_for(spec)}
    settings = SETTINGS | (STOCK if is_stock else tuned) | given | {"threads": spec.threads}
    if not 1 <= settings["alignment"] <= 1 << 30:
        raise ValueError("alignment must be from 1 byte to 1GiB")
    if settings["sieve_buffer"] > 1 << 30:
        raise ValueError("sieve_buffer must be at most 1GiB")
    if spec.shard:
        raise NotImplementedError("the format has no shards")
    if spec.codec != "none" and (varying := [field.name for field in spec.fields if field.kind != "array"]):
        raise NotImplementedError(f"HDF5 keeps {varying[0]} in a heap that its filters do not compress")
    # A chunk that batches fill in parts waits in the cache, or it would be read and stored again for each part.
    waits = (direct or not is_stock) and (is_coded(spec) or splits_rows)
    bands = [band_size(field) for field in spec.fields if waits]
    least = settings["chunk_cache"] if is_stock or "chunk_cache" in given else 8 << 20 if waits and not direct else 0
    code = "own" if direct else "library"
    settings |= {"train": spec.train} if spec.train else {}
    settings |= kinds(spec) | ({"has_no_chunks": True} if spec.contiguous else {})
    return settings | {"direct_chunks": direct, "write_chunk_cache": max([least, *bands]), "code": code}


def pieces(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """The range, cut at the multiples of `step`."""
    while start < stop:
        end = min((start // step + 1) * step, stop)
        yield start, end
        start = end


@cache
def pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since a pool's threads do not survive a fork."""
    return ThreadPoolExecutor(threads)


def each(threads: int, work: Callable[[Any], object], items: Sequence[Any]) -> None:
    """Does `work` on every item, on this thread and up to `threads - 1` others."""
    remaining = iter(items)

    def drain() -> None:
        for item in remaining:
            work(item)

    helpers = [pool(os.getpid(), threads - 1).submit(drain) for _ in range(min(threads, len(items)) - 1)]
    drain()
    for helper in helpers:
        helper.result()


def open_file(path: str, settings: Settings, mode: str = "r") -> Any:
    """`h5py.File` has no argument for the sieve buffer, so the properties are set one by one."""
    access, name = h5py.h5p.create(h5py.h5p.FILE_ACCESS), os.fsencode(path)
    access.set_cache(0, 8191, settings["chunk_cache" if mode == "r" else "write_chunk_cache"], 0.75)
    access.set_sieve_buf_size(settings["sieve_buffer"])
    access.set_alignment(ALIGN_FROM, settings["alignment"])
    oldest = h5py.h5f.LIBVER_V110 if settings["libver"] == "v110" else h5py.h5f.LIBVER_EARLIEST
    access.set_libver_bounds(oldest, h5py.h5f.LIBVER_LATEST)
    if mode == "x":
        return h5py.File(h5py.h5f.create(name, h5py.h5f.ACC_EXCL, fapl=access))
    return h5py.File(h5py.h5f.open(name, h5py.h5f.ACC_RDONLY if mode == "r" else h5py.h5f.ACC_RDWR, access))


def filters_of(codec: Any, level: int, shuffle: str) -> Any:
    if codec in ("none", "gzip"):
        gzip = {"compression": "gzip", "compression_opts": level} if codec == "gzip" else {}
        return {**gzip, "shuffle": shuffle == "shuffle"}
    import hdf5plugin

    if codec.startswith("blosc"):
        mode = hdf5plugin.Blosc.BITSHUFFLE if shuffle == "bitshuffle" else hdf5plugin.Blosc.SHUFFLE
        return hdf5plugin.Blosc(codec.removeprefix("blosc-"), level, mode)
    return {**(hdf5plugin.Zstd(level) if codec == "zstd" else hdf5plugin.LZ4()), "shuffle": shuffle == "shuffle"}


def coder_of(codec: str, level: int = 1) -> Any:
    """What stores the same bytes as the filter. Decoding needs neither the level nor Blosc's compressor."""
    if codec == "none":
        return None
    import numcodecs

    if codec.startswith("blosc"):
        numcodecs.blosc.use_threads = False
        return numcodecs.Blosc(codec.removeprefix("blosc-"), level, numcodecs.Blosc.SHUFFLE)
    return {"zstd": numcodecs.Zstd(level), "gzip": numcodecs.Zlib(level)}.get(codec)


def write_bytes(dataset: Any, start: int, column: list[Any]) -> None:
    values = np.fromiter((np.frombuffer(bytes_of(value), np.uint8) for value in column), object)
    dataset.write_direct(values, dest_sel=np.s_[start : start + len(column)])


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    settings, start, per_chunk = check(spec), 0, spec.chunk[0]
    codec, _, level = spec.codec.partition(":")
    # Chunks that need no coding go in sooner through the library.
    coder: Any = coder_of(codec, int(level or 5)) if settings["direct_chunks"] else None

    def create(field: Any) -> Any:
        shape = (spec.rows, *field.shape)
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        # HDF5 2 loses the address of a dataset's only chunk if it is first written past the cache.
        if not settings["fill"] and spec.codec == field.filter == "none" and not spec.max_rows and field.chunk == shape:
            properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        return file.create_dataset(
            field.name,
            shape,
            field.dtype or h5py.vlen_dtype(np.uint8),
            chunks=None if spec.contiguous else field.chunk,
            maxshape=(None, *field.shape) if spec.max_rows else None,
            fill_time="ifset" if settings["fill"] or field.kind != "array" else "never",
            track_times=False,
            dcpl=properties,
            **filters_of(codec, int(level or 5), field.filter),
        )

    def store(chunk: tuple[Any, tuple[int, ...], Any]) -> None:
        dataset, origin, rows = chunk
        dataset.write_direct_chunk(origin, coder.encode(rows))

    with open_file(path, settings, "x") as file:
        datasets = {field.name: create(field) for field in stored(spec).fields}
        for batch in batches:
            stop, chunks = start + len(batch[spec.fields[0].name]), []
            for name, dataset in datasets.items():
                if isinstance(column := batch[name], list):
                    write_bytes(dataset, start, column)
                    continue
                for first, end in pieces(start, stop, per_chunk) if coder else [(start, stop)]:
                    part = column[first - start : end - start]
                    if coder and end - first == per_chunk:
                        chunks.append((dataset.id, (first,) + (0,) * (part.ndim - 1), part))
                    else:
                        dataset[first:end] = part
            each(spec.threads, store, chunks)
            start = stop


def append(path: str, batch: Batch, spec: Any) -> None:
    with open_file(path, check(spec), "r+") as file:
        for name, column in batch.items():
            dataset, start = file[name], spec.rows - len(column)
            dataset.resize(spec.rows, axis=0)
            if isinstance(column, list):
                write_bytes(dataset, start, column)
            else:
                dataset[start:] = column


def runs(rows: list[int]) -> list[list[Any]]:
    """Each run of consecutive rows, in rising order: its first row, and its place or places in `rows`."""
    found: list[list[Any]] = []
    following = -1
    for row, place in sorted(zip(rows, range(len(rows)), strict=True)):
        if row != following:
            found.append([row, place])
        elif isinstance(places := found[-1][1], list):
            places.append(place)
        else:
            found[-1][1] = [places, place]
        following = row + 1
    return found


class ThroughLibrary:
    """One dataset, read with the library's own calls."""

    def __init__(self, dataset: Any, by_runs: bool) -> None:
        self.dataset, self.dtype, self.shape = dataset, dataset.dtype, dataset.shape[1:]
        self.by_runs = by_runs and not self.dtype.hasobject

    def read(self, start: int, stop: int) -> Any:
        column = self.dataset[start:stop]
        return list(map(bytes_of, column)) if self.dtype.hasobject else column

    def gather(self, rows: list[int]) -> Any:
        if self.by_runs and not self.shape:
            out, space = np.empty(len(rows), self.dtype), self.dataset.id.get_space()
            space.select_elements(np.array(rows, np.uint64)[:, None])
            self.dataset.id.read(h5py.h5s.create_simple(out.shape), space, out)
            return out
        if self.by_runs:
            # A list of rows becomes a union of hyperslabs, which the library is slow to take apart.
            out, dataset = np.empty((len(rows), *self.shape), self.dtype), self.dataset
            for start, places in runs(rows):
                out[places] = dataset[start : start + len(places)] if isinstance(places, list) else dataset[start]
            return out
        # h5py takes only rising indices.
        distinct, order = np.unique(rows, return_inverse=True)
        column = self.dataset[distinct][order]
        return list(map(bytes_of, column)) if self.dtype.hasobject else column

    def regions(self, boxes: list[Box]) -> list[Any]:
        order = sorted(range(len(boxes)), key=lambda place: boxes[place][0].start if self.by_runs else 0)
        found = {place: self.dataset[boxes[place]] for place in order}
        return [found[place] for place in range(len(boxes))]


class AtAddresses(ThroughLibrary):
    """One dataset in chunks of whole rows, read from the file at their addresses."""

    def __init__(self, dataset: Any, coder: Any, threads: int) -> None:
        super().__init__(dataset, by_runs=True)
        self.coder, self.threads, self.descriptor = coder, threads, dataset.file.id.get_vfd_handle()
        self.per_chunk, self.row_size = dataset.chunks[0], math.prod(self.shape) * self.dtype.itemsize
        found: list[Any] = []
        dataset.id.chunk_iter(found.append)
        self.chunks = {info.chunk_offset[0] // self.per_chunk: info for info in found}

    def each(self, work: Callable[[Any], object], items: list[Any], size: int) -> None:
        """Small pieces lose more to handing over the interpreter's lock than threads gain."""
        each(self.threads if size >= (16 << 10 if self.coder else 256 << 10) else 1, work, items)

    def copy(self, row: int, out: Any) -> None:
        chunk, within = divmod(row, self.per_chunk)
        os.preadv(self.descriptor, [out], self.chunks[chunk].byte_offset + within * self.row_size)

    def decode(self, chunk: int, out: Any = None) -> Any:
        info = self.chunks[chunk]
        data = os.pread(self.descriptor, info.size, info.byte_offset)
        # The library skips a filter that cannot shrink a chunk.
        if info.filter_mask or out is None:
            rows = data if info.filter_mask else self.coder.decode(data)
            return np.frombuffer(rows, self.dtype).reshape(-1, *self.shape)
        self.coder.decode(data, out)
        return out

    def read(self, start: int, stop: int) -> Any:
        out = np.empty((stop - start, *self.shape), self.dtype)

        def one(span: tuple[int, int]) -> None:
            first, end = span
            part, (chunk, within) = out[first - start : end - start], divmod(first, self.per_chunk)
            if not self.coder:
                self.copy(first, part)
            elif (rows := self.decode(chunk, part if end - first == self.per_chunk else None)) is not part:
                part[...] = rows[within : within + end - first]

        spans = list(pieces(start, stop, self.per_chunk))
        if not self.coder:
            step = max(LONGEST_READ // self.row_size, 1)
            spans = [(at, min(at + step, end)) for first, end in spans for at in range(first, end, step)]
        self.each(one, spans, out.nbytes // len(spans))
        return out

    def scatter(self, wanted: dict[int, list[tuple[Any, Any, Any]]]) -> None:
        """Decodes each chunk once, and does `target[place] = chunk[within]` for all that want a part of it."""

        def one(chunk: int) -> None:
            decoded = self.decode(chunk)
            for target, place, within in wanted[chunk]:
                target[place] = decoded[within]

        self.each(one, list(wanted), self.per_chunk * self.row_size)

    def gather(self, rows: list[int]) -> Any:
        out, wanted = np.empty((len(rows), *self.shape), self.dtype), defaultdict(list)
        if not self.coder:
            places = out.reshape(-1).view(np.uint8).data
            for place, row in enumerate(rows):
                self.copy(row, places[place * self.row_size : (place + 1) * self.row_size])
            return out
        for place, row in enumerate(rows):
            wanted[row // self.per_chunk].append((out, place, row % self.per_chunk))
        self.scatter(wanted)
        return out

    def regions(self, boxes: list[Box]) -> list[Any]:
        if not self.coder:
            return super().regions(boxes)
        out, wanted = [np.empty([s.stop - s.start for s in box], self.dtype) for box in boxes], defaultdict(list)
        for (rows, *within), part in zip(boxes, out, strict=True):
            for first, end in pieces(rows.start, rows.stop, self.per_chunk):
                chunk, offset = divmod(first, self.per_chunk)
                place = slice(first - rows.start, end - rows.start)
                wanted[chunk].append((part, place, (slice(offset, offset + end - first), *within)))
        self.scatter(wanted)
        return out


def reader_of(dataset: Any, settings: Settings) -> ThroughLibrary:
    properties = dataset.id.get_create_plist()
    codecs = [FILTERS.get(properties.get_filter(index)[0]) for index in range(properties.get_nfilters())] or ["none"]
    is_plain = dataset.chunks and dataset.chunks[1:] == dataset.shape[1:] and not dataset.dtype.hasobject
    if settings["direct_chunks"] and not settings["chunk_cache"] and is_plain and len(codecs) == 1 and codecs[0]:
        return AtAddresses(dataset, coder_of(codecs[0]), settings["threads"])
    return ThroughLibrary(dataset, settings["by_runs"])


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS, arrays: dict[str, str] | None = None) -> None:
        """`arrays` names each field's dataset in the file, for a file that arraybench did not write."""
        self.path, self.settings, self.members = os.path.abspath(path), settings, arrays
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def readers(self) -> dict[str, ThroughLibrary]:
        if (process := os.getpid()) not in self.opened:
            file = open_file(self.path, self.settings)
            # A converted store lists its fields, since it may hold coordinates too.
            members = self.members or {name: name for name in file.attrs.get("arraybench_fields", "").split() or file}
            self.opened[process] = {name: reader_of(file[member], self.settings) for name, member in members.items()}
        return self.opened[process]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(next(iter(self.readers().values())).dataset)

    def __getitem__(self, rows: list[int]) -> Batch:
        return decoded(self.settings, {name: reader.gather(rows) for name, reader in self.readers().items()})

    def read(self, start: int, stop: int) -> Batch:
        return decoded(self.settings, {name: reader.read(start, stop) for name, reader in self.readers().items()})

    def regions(self, field: str, boxes: list[Box]) -> list[Any]:
        return self.readers()[field].regions(boxes)


def transform(train: dict[str, Any], seed: int, stored: Batch) -> Batch:
    """Decodes and crops a batch. The crops follow from the seed and the batch's first row, so each epoch has others."""
    batch = dict(stored)
    for name in train["decode"]:
        from PIL import Image

        batch[name] = [np.asarray(Image.open(io.BytesIO(value)).convert("RGB")) for value in stored[name]]
    if train["crop"]:
        name, height, width = train["crop"]
        images, draw = batch[name], random.Random(seed << 32 | zlib.crc32(bytes(stored[name][0]))).randint
        batch[name] = np.zeros((len(images), height, width, *images[0].shape[2:]), images[0].dtype)
        for image, place in zip(images, batch[name], strict=True):
            top, left = draw(0, max(len(image) - height, 0)), draw(0, max(image.shape[1] - width, 0))
            part = image[top : top + height, left : left + width]
            place[: len(part), : part.shape[1]] = part
    for name in train["decode"]:
        if isinstance(images := batch[name], list):
            is_even = len({image.shape for image in images}) == 1
            batch[name] = np.stack(images) if is_even else [image.copy() for image in images]
    return batch


def collate(to_tensors: Callable[[Batch], Any], train: dict[str, Any], seed: int, stored: Batch) -> Any:
    return to_tensors(transform(train, seed, stored))


def loader(path: str, batch_size: int, workers: int, seed: int, **options: Any) -> Any:
    """A PyTorch DataLoader of shuffled batches. `options` go to `Dataset`."""
    import torch
    from torch.utils import data

    dataset, train = Dataset(path, **options), SETTINGS.get("train", {"decode": [], "crop": None, "prefetch": 2})
    order = data.RandomSampler(dataset, generator=torch.Generator().manual_seed(seed))
    # The dataset gets a whole list of rows in one call, so that its library can plan the reads.
    return data.DataLoader(
        dataset,
        sampler=data.BatchSampler(order, batch_size, drop_last=False),
        batch_size=None,
        collate_fn=partial(collate, data.default_convert, train, seed),
        num_workers=workers,
        prefetch_factor=train["prefetch"] if workers else None,
        persistent_workers=workers > 0,
    )
