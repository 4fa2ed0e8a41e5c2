"""What goes wrong in a backend, as the parent is told it."""

import traceback
from pathlib import Path


class BackendError(Exception):
    """The harness's own finding about a backend, which needs no traceback."""

    def __init__(self, message: str, kind: str = "failed") -> None:
        super().__init__(message)
        self.kind = kind


def kind_of(error: BaseException) -> str:
    """A library that is missing, or that raises while it is imported, is no fault of the backend that needs it."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "<module>")
    in_import = any(frame.f_globals.get("__spec__") for frame in frames)
    return "unavailable" if in_import or isinstance(error, ImportError) else "failed"


def explain(error: BaseException) -> str:
    """The exception in one line, and then its traceback from the backend's first frame on."""
    report = traceback.TracebackException.from_exception(error)
    own = str(Path(__file__).parent)
    users = [frame for frame in report.stack if not frame.filename.startswith(own)]
    # A syntax error names its own place. In any other error without the user's frames, the harness itself failed.
    if users or isinstance(error, SyntaxError):
        report.stack[:] = users
    heading = "" if report.stack else "Traceback (most recent call last):\n"
    # PyTorch puts a worker's whole traceback into the message, and the exception itself at the end of that.
    lines = str(error).strip().splitlines()
    message = " ".join((lines[-1] if "Original Traceback" in str(error) else str(error)).split())
    return f"{type(error).__name__}: {message}\n{heading}{''.join(report.format()).rstrip()}"
