"""What goes wrong in a backend, as the parent is told it."""

import traceback
from pathlib import Path


class BackendError(Exception):
    """The harness's own finding about a backend, which needs no traceback."""

    def __init__(self, message: str, kind: str = "failed") -> None:
        super().__init__(message)
        self.kind = kind


def explain(error: BaseException) -> str:
    """The exception in one line, and then its traceback from the backend's first frame on."""
    report = traceback.TracebackException.from_exception(error)
    own = str(Path(__file__).parent)
    # Where the harness itself failed, its frames are all that there is to show.
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own)] or report.stack
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message}\n{''.join(report.format()).rstrip()}"
