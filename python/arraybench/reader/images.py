"""Decoding images, for `--transform decode`."""

import io
from typing import Any

import numpy as np
from PIL import Image


def decode(file: bytes, may_be_mask: bool) -> Any:
    """RGB pixels, or a mask's class numbers."""
    image = Image.open(io.BytesIO(file))
    is_mask = may_be_mask and image.format == "PNG" and len(image.getbands()) == 1
    return np.asarray(image if is_mask else image.convert("RGB"))
