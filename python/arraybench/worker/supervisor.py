"""A process above the worker, which ends whatever a backend has started.

Linux hands it every orphan below it, so it also finds a process that has left the worker's group or session. It runs
none of the backend's code, so it still acts when the worker hangs or crashes, or when arraybench is killed.
"""

import contextlib
import ctypes
import os
import resource
import select
import signal
import threading
from pathlib import Path
from typing import NoReturn

# From <linux/prctl.h>.
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def kill_children() -> None:
    for process in filter(str.isdecimal, os.listdir("/proc")):
        # A process may end while the list is read.
        with contextlib.suppress(OSError, IndexError):
            # The parent's id is the second value after the name, which is in brackets and may hold anything.
            parent = Path("/proc", process, "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                os.kill(int(process), signal.SIGKILL)


def kill_children_at_hang_up() -> None:
    """Standard input is the socket to arraybench."""
    hang_ups = select.poll()
    hang_ups.register(0, select.POLLRDHUP)
    hang_ups.poll()
    kill_children()


def exit_with(status: int) -> NoReturn:
    """Ends as the worker did, since arraybench reports the signal or the exit code of a crash."""
    if os.WIFSIGNALED(status):
        # A core file of this process would replace the worker's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # SIGKILL has no handler to reset.
        with contextlib.suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        signal.raise_signal(os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def supervise(worker: int) -> NoReturn:
    # This process has to outlast arraybench and any signal to its group. The worker stays in that group.
    prctl(PR_SET_PDEATHSIG, 0)
    with contextlib.suppress(PermissionError):
        os.setsid()
    threading.Thread(target=kill_children_at_hang_up, daemon=True).start()
    ended, status = os.wait()
    while ended != worker:
        ended, status = os.wait()
    # The children of each process that is killed become ours, until none is left.
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                kill_children()
                os.wait()
    exit_with(status)


def fork_worker() -> None:
    """Returns in a new process, the worker. The calling process stays behind as its supervisor."""
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    if worker := os.fork():
        supervise(worker)
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
