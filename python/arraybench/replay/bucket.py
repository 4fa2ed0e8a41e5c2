"""Reaching a bucket as the program did, or through another client."""

from __future__ import annotations

import os
from contextlib import suppress
from importlib import import_module
from typing import Any


def reach(client: dict[str, Any]) -> None:
    """Points every library of this process at the program's server."""
    if client["endpoint"]:
        os.environ.update(dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), client["endpoint"]))
        os.environ["AWS_ALLOW_HTTP"] = "true"
    if client["is_public"]:
        os.environ["AWS_SKIP_SIGNATURE"] = "true"
    if client["name"] == "s3fs":
        connections = {"max_pool_connections": client["connections"]}
        options = {"anon": client["is_public"], "config_kwargs": connections}
        import_module("fsspec.config").conf["s3"] = options | ({"max_concurrency": 1} if client["skips_sizes"] else {})
    elif "AWS_ACCESS_KEY_ID" not in os.environ and not client["is_public"]:
        # obstore reads no profile, and would ask the instance metadata service in its place.
        with suppress(ImportError):
            keys = import_module("botocore.session").get_session().get_credentials().get_frozen_credentials()
            os.environ.update(AWS_ACCESS_KEY_ID=keys.access_key, AWS_SECRET_ACCESS_KEY=keys.secret_key)
            os.environ.update({"AWS_SESSION_TOKEN": keys.token} if keys.token else {})
    if client["concurrency"]:
        import_module("zarr").config.set({"async.concurrency": client["concurrency"]})


def zarr_store(path: str, client: dict[str, Any] | None) -> Any:
    if not client or client["name"] != "obstore":
        return path
    return import_module("zarr.storage").ObjectStore(import_module("obstore.store").from_url(path), read_only=True)


def file(path: str) -> Any:
    return import_module("fsspec").open(path).open() if path.startswith("s3://") else path
