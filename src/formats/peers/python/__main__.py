"""The worker that runs one Python library: `python worker.zip MODULE [--version]`.

It speaks arraybench's worker protocol on standard input. Its parent looks after the store's files,
so syncing and the page cache are handled by the same code as for the Rust backends.
"""

import gc
import importlib
import json
import os
import platform
import select
import signal
import socket
import sys
import threading
from typing import Any

PROTOCOL = 1


class Parent:
    def __init__(self) -> None:
        self.socket = socket.socket(fileno=os.dup(0))
        self.lines = self.socket.makefile("rb")
        threading.Thread(target=self.die_with, daemon=True).start()

    def die_with(self) -> None:
        hangups = select.poll()
        hangups.register(self.socket, select.POLLRDHUP)
        hangups.poll()
        os.kill(os.getpid(), signal.SIGKILL)

    def ask(self, reply: str, **body: Any) -> dict[str, Any]:
        """Sends a reply, and returns the next order."""
        self.socket.sendall(json.dumps({reply: body}).encode() + b"\n")
        order: dict[str, Any] = json.loads(self.lines.readline())
        return order


def version(library: Any) -> str:
    return f"{library.version()}, Python {platform.python_version()}"


def serve(module: str, parent: Parent) -> None:
    job = parent.ask("hello", protocol=PROTOCOL)["prepare"]
    try:
        from spec import Spec, Table, UnsupportedError
        from trials import Trials

        library = importlib.import_module(module)
    except ImportError as error:
        parent.ask("error", kind="unavailable", message=f"{sys.executable} cannot import it: {error}")
        return
    try:
        trials = Trials(library, Spec(job), Table(job["input"]), parent.ask)
        # What the imports made would otherwise be searched by every full collection in a trial.
        gc.freeze()
        order = parent.ask("ready", version=version(library), settings={})
        while True:
            order = parent.ask("done", **trials.run(order["work"]))
    except UnsupportedError as error:
        parent.ask("error", kind="unsupported", message=str(error))
    except Exception as error:
        parent.ask("error", kind="failed", message=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    if sys.argv[2:] == ["--version"]:
        print(version(importlib.import_module(sys.argv[1])))
    else:
        serve(sys.argv[1], Parent())
