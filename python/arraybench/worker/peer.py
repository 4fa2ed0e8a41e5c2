"""A backend that is one of the folders in `backends`."""

import ast
import importlib
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import metadata
from types import ModuleType
from typing import Any

from .assembly import assemble, source_of
from .backend import Backend, importing, run_module
from .errors import BackendError
from .spec import Values

# The flags of `Capabilities` in src/backend/capabilities.rs that a peer may have.
FEATURES = ["filters", "shards", "split_rows", "split_fields", "contiguous", "varying_fields", "appends", "s3"]
# What a reader is told where the case does not train.
NO_TRAINING: dict[str, Any] = {
    "decode": [],
    "masks": [],
    "crop": None,
    "function": None,
    "prefetch": 2,
    "shuffle_buffer": 1000,
}


def release(version: str) -> list[int]:
    """The numbers that a version begins with."""
    return [int(number) for number in re.split(r"[^\d.]", version)[0].split(".") if number]


def check_versions(oldest: dict[str, str]) -> None:
    for package, least in oldest.items():
        # If it is missing altogether, the import says so.
        found = next((one.version for one in metadata.distributions(name=package)), least)
        if release(found) < release(least):
            reason = f"it needs {package} {least} or later, and {sys.executable} has {found}"
            raise BackendError(reason, "unavailable")


def transform_settings(train: dict[str, Any]) -> dict[str, Any]:
    return train | {"transforms": bool(train["decode"] or train["crop"])}


class Peer(Backend):
    def __init__(self, folder: str, only_plans: bool) -> None:
        self.folder, self.only_plans = folder, only_plans
        self.plan = importlib.import_module(f"arraybench.backends.{folder}.plan")
        if unknown := set(self.plan.FEATURES) - set(FEATURES):
            raise BackendError(f"{folder}/plan.py has '{min(unknown)}' in FEATURES; choose from {', '.join(FEATURES)}")
        self.reads_rows = not hasattr(self.plan, "STREAMS")
        self.reads_ranges = True
        if not only_plans:
            check_versions(self.plan.REQUIRES)
            self.writing = importing(partial(importlib.import_module, f"arraybench.backends.{folder}.write"))

    def facts(self) -> dict[str, Any]:
        return {
            "format": None,
            "version": None if self.only_plans else self.writer.version(),
            "has_loader": True,
            "capabilities": {"codecs": self.plan.CODECS} | dict.fromkeys(self.plan.FEATURES, True),
            "options": list(self.plan.OPTIONS),
        }

    def source(self) -> bytes:
        modules = (f"arraybench.backends.{self.folder}.{name}" for name in ("plan", "write", "read"))
        return "".join(map(source_of, modules)).encode()

    def settings_for(self, spec: Values) -> dict[str, Any]:
        try:
            settings: dict[str, Any] = self.plan.check(spec)
        except ValueError as error:
            raise BackendError(str(error), "invalid") from None
        return settings

    def check(self, spec: Values) -> dict[str, str]:
        recorded = super().check(spec)
        if not self.only_plans:
            from ..reader.placeholders import SETTINGS

            for package in self.further_packages():
                importing(partial(importlib.import_module, package))

            # `write.py` finds them there.
            SETTINGS.update(self.reader_settings())
            self.stored_rows = self.load("stored", self.reader_text(decode=[], crop=None, trains=False))
        return recorded

    def further_packages(self) -> list[str]:
        """Any client of S3 and any codec that its library does not bring along."""
        client = [self.settings["client"]] if "client" in self.settings else []
        return client + ["pcodec"] * ("pcodec" in self.spec.codec)

    def reader_settings(self) -> dict[str, Any]:
        """The settings that were recorded, and all else that the code of a reader may depend on."""
        fields = self.spec.fields
        of_case = {
            "trains": bool(self.spec.train),
            "by_rows": bool(self.spec.access and self.spec.access.by_rows),
            "has_arrays": any(field.kind == "array" and field.shape for field in fields),
            "text": [field.name for field in fields if field.kind == "text"],
            "ragged": {field.name: [field.dtype, *field.shape] for field in fields if field.kind == "ragged"},
            "foreign": self.place is not None or self.settings.get("form") == "native",
            "is_ours": self.place is None,
            "files": [],
            "s3": self.spec.s3,
            "names": [field.name for field in fields],
            "takes_negative_rows": False,
            "needs_spawn": False,
            # The name of the library, if its threads do not survive a fork.
            "needs_spawn_after_use": "s3" if self.spec.s3 else "",
        }
        of_peer: Any = getattr(self.plan, "reader_settings", lambda *_: {})(self.spec, self.settings)
        return self.settings | (self.spec.train or NO_TRAINING) | of_case | dict(of_peer)

    def reader_text(self, **changes: Any) -> str:
        settings = transform_settings(self.reader_settings() | changes)
        read = f"arraybench.backends.{self.folder}.read"
        settings["has_regions"] = "def regions(" in source_of(read) and not settings["by_rows"]
        needs = " and ".join(
            [*(f"{name}>={least}" for name, least in self.plan.REQUIRES.items()), *self.further_packages()]
        )
        summary = f"{ast.get_docstring(ast.parse(source_of(read)))}{needs and f' It needs {needs}.'}"
        modules = [read, "arraybench.reader.dataset"] if self.reads_rows else [read]
        return assemble(modules, {"Dataset", "loader"}, settings, summary)

    def load(self, variant: str, text: str) -> ModuleType:
        return run_module(f"{self.folder}_dataset_{variant}", f"{self.folder}_dataset.py ({variant})", text)

    def some_fields(self) -> list[str] | None:
        """The `fields` of `Dataset` and `loader`."""
        return self.spec.read_fields if len(self.spec.read_fields) < len(self.spec.fields) else None

    def take_in_place(self, place: Values) -> None:
        super().take_in_place(place)
        self.check(self.spec)

    def arguments(self) -> dict[str, Any]:
        """Those that `Dataset` and `loader` take by name."""
        return {"fields": self.some_fields()} | ({"arrays": self.place.arrays} if self.place else {})

    def opener(self, store: str) -> Callable[[], Any]:
        return partial(self.stored_rows.Dataset, store, **self.arguments())

    def reader_file(self, foreign: bool, files: list[str]) -> bytes:
        return self.reader_text(**({"foreign": True, "is_ours": False, "files": files} if foreign else {})).encode()
