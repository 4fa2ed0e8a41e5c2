"""A seeded property: whatever its files, rows and columns are named, and in whatever order, each row keeps its label.

Usage: rearranged.py ARRAYBENCH

Each row holds its own number, from which its label follows. Stray files hold a number that no row has.
"""

import contextlib
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from outcomes import class_names, run
from PIL import Image

STRAY = 255


def save(path, number):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        if ".png" in path.name:
            Image.new("L", (2, 2), number).save(file, "PNG")
        elif ".npy" in path.name:
            np.save(file, np.full((2, 2), number))
        else:
            pd.DataFrame({"id": ["stray"], "image": [number]}).to_parquet(file)


def add_strays(draw, folder, extension):
    copies = [f".hidden{extension}", f"._a{extension}", f"__MACOSX/a{extension}", f"a{extension}.bak"]
    copies += [f".ipynb_checkpoints/a{extension}", f"@eaDir/a{extension}", "preview.png", "mean.npy"]
    if extension == ".parquet":
        copies.append("_temporary/0/a.parquet")
    # A stray file of the data's own kind, in plain sight, is a row.
    for name in draw.sample([name for name in copies if name[0] not in "pm" or not name.endswith(extension)], 2):
        save(f"{folder}/{name}", STRAY)
    Path(folder, draw.choice(["README.md", "notes.txt", "Thumbs.db", "_SUCCESS"])).write_text("stray")


def shuffled(draw, items):
    return draw.sample(list(items), len(items))


def save_table(draw, columns, stem, formats=(".csv", ".parquet")):
    frame = pd.DataFrame(columns)
    frame = frame.loc[shuffled(draw, frame.index), shuffled(draw, frame.columns)].reset_index(drop=True)
    path = stem + draw.choice(formats)
    if path.endswith(".csv"):
        frame.to_csv(path, index=draw.random() < 0.3, sep=draw.choice(",;\t"))
    else:
        frame.to_parquet(path)
    return path


def class_folders(draw, names, labels):
    extension = draw.choice([".png", ".npy"])
    for number, (name, label) in enumerate(zip(names, labels, strict=True)):
        save(f"data/{label}/{name}{extension}", number)
    add_strays(draw, "data", extension)
    return "--data data"


def listed_files(draw, names, labels):
    extension = draw.choice([".png", ".npy"])
    for number, name in enumerate(names):
        save(f"data/{name}{extension}", number)
    add_strays(draw, "data", extension)
    column, end = draw.choice([("file", extension), ("filename", extension), ("id", ""), ("image_id", "")])
    table = save_table(draw, {column: [name + end for name in names], "label": labels}, "labels")
    return f"--data data --labels {table}"


def files_side_by_side(draw, names, labels):
    start, end = draw.choice([("", ""), ("", "_label"), ("of-", "")])
    Path("labels").mkdir()
    for number, (name, label) in enumerate(zip(names, labels, strict=True)):
        save(f"data/{name}.png", number)
        Path(f"labels/{start}{name}{end}.txt").write_text(label)
    add_strays(draw, "data", ".png")
    return " ".join(shuffled(draw, ["--field image=data", "--field label=labels"]))


def shards_with_ids(draw, names, labels):
    Path("data").mkdir()
    order = shuffled(draw, range(len(names)))
    for shard, rows in enumerate(np.array_split(order, draw.randint(1, 3))):
        pd.DataFrame({"id": [names[row] for row in rows], "image": rows}).to_parquet(f"data/part-{shard * 5}.parquet")
    add_strays(draw, "data", ".parquet")
    table = save_table(draw, {"id": names, "label": labels}, "labels")
    return draw.choice(
        [f"--data data --ignore-columns id --labels {table}", f"--field image=data:image --field label={table}:label"]
    )


def joined_tables(draw, names, labels):
    halves = np.array_split(range(len(names)), 2)
    kind = [draw.choice([".csv", ".parquet"])]
    columns = [{"image": rows, "label": [labels[row] for row in rows]} for rows in halves]
    return " ".join(f"--data {save_table(draw, half, f'half{n}', kind)}" for n, half in enumerate(columns))


LAYOUTS = [class_folders, listed_files, files_side_by_side, shards_with_ids, joined_tables]
NAMES = ["{}", "img{}", "{:04}", "scan_{}_t1", "{:06x}f"]
converted = Counter()
for seed in range(100):
    draw, layout = random.Random(seed), LAYOUTS[seed % len(LAYOUTS)]
    pattern = draw.choice(NAMES)
    names = [pattern.format(number) for number in draw.sample(range(300), draw.randint(4, 14))]
    labels = [draw.choice(["cat", "dog", "sea lion", "émeu"]) for _ in names]
    Path(str(seed)).mkdir()
    with contextlib.chdir(str(seed)):
        flags = layout(draw, names, labels)
        done = run(f"{flags} --decode")
        assert done.returncode in (0, 2), (seed, flags, done.stderr)
        if done.returncode == 0:
            numbers = np.load("out/image.npy").reshape(-1, np.load("out/image.npy")[0].size)[:, 0].tolist()
            assert sorted(zip(numbers, class_names(), strict=True)) == list(enumerate(labels)), (seed, flags)
            converted[layout] += 1
        else:
            print(seed, flags, done.stderr)
# Refusing everything would keep the property too.
assert all(converted[layout] >= 12 for layout in LAYOUTS), converted
