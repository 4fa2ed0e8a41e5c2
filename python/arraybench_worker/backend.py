"""A backend's file: loading it, seeing that it has what it needs, and asking it about a layout."""

import ast
import contextlib
import copy
import inspect
import json
import linecache
import platform
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import BackendError, explain, kind_of
from .spec import Values

# The kinds of layout that a file can opt in to.
FEATURES = ["filters", "contiguous", "split-fields", "snappy"]


class Absent(ModuleType):
    """Stands in for every module outside the standard library, and for everything in those."""

    def __getattr__(self, name: str) -> "Absent":
        return self

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        return None if is_standard else ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> "Absent":
        return Absent(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is no code to run."""


def load(file: str, text: str | None) -> ModuleType:
    """Runs the user's file, or a peer's `text`, as a module."""
    if text is None:
        # At the end of the path, a file named like a library cannot hide that library.
        sys.path.append(str(Path(file).parent))
    else:
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    module = ModuleType("arraybench_backend")
    module.__file__, sys.modules[module.__name__] = file, module
    try:
        exec(compile(text or Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        if kind_of(error) != "unavailable":
            raise
        raise BackendError(f"{sys.executable} cannot import it: {explain(error)}", "unavailable") from None
    return module


def takes(function: Any, count: int) -> bool:
    """Whether `function` can be called with `count` arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True


def as_text(value: Any) -> str:
    """A setting as a record holds it."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


class Backend:
    def __init__(self, file: str, text: str | None = None, without_libraries: bool = False) -> None:
        if without_libraries:
            sys.meta_path.insert(0, Absent("absent"))
        self.name, self.is_peer, self.without_libraries = Path(file).name, text is not None, without_libraries
        self.module, self.source = load(file, text), (file, text)
        self.spec = Values()
        self.settings: dict[str, Any] | None = None

        self.expect(takes(getattr(self.module, "write", None), 3), "a function write(path, batches, spec)")
        dataset = getattr(self.module, "Dataset", None)
        self.has_check = hasattr(self.module, "check")
        self.expect(not self.has_check or takes(self.module.check, 1), "check(spec) with one argument, if it has one")
        self.takes_settings = self.has_check and takes(dataset, 2)
        self.expect(self.takes_settings or takes(dataset, 1), "a class Dataset that is made as Dataset(path)")
        self.reads_rows, self.reads_ranges = hasattr(dataset, "__getitem__"), hasattr(dataset, "read")
        is_readable = hasattr(dataset, "__len__" if self.reads_rows else "__iter__")
        self.expect(is_readable, "both __len__ and __getitem__(rows) in its Dataset, or else __iter__")
        has_loader = hasattr(self.module, "loader")
        self.expect(
            not has_loader or takes(self.module.loader, 4), "loader(path, batch_size, workers, seed), if it has one"
        )
        self.expect(isinstance(getattr(self.module, "FORMAT", ""), str), "FORMAT as a string, if it has one")
        features = getattr(self.module, "FEATURES", [])
        is_list = isinstance(features, list | tuple) and all(name in FEATURES for name in features)
        self.expect(is_list, f"FEATURES as a list of some of {FEATURES}, if it has one")
        has_append = hasattr(self.module, "append")
        self.expect(not has_append or takes(self.module.append, 3), "append(path, batch, spec), if it has one")
        self.features = [*features, *["appends"] * has_append, "text", "ragged"]

    def expect(self, holds: bool, what: str) -> None:
        if not holds:
            raise BackendError(f"{self.name} must define {what}")

    def describe(self) -> dict[str, Any]:
        versions = (
            [str(self.module.version())] if hasattr(self.module, "version") and not self.without_libraries else []
        )
        return {
            "format": getattr(self.module, "FORMAT", None),
            "version": ", ".join([*versions, f"Python {platform.python_version()}"]),
            "reads_rows": self.reads_rows,
            "reads_ranges": self.reads_ranges,
            "has_loader": hasattr(self.module, "loader"),
            "features": self.features,
            "options": list(self.module.OPTIONS) if self.is_peer else [],
        }

    def check(self, spec: Values) -> dict[str, str]:
        """Accepts `spec` for the work that follows, and returns the settings for the record."""
        try:
            settings = self.module.check(copy.deepcopy(spec)) if self.has_check else self.check_plain(spec)
        except NotImplementedError as refusal:
            raise BackendError(str(refusal) or f"{self.name} refuses this layout", "unsupported") from None
        except ValueError as error:
            if self.is_peer:
                raise BackendError(str(error), "invalid") from None
            raise
        if not isinstance(settings, dict):
            raise BackendError(f"check(spec) must return a dict of settings, and returned {type(settings).__name__}")
        self.spec, self.settings = spec, settings
        return {str(key): as_text(value) for key, value in settings.items()}

    def check_plain(self, spec: Values) -> dict[str, Any]:
        """What a file without `check` accepts."""
        for asked, what in (
            (spec.codec != "none", f"the codec {spec.codec}"),
            (spec.shard is not None, "shards"),
            (spec.chunk[1:] != spec.fields[0].shape, "chunks that split rows"),
        ):
            if asked:
                raise NotImplementedError(f"{self.name} has no check(spec) that accepts {what}")
        return {}

    def arguments(self, store: str) -> tuple[Any, ...]:
        """Those of `Dataset`. Each gets settings of its own, which it may change."""
        return (store, copy.deepcopy(self.settings)) if self.takes_settings else (store,)

    def literal(self) -> str | None:
        """The settings as one line of Python, if there are any and they are plain values."""
        with contextlib.suppress(ValueError, SyntaxError):
            if self.has_check and ast.literal_eval(line := ascii(self.settings)) == self.settings:
                return line
        return None

    def lines(self, store: str, field: str) -> str:
        """Python that opens a store with `Dataset`, and reads one field of its first row."""
        row = f"data[[0]][{field!r}][0]" if self.reads_rows else f"next(iter(data))[{field!r}]"
        return f"data = Dataset({', '.join(map(repr, self.arguments(store)))})\nrow = {row}"
