"""What a run is to do. Making a plan checks every spec, before any work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from pydantic_core import to_jsonable_python

from gnnxbench.core.errors import InputError
from gnnxbench.core.registry import Registry
from gnnxbench.core.specs import Options
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer
from gnnxbench.harness import machine
from gnnxbench.harness.cell import BASELINE, Choice, name_in
from gnnxbench.metrics import METRICS
from gnnxbench.metrics.base import Metric
from gnnxbench.models import MODELS
from gnnxbench.models.base import Architecture
from gnnxbench.models.gating import Gating

T = TypeVar("T", bound=Options)
Axis: TypeAlias = str | T | Iterable[str | T] | None

ALL = "all"
SECOND_MODEL = "gat"
QUICK_TARGETS = 20
QUICK_METRIC_OPTIONS = {"samples": 5, "steps": 8}
# A twin's fields are larger, and its gates are computed again for each sample.
TWIN_TARGETS = 100
TWIN_METRIC_OPTIONS = {"samples": 10, "steps": 16}
_GATES = {"edges": "kedge", "nodes": "knode"}


@dataclass(frozen=True)
class Named(Generic[T]):
    """A configured object with the spec that its rows carry."""

    spec: str
    value: T

    @property
    def choice(self) -> Choice:
        options = {field.name: getattr(self.value, field.name) for field in fields(self.value)}
        return Choice(spec=self.spec, options=to_jsonable_python(options, fallback=repr))


@dataclass(frozen=True)
class Lineup:
    """The explainers of a model itself, or of its twin behind `gate`."""

    gate: Named[Gating] | None
    explainers: list[Named[Explainer]]

    def name(self, model: str) -> str:
        return f"{model}+{self.gate.spec}" if self.gate else model


@dataclass(frozen=True)
class Plan:
    """Models and metrics stay specs until their dataset, which has their defaults, is loaded."""

    datasets: list[Named[Source]]
    required: frozenset[str]  # the datasets that were asked for by name
    model_specs: list[str | Architecture]
    explainers: list[Named[Explainer]]
    metric_specs: list[str | Metric]
    devices: list[str]
    seeds: range
    target_count: int | None
    quick: bool

    @classmethod
    def make(
        cls,
        datasets: Axis[Source] = None,
        models: Axis[Architecture] = None,
        explainers: Axis[Explainer] = None,
        metrics: Axis[Metric] = None,
        *,
        targets: int | None = None,
        seeds: int = 1,
        devices: str | Iterable[str] | None = None,
        quick: bool = False,
    ) -> "Plan":
        asked = _listed("dataset", datasets)
        named = _configured(
            EXPLAINERS, _expand(_checked(EXPLAINERS, Explainer, explainers), EXPLAINERS)
        )
        # The baseline runs first, so that even an interrupted table has it.
        baselines = [one for one in named if name_in(one.spec) == BASELINE]
        others = [one for one in named if one not in baselines]
        return cls(
            datasets=sources(asked),
            required=frozenset(DATASETS.describe(spec) for spec in asked if spec != ALL),
            model_specs=_checked(MODELS, Architecture, models),
            explainers=(baselines or _configured(EXPLAINERS, [BASELINE])) + others,
            metric_specs=_expand(_checked(METRICS, Metric, metrics), METRICS),
            devices=machine.devices(_listed("device", devices)),
            seeds=range(_positive("seeds", seeds)),
            target_count=None if targets is None else _positive("targets", targets),
            quick=quick,
        )

    @cached_property
    def lineups(self) -> list[Lineup]:
        """The model's own, then one for each twin that the explainers need."""
        plain = []
        readers: dict[Gating, list[Named[Explainer]]] = {}
        for one in self.explainers:
            if gating := getattr(one.value, "gating", None):
                readers.setdefault(gating, []).append(one)
            else:
                plain.append(one)
        shared = [one for one in plain if one.value.on_twins]
        twins = [Lineup(_gate(gating), shared + own) for gating, own in readers.items()]
        return [Lineup(None, plain), *twins]

    @property
    def cells_per_dataset(self) -> int:
        """An upper bound: a named model may turn out to be one of the dataset's two."""
        models = len(self.model_specs) + (ALL in self.model_specs)
        explainers = sum(len(lineup.explainers) for lineup in self.lineups)
        return models * explainers * len(self.devices) * len(self.seeds)

    def models(self, dataset: Dataset) -> list[Named[Architecture]]:
        specs = _expand(self.model_specs, [dataset.model, SECOND_MODEL])
        return _configured(MODELS, specs, dataset.model_options)

    def metrics(self, dataset: Dataset, *, twin: bool = False) -> list[Named[Metric]]:
        defaults = dict(dataset.metric_options)
        if self.quick or twin:
            limits = QUICK_METRIC_OPTIONS if self.quick else TWIN_METRIC_OPTIONS
            for name in {name_in(spec) for spec in self.metric_specs if isinstance(spec, str)}:
                defaults[name] = _shrunk(METRICS.create(name, defaults.get(name)), limits)
        return _configured(METRICS, self.metric_specs, defaults)

    def targets(self, dataset: Dataset, *, twin: bool = False) -> list[int]:
        """A fixed draw from the candidates. Fewer targets are a subset of more."""
        limit = QUICK_TARGETS if self.quick else TWIN_TARGETS if twin else dataset.targets
        shuffled = np.random.default_rng(0).permutation(dataset.candidates.numpy())
        return sorted(shuffled[: self.target_count or min(dataset.targets, limit)].tolist())


def sources(datasets: Axis[Source]) -> list[Named[Source]]:
    return _configured(DATASETS, _expand(_checked(DATASETS, Source, datasets), DATASETS))


def _gate(gating: Gating) -> Named[Gating]:
    """Named by its options, and not as typed, so that explainers which share it share a table."""
    _, colon, options = EXPLAINERS.describe(gating).partition(":")  # type: ignore[arg-type]
    return Named(_GATES[gating.over] + colon + options, gating)


def _shrunk(metric: Metric, limits: Mapping[str, int]) -> dict[str, Any]:
    options = {field.name: getattr(metric, field.name) for field in fields(metric)}
    return options | {key: min(options[key], limits[key]) for key in limits if key in options}


def _positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} is how many to use: a whole number from 1 up, not {value!r}")
    return int(value)


def _listed(kind: str, axis: Any) -> list[Any]:
    if axis is None:
        return [ALL]
    given = [axis] if isinstance(axis, str) or not isinstance(axis, Iterable) else list(axis)
    if not given:
        raise InputError(f"the list of {kind}s is empty. Name one, or leave it out for all")
    return given


def _checked(registry: Registry[T], base: type, axis: Axis[T]) -> list[str | T]:
    specs = _listed(registry.kind, axis)
    for spec in specs:
        if spec != ALL and not isinstance(registry.create(spec), base):
            raise InputError(f"{spec!r} is no {registry.kind}. Known: {', '.join(registry)}")
    return specs


def _expand(specs: Sequence[str | T], everything: Iterable[str]) -> list[str | T]:
    return [one for spec in specs for one in (everything if spec == ALL else [spec])]


def _configured(
    registry: Registry[T],
    specs: Sequence[str | T],
    defaults: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Named[T]]:
    found: list[Named[T]] = []
    for spec in specs:
        label = registry.describe(spec)
        named = Named(label, registry.create(spec, (defaults or {}).get(name_in(label))))
        if named not in found:
            found.append(named)
    return found
