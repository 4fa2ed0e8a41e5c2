"""The library's configuration."""

from typing import Any

from ...reader.placeholders import SETTINGS
from ..shared.bucket import endpoint, is_public, region


def config() -> Any:
    if SETTINGS["s3"]:
        scheme, _, server = (endpoint() or "https://").partition("://")
        client = {"scheme": scheme, "endpoint_override": server, "region": region() or ""}
        client |= {"use_virtual_addressing": str(not server).lower(), "no_sign_request": str(is_public()).lower()}
        return {f"vfs.s3.{key}": value for key, value in client.items()} | SETTINGS["config"]
    else:
        return SETTINGS["config"]
