"""Seeded datasets of random fields. Usage: fields.py make|check all|arrays COUNT

`make` writes SEED.parquet, with lists as people have them. `check` compares each SEED.*.arrow with that dataset.
"""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

DTYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
NAMES = ["image", "label", "zeta", "Alpha", "x_1", "next-state", "größe", "meta", "reward", "text", "b"]


def dataset(kinds, seed):
    """Each field as arraybench describes it, and its rows."""
    draw = np.random.default_rng([seed, len(kinds)])
    rows = int(draw.integers(9, 20))

    def array(dtype, shape):
        values = draw.integers(0, 256, (*shape, np.dtype(dtype).itemsize), "u1").view(dtype).reshape(shape)
        return np.nan_to_num(values)

    def png():
        Image.fromarray(array("u1", draw.integers(1, 5, 2))).save(file := io.BytesIO(), "png")
        return file.getvalue()

    def field(name, kind):
        dtype, shape = str(draw.choice(DTYPES)), draw.integers(1, 4, draw.integers(0, 3)).tolist()
        elements = {"dtype": f"{dtype[0]}{int(dtype[1]) * 8}", "shape": [] if name == "label" else shape}
        if kind == "array" or name == "label":
            return elements, [array(dtype, elements["shape"]) for _ in range(rows)]
        if kind == "ragged":
            return {"shape": [], "ragged": elements}, [array(dtype, [row % 4, *shape]) for row in range(rows)]
        make = {
            "txt": lambda: "".join(draw.choice(list("a é€😀\n,"), draw.integers(0, 9))),
            "bin": lambda: draw.bytes(int(draw.integers(0, 900))),
            "png": png,
        }[kind]
        return {"shape": [], "extension": kind}, [make() for _ in range(rows)]

    chosen = ["array"] * int(draw.integers(1, 5)) + (["txt", "bin", "png", "ragged", "txt"] if kinds == "all" else [])
    # `label` is always an array, so it must not take the place of another kind.
    names = [str(name) for name in draw.permutation(NAMES)]
    pairs = [
        (name, kind)
        for name, kind in zip(sorted(names[: len(chosen)], key=lambda n: n != "label"), chosen, strict=True)
    ]
    fields = [(pairs[at][0], *field(*pairs[at])) for at in draw.permutation(len(pairs))]
    return [({"name": name, **described}, values) for name, described, values in fields]


def as_lists(values):
    if not isinstance(values[0], np.ndarray | np.generic):
        return pa.array(values)
    array = pa.array(np.concatenate([value.reshape(-1) for value in values]))
    for extent in reversed(values[0].shape[1:]):
        array = pa.ListArray.from_arrays(pa.array(range(0, len(array) + 1, extent), pa.int32()), array)
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, values)]), array) if values[0].ndim else array


def check(file, fields):
    table = pa.ipc.open_file(file).read_all()
    assert json.loads(table.schema.metadata[b"arraybench"]) == [field for field, _ in fields], file
    for field, values in fields:
        column = table[field["name"]]
        found = (
            [row.tobytes() for row in column.to_numpy()] if pa.types.is_primitive(column.type) else column.to_pylist()
        )
        assert found == [value if isinstance(value, str | bytes) else value.tobytes() for value in values], (
            file,
            field,
        )
    print(file)


verb, kinds, count = sys.argv[1:]
for seed in range(int(count)):
    fields = dataset(kinds, seed)
    if verb == "make":
        table = pa.table({field["name"]: as_lists(values) for field, values in fields})
        pq.write_table(table, f"{seed}.parquet", row_group_size=seed + 4)
    for file in Path().glob(f"{seed}.*.arrow"):
        check(file, fields)
