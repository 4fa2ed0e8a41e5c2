"""What `--transform` does to a batch. The harness also assembles this alone, for loaders that do not transform."""

import random
import zlib

import numpy as np

from .batches import Batch
from .crops import crop
from .images import decode
from .placeholders import SETTINGS


def prepare(stored: Batch, seed: int) -> Batch:
    batch = dict(stored)
    if SETTINGS["decode"]:
        for name in batch.keys() & SETTINGS["decode"]:
            batch[name] = [decode(file, name in SETTINGS["masks"]) for file in batch[name]]
    if SETTINGS["crop"]:
        field, height, width = SETTINGS["crop"]
        if field in batch:
            crop(batch, field, height, width, random.Random(seed << 32 | zlib.crc32(bytes(stored[field][0]))).randint)
    if len(SETTINGS["decode"]) > bool(SETTINGS["crop"]):
        for name in batch.keys() & SETTINGS["decode"]:
            # Images that no crop has copied are read-only views of Pillow's.
            if isinstance(images := batch[name], list):
                is_even = len({image.shape for image in images}) == 1
                batch[name] = np.stack(images) if is_even else list(map(np.array, images))
    return batch
