"""Profiling a program from its text. The first argument of the script that imports this is arraybench."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).resolve().parents[2]
# No cure is tried in this time.
NO_CURES = ["--budget", "1ms"]

numbers = itertools.count()


def write(code, name="program.py"):
    Path(name).write_text(dedent(code).lstrip("\n"))
    return [sys.executable, name]


def start(command, flags=NO_CURES, **how):
    out = f"profile-{next(numbers)}"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.argv[1], "profile", "--out", out, *flags, "--", *command], **streams | how), out


def finish(child, out, given=None):
    """The profile, with what was printed and its folder as further keys."""
    printed, said = child.communicate(given)
    assert child.returncode == 0, said
    assert not [name for name in os.listdir(out) if name.startswith(".")], "a copy was left"
    return json.loads(Path(out, "profile.json").read_text()) | {"printed": printed, "said": said, "out": out}


def profile(program, flags=NO_CURES, given=None, **how):
    """`program` is code, or a command."""
    return finish(*start(write(program) if isinstance(program, str) else program, flags, **how), given)


def output(code):
    return subprocess.run(write(code, "edited.py"), check=True, stdout=subprocess.PIPE, text=True).stdout


def counts(found, *keys, **only):
    """The sums of `keys` over the reads that have the values in `only`."""
    reads = [one for one in found["reads"] if only.items() <= one.items()]
    assert reads, (only, found["said"])
    return [sum(one[key] for one in reads) for key in keys]


def block(page, language, number=0):
    return (ROOT / "docs" / page).read_text().split(f"```{language}\n")[number + 1].split("```")[0]
