"""Random crops, for `--transform crop`."""

from typing import Any

import numpy as np

from .batches import Batch


def crop(batch: Batch, field: str, height: int, width: int, draw: Any) -> None:
    """Crops `field` at random, and each field of its height and width at the same place. Zeros pad small images."""
    sizes = [image.shape[:2] for image in batch[field]]
    corners = [(draw(0, max(size[0] - height, 0)), draw(0, max(size[1] - width, 0))) for size in sizes]
    for name, images in batch.items():
        if all(getattr(image, "shape", ())[:2] == size for image, size in zip(images, sizes, strict=True)):
            batch[name] = np.zeros((len(images), height, width, *images[0].shape[2:]), images[0].dtype)
            for image, (top, left), place in zip(images, corners, batch[name], strict=True):
                part = image[top : top + height, left : left + width]
                place[: len(part), : part.shape[1]] = part
