"""The clients of S3: s3fs, through aiobotocore, and obstore, through zarr-python. Keys are never recorded."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .. import log
from ..patching import wrap

if TYPE_CHECKING:
    from ..patching import Function


def _note(size: int, name: str, endpoint: str | None, is_public: bool, has_keys: bool, connections: Any) -> None:
    zarr = sys.modules.get("zarr")
    has_password = "@" in (endpoint or "")
    client = {
        "name": name,
        "endpoint": None if has_password or "amazonaws.com" in (endpoint or "") else endpoint,
        "is_public": is_public,
        "has_keys": has_keys or has_password,
        "connections": connections,
        "concurrency": zarr.config.get("async.concurrency") if hasattr(zarr, "config") else None,  # type: ignore[union-attr]
    }
    log.note("request", [size, client])


def _of_botocore(client: Any, answer: Any, operation: str, *_: Any, **__: Any) -> None:
    if client.meta.service_model.service_name == "s3" and operation.startswith(("Get", "Head", "List")):
        size = answer["ContentLength"] if answer and operation == "GetObject" else 0
        keys = client._request_signer._credentials
        has_keys = getattr(keys, "method", "") == "explicit"
        _note(size, "s3fs", client.meta.endpoint_url, keys is None, has_keys, client.meta.config.max_pool_connections)


def _of_obstore(store: Any, answer: Any, *_: Any, **__: Any) -> None:
    if type(store.store).__name__ == "S3Store":
        config = store.store.config
        is_public = str(config.get("skip_signature")).lower() == "true"
        has_keys = "access_key_id" in config or store.store.credential_provider is not None
        _note(len(answer or b""), "obstore", config.get("endpoint"), is_public, has_keys, None)


def _counting(record: Function) -> Function:
    """A request that fails, as for a missing chunk, counts too."""

    def wrapper(original: Function) -> Function:
        async def traced(client: Any, *arguments: Any, **keywords: Any) -> Any:
            answer = None
            try:
                answer = await original(client, *arguments, **keywords)
                return answer
            finally:
                try:
                    record(client, answer, *arguments, **keywords)
                except Exception as error:
                    log.lost("requests to S3", error)

        return traced

    return wrapper


def patch_botocore(module: Any) -> None:
    wrap(module.AioBaseClient, "_make_api_call", _counting(_of_botocore))


def patch_obstore(module: Any) -> None:
    wrap(module.ObjectStore, "get", _counting(_of_obstore))
