"""Takes orders over the socket that is its standard input. `src/profile/replay.rs` is its other end."""

from __future__ import annotations

import json
import os
import socket
import sys
from typing import Any

from .readers import import_libraries
from .timing import replay


def answer(order: dict[str, Any]) -> dict[str, Any]:
    try:
        return replay(order)
    except Exception as error:
        return {"error": {"kind": "failed", "message": f"{type(error).__name__}: {error}"}}


def serve() -> None:
    channel = socket.socket(fileno=os.dup(0)).makefile("rwb")
    for line in channel:
        order = json.loads(line)
        import_libraries(order["arrays"][0], order["opener"], order["way"]["client"])
        # Each replay starts from the same state, with no cache that an earlier one has filled.
        if os.fork() == 0:
            channel.write(json.dumps(answer(order)).encode() + b"\n")
            channel.flush()
            os._exit(0)
        if os.wait()[1]:
            sys.exit("the replay crashed")


serve()
