"""zarr-python 2 and 3."""

from __future__ import annotations

from functools import partial
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

from .. import log, selections, spans, steering
from ..patching import wrap
from ..sites import MOST_KEPT

if TYPE_CHECKING:
    from ..patching import Function

CALL = log.encoded(spans.call("zarr", "open", {}))

# Each description is kept with the metadata that it was made of, so that nothing else gets that one's id.
_arrays: dict[tuple[int, Any], tuple[bytes, Any]] = {}


def _root(node: Any) -> str:
    """The folder or the URL of a node's store, or "" if it has none."""
    store = node.store
    if type(store).__name__ == "ConsolidatedMetadataStore":
        store = node.chunk_store
    is_local = type(store).__name__ in ("LocalStore", "DirectoryStore", "NestedDirectoryStore", "ZipStore")
    is_local = is_local or "file" in getattr(getattr(store, "fs", None), "protocol", ())
    return spans.whole_path(getattr(store, "root", None) or store.path) if is_local else spans.whole_path(store)


def _codec_name(codec: Any) -> str:
    return str(getattr(codec, "codec_id", None) or codec.to_dict()["name"]).replace("numcodecs.", "")


def described(array: Any) -> bytes:
    metadata = getattr(array, "metadata", None) or array._meta
    key = (id(metadata), array.shape)
    if key not in _arrays:
        if len(_arrays) > MOST_KEPT:
            _arrays.clear()
        codecs = array.compressors if hasattr(array, "compressors") else filter(None, [array.compressor])
        names = getattr(metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
        description = {
            "library": "zarr",
            "path": _root(array),
            "name": array.path,
            "shape": array.shape,
            "dimensions": names if all(names) else (),
            "element": array.dtype.itemsize,
            "chunk": array.chunks,
            "codec": "+".join(map(_codec_name, codecs)),
            # A chunk is fetched whole, even if it is not packed.
            "is_filtered": True,
        }
        _arrays[key] = (log.encoded(description), metadata)
    return _arrays[key][0]


def _blocks(array: Any, key: Any) -> tuple[slice, ...]:
    """An index of chunks as one of elements."""
    parts = zip(key if isinstance(key, tuple) else (key,), array.chunks, array.shape)  # noqa: B905
    ranges = [(range(0, extent, side)[part], side) for part, side, extent in parts]
    return tuple(slice(at, at + side) if isinstance(at, int) else slice(at.start, at.stop) for at, side in ranges)


def _read(kind: str, start: int, result: Any, array: Any, selection: Any = (), *_: Any, **keywords: Any) -> None:
    key = _blocks(array, selection) if kind == "block" else keywords.get("mask", selection)
    encoded = selections.encode(key, kind in ("coordinate", "mask"))
    spans.read(start, described(array), encoded, result, elements=spans.elements_of(result))


def _awaited(kind: str, original: Function) -> Function:
    async def traced(array: Any, *arguments: Any, **keywords: Any) -> Any:
        start = monotonic_ns()
        result = await original(array, *arguments, **keywords)
        try:
            _read(kind, start, result, array, *arguments, **keywords)
        except Exception as error:
            log.lost("zarr.AsyncArray", error)
        return result

    return traced


def _opened(start: int, node: Any, *_: Any, **keywords: Any) -> None:
    if node is not None and not str(keywords.get("mode")).startswith("w"):
        spans.opened(start, log.encoded([_root(node)]), CALL)


def _opening(original: Function) -> Function:
    timed = spans.timed(_opened)(original)

    def traced(*arguments: Any, **keywords: Any) -> Any:
        # With no mode the program may write, and what it wrote to a copy would be lost.
        if steering.copies and "r" in (keywords.get("mode"), *(one for one in arguments[1:2] if isinstance(one, str))):
            arguments = (*map(steering.redirected, arguments[:1]), *arguments[1:])
            keywords = {name: steering.redirected(one) if name == "store" else one for name, one in keywords.items()}
        return timed(*arguments, **keywords)

    return traced


def patch(zarr: Any) -> None:
    for kind in ("basic", "orthogonal", "coordinate", "mask", "block"):
        wrap(zarr.Array, f"get_{kind}_selection", spans.timed(partial(_read, kind)))
    if hasattr(zarr, "AsyncArray"):
        wrap(zarr.AsyncArray, "getitem", partial(_awaited, "basic"))
        for kind in ("orthogonal", "coordinate", "mask"):
            wrap(zarr.AsyncArray, f"get_{kind}_selection", partial(_awaited, kind))
    for name in ("open", "open_array", "open_group", "open_consolidated"):
        wrap(zarr, name, _opening)
    # It reads the member's metadata each time.
    wrap(zarr.Group, "__getitem__", spans.timed(_opened))
