"""For libraries whose threads do not survive a fork. Their `Store` leaves them alone until the first read."""

import os

# The process in which the library has started its threads, if there is one.
STARTED_IN: list[int] = []


def start_library() -> None:
    if not STARTED_IN:
        STARTED_IN.append(os.getpid())
    if STARTED_IN[0] != os.getpid():
        raise RuntimeError(
            "this library cannot read in the child of a fork once the parent has read through it; "
            "pass multiprocessing_context='spawn' to the DataLoader"
        )
