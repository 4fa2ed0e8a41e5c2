"""With the real Hub 1.2.0: reads each `ours-*` dataset in a folder, and writes `theirs-*` from its npy store."""

import importlib
import importlib.metadata
import sys
import types
import warnings
from pathlib import Path

import numpy as np

warnings.simplefilter("ignore")
# Hub asks PyPI for its latest version on import.
sys.modules["outdated"] = types.SimpleNamespace(check_outdated=lambda name, version: (False, version))
hub = importlib.import_module("hub")
assert importlib.metadata.version("hub") == "1.2.0"

folder = Path(sys.argv[1]).resolve()
fields = {name: np.load(folder / "npy" / f"{name}.npy") for name in ("image", "label")}
rows, dtype = len(fields["image"]), fields["image"].dtype.name

ours = sorted(folder.glob("ours-*"))
assert ours
for path in ours:
    dataset = hub.Dataset(str(path), mode="r")
    assert len(dataset) == rows
    for name, wanted in fields.items():
        found = dataset[name].numpy()
        assert (found.dtype, found.shape, found.tobytes()) == (wanted.dtype, wanted.shape, wanted.tobytes()), path
    assert dataset["image", 5].numpy().tobytes() == fields["image"][5].tobytes()
    print("Hub read", dtype, path.name)

for name, options in (("default", {}), ("zstd", {"chunks": 5, "compressor": "zstd"})):
    image = hub.schema.Tensor(fields["image"].shape[1:], dtype, **options)
    schema = {"image": image, "label": hub.schema.Primitive(dtype, **options)}
    dataset = hub.Dataset(str(folder / f"theirs-{name}"), shape=(rows,), mode="w", schema=schema)
    for field, values in fields.items():
        dataset[field, 0:rows] = values
    dataset.commit()
