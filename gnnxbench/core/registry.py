"""Names for datasets, models, explainers and metrics. An entry is imported on first use."""

import importlib.util
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple, TypeVar

from gnnxbench.core.errors import InputError
from gnnxbench.core.references import REFERENCE, NoModule, blaming, resolve
from gnnxbench.core.specs import Options, parse, spell, unknown

T = TypeVar("T", bound=Options)

_FROM_FILES = {
    "dataset": "Say how to read it: csv:edges=FILE,nodes=FILE, smiles:path=FILE or tu:path=FOLDER",
    "model": "Name a function that builds the model and loads it, as in mine.py:load:path=best.pt",
}


class Entry(NamedTuple):
    path: str  # "package.module:Class", or ".module:Class" within the registry's package
    summary: str
    plugin: bool = False  # registered by another package


class Registry(Generic[T]):
    def __init__(self, kind: str, package: str, entries: Mapping[str, Entry]) -> None:
        self.kind, self.package = kind, package
        self._shipped = dict(entries)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """Ours, then the entry points of the group that is named like the registry's package."""
        entries = dict(self._shipped)
        for point in sorted(entry_points(group=self.package), key=lambda point: point.name):
            origin = f"{point.dist.name} {point.dist.version}" if point.dist else point.module
            entries.setdefault(point.name, Entry(point.value, f"From {origin}", plugin=True))
        return entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def _path(self, name: str) -> str:
        return importlib.util.resolve_name(self.entries[name].path, self.package)

    def load(self, name: str) -> type[T]:
        if name not in self.entries:
            if name.endswith(".py"):
                raise InputError(f"say which {self.kind} of {name} you mean, as in {name}:name")
            if suffix := Path(name).suffix:
                how = _FROM_FILES.get(
                    self.kind, "Name an object in a Python file, as in mine.py:name"
                )
                raise InputError(f"a {suffix} file is no {self.kind} by itself. {how}")
            raise unknown(self.kind, name, self.entries)
        if not self.entries[name].plugin:
            return resolve_name(self._path(name))
        with blaming(f"loading the {self.kind} {name!r} ({self.entries[name].path})"):
            return resolve_name(self._path(name))

    def ships(self, spec: str) -> bool:
        """Whether `spec` starts with one of our own names."""
        entry = self.entries.get(spec.partition(":")[0].strip())
        return entry is not None and not entry.plugin

    def find(self, spec: str) -> tuple[Any, dict[str, str]]:
        """What `spec` names, be it in a user's file or module, and the options that follow."""
        if slip := re.fullmatch(r"([^=]+\.py:[\w.]+),(.*)", spec):
            raise InputError(f"options follow a second colon, as in {slip[1]}:{slip[2]}")
        match = REFERENCE.fullmatch(spec)
        if not match or match["home"] in self.entries:
            name, options = parse(spec)
            return self.load(name), options
        try:
            options = parse(match["name"] + (match["options"] or ""))[1]
            return resolve(match["home"], match["name"]), options
        except NoModule as error:
            other = unknown(self.kind, match["home"], self.entries)
            raise InputError(f"{spec!r}: {error}, and it is an {other}") from None

    def create(self, spec: str | T, defaults: Mapping[str, Any] | None = None) -> T:
        """The object that `spec` names. Its own options win over `defaults`."""
        if isinstance(spec, Options):
            return spec
        if not isinstance(spec, str):
            raise InputError(f"name the {self.kind} by a spec or a configured object, not {spec!r}")
        found, options = self.find(spec)
        if not (isinstance(found, type) and issubclass(found, Options)):
            raise InputError(f"{spec!r} is no class of options; pass the {self.kind} itself here")
        return found.configure({**(defaults or {}), **options})  # type: ignore[return-value]

    def describe(self, spec: str | T) -> str:
        """A spec as it was typed, or for an object the shortest spec that rebuilds it."""
        if isinstance(spec, str):
            return spec
        cls = type(spec)
        names = {self._path(name): name for name in self}
        changed = {
            key: value
            for key, value in vars(spec).items()
            if key in cls.__dataclass_fields__ and value != cls.__dataclass_fields__[key].default
        }
        return spell(names.get(f"{cls.__module__}:{cls.__name__}", cls.__name__), changed)
