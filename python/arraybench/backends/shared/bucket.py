"""Reaching S3. The server and the keys come from the usual AWS_ variables, so that no reader holds them."""

import os
from typing import Any

from ...reader.placeholders import SETTINGS


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")


def is_public() -> bool:
    return os.environ.get("AWS_SKIP_SIGNATURE") == "true"


def object_store_options() -> dict[str, str]:
    return {"endpoint": url, "allow_http": str(url.startswith("http:")).lower()} if (url := endpoint()) else {}


def s3_file_system(**options: Any) -> Any:
    import s3fs

    connections = {"max_pool_connections": SETTINGS["connections"]}
    return s3fs.S3FileSystem(anon=is_public(), config_kwargs=connections, use_listings_cache=False, **options)
