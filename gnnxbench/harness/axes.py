"""One axis of a plan: from what was passed for it to named and configured objects."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from pydantic_core import to_jsonable_python
from torch import nn

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options
from gnnxbench.datasets.base import Source
from gnnxbench.explainers.base import Explainer
from gnnxbench.harness.cell import Choice, name_in
from gnnxbench.harness.code import fingerprint
from gnnxbench.harness.own import Kind, is_one_dataset
from gnnxbench.metrics.base import Metric

T = TypeVar("T")
# A spec, a configured object or a user's own; a list of those; or a dict that names them.
Axis: TypeAlias = Any

ALL = "all"


@dataclass(frozen=True)
class Named(Generic[T]):
    """A configured object with the spec that its rows carry."""

    spec: str
    value: T

    @cached_property
    def choice(self) -> Choice:
        options = getattr(self.value, "recorded", None)
        if options is None:
            options = {one.name: getattr(self.value, one.name) for one in fields(self.value)}  # type: ignore[arg-type]
        plain = {key: _plain(one) for key, one in options.items()}
        return Choice(spec=self.spec, options=plain, edition=self._edition())

    def _edition(self) -> str | None:
        if not isinstance(self.value, Explainer | Metric):
            return None
        shipped = type(self.value).__module__.startswith("gnnxbench.")
        if shipped and all(isinstance(one, str | Real | None) for one in vars(self.value).values()):
            return None
        return (fingerprint(self.value, files=False) or "")[:16] or None

    @cached_property
    def fingerprint(self) -> str | None:
        return fingerprint(self.value)


def label(kind: Kind, spec: Any) -> str:
    return spec.spec if isinstance(spec, Named) else kind.registry.describe(spec)


def _plain(option: Any) -> Any:
    """As JSON that is the same in every process, which the repr of a function is not."""
    if isinstance(option, float) and not np.isfinite(option):
        return str(option)
    return to_jsonable_python(
        option, fallback=lambda one: getattr(one, "__name__", type(one).__name__)
    )


def unnamed(spec: Any) -> Any:
    return spec.value if isinstance(spec, Named) else spec


def listed(kind: str, axis: Any) -> list[Any]:
    if axis is None:
        return [ALL]
    single = isinstance(axis, str | Mapping | nn.Module) or not isinstance(axis, Iterable)
    given = [axis] if single or is_one_dataset(axis) else list(axis)
    if not given or (isinstance(axis, list | tuple | Mapping) and not axis):
        raise InputError(f"the list of {kind}s is empty. Name one, or leave it out for all")
    return given


def checked(kind: Kind, axis: Axis) -> list[Any]:
    """Our own specs and configured objects stay as they are. All else becomes `Named`."""
    pairs: list[tuple[Any, Any]] = []
    for one in listed(kind.registry.kind, axis):
        names = isinstance(one, Mapping) and not is_one_dataset(one)
        pairs += one.items() if names else [(None, one)]
    specs: list[Any] = []
    for position, (name, given) in enumerate(pairs):
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise InputError(f"the keys of a dict name its {kind.registry.kind}s, unlike {name!r}")
        if any(name == other and given is same for other, same in pairs[:position]):
            continue
        if name is not None and name in dict(pairs[:position]):
            raise InputError(f"two {kind.registry.kind}s are called {name!r}")
        if isinstance(given, str) and given == ALL and name is None:
            specs.append(ALL)
            continue
        taken = kind.take(given)
        ours = kind.registry.ships(given) if isinstance(given, str) else given is taken
        if name is None and ours and not hasattr(given, "name"):
            specs.append(given)
        else:
            name = name or _free(kind.name(given, taken), given, [label(kind, s) for s in specs])
            specs.append(Named(name, given if ours else taken))
    return specs


def _free(name: str, given: Any, used: Sequence[str]) -> str:
    """Two lambdas, or two models of one class, are told apart by their order."""
    if isinstance(given, str):
        return name
    numbered = (name, *(f"{name} ({number})" for number in range(2, len(used) + 2)))
    return next(one for one in numbered if one not in used)


def expand(kind: Kind, specs: Sequence[Any]) -> list[Any]:
    return [one for spec in specs for one in (_defaults(kind) if spec == ALL else [spec])]


def _defaults(kind: Kind) -> Iterable[Any]:
    for name, entry in kind.registry.entries.items():
        try:
            if getattr(kind.registry.load(name), "by_default", True):
                yield Named(name, kind.take(name)) if entry.plugin else name
        except InputError as error:
            warnings.warn(f"`all` leaves out {name}: {error}", stacklevel=1)


def configured(
    kind: Kind, specs: Sequence[Any], defaults: Mapping[str, Mapping[str, Any]] | None = None
) -> list[Named[Any]]:
    found: dict[str, list[Named[Any]]] = {}
    for spec in specs:
        value = unnamed(spec)
        if not isinstance(value, Options):
            value = kind.registry.create(value, (defaults or {}).get(name_in(value)))
        named = Named(label(kind, spec), value)
        namesakes = found.setdefault(named.spec, [])
        if not any(_same(named, other) for other in namesakes):
            if any(named.choice.key == other.choice.key for other in namesakes):
                raise InputError(
                    f"two {kind.registry.kind}s are called {named.spec!r}; name them in a dict"
                )
            namesakes.append(named)
    return [named for namesakes in found.values() for named in namesakes]


def _same(one: Named[Any], other: Named[Any]) -> bool:
    if one.value is other.value or isinstance(one.value, Source):
        return bool(one.value == other.value)
    return one.fingerprint is not None and one.fingerprint == other.fingerprint
