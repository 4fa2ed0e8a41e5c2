import zarr
import zarrs

from ..zarr.write import append, write
from .pipeline import PIPELINE

__all__ = ["append", "version", "write"]

zarr.config.set(PIPELINE)


def version() -> str:
    return f"zarr-python {zarr.__version__}, zarrs-python {zarrs.__version__}"
