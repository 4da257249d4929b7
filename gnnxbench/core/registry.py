"""Names for datasets, models, explainers and metrics. An entry is imported on first use."""

import importlib.util
from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple, TypeVar

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options, parse, unknown

T = TypeVar("T", bound=Options)


class Entry(NamedTuple):
    path: str  # "package.module:Class", or ".module:Class" within the registry's package
    summary: str


class Registry(Generic[T]):
    def __init__(self, kind: str, package: str, entries: Mapping[str, Entry]) -> None:
        self.kind, self.package = kind, package
        self.entries = dict(entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def _path(self, name: str) -> str:
        return importlib.util.resolve_name(self.entries[name].path, self.package)

    def load(self, name: str) -> type[T]:
        if name not in self.entries:
            raise unknown(self.kind, name, self.entries)
        return resolve_name(self._path(name))

    def create(self, spec: str | T, defaults: Mapping[str, Any] | None = None) -> T:
        """The object that `spec` names. Its own options win over `defaults`."""
        if isinstance(spec, Options):
            return spec
        if not isinstance(spec, str):
            raise InputError(f"name the {self.kind} by a spec or a configured object, not {spec!r}")
        name, options = parse(spec)
        return self.load(name).configure({**(defaults or {}), **options})

    def describe(self, spec: str | T) -> str:
        """A spec as it was typed, or for an object the shortest spec that rebuilds it."""
        if isinstance(spec, str):
            return spec
        cls = type(spec)
        names = {self._path(name): name for name in self}
        name = names.get(f"{cls.__module__}:{cls.__name__}", cls.__name__)
        changed = [
            f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for key, value in vars(spec).items()
            if key in cls.__dataclass_fields__ and value != cls.__dataclass_fields__[key].default
        ]
        return f"{name}:{','.join(changed)}" if changed else name
