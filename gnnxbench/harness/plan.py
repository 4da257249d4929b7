"""What a run is to do. Making a plan checks every spec, before any work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.engine.head import Head
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer
from gnnxbench.harness import machine
from gnnxbench.harness.axes import (
    ALL,
    Axis,
    Named,
    checked,
    configured,
    expand,
    label,
    listed,
    unnamed,
)
from gnnxbench.harness.bound import Settings
from gnnxbench.harness.cell import BASELINE, TRUTH, name_in
from gnnxbench.harness.own import DATASET, EXPLAINER, METRIC, MODEL, OwnModel
from gnnxbench.metrics import METRICS
from gnnxbench.metrics.base import Metric
from gnnxbench.models.base import Architecture
from gnnxbench.models.gating import Gating

Model: TypeAlias = Architecture | OwnModel

SECOND_MODEL = "gat"
# Unless the dataset has its own. A mean varies far more between targets than between samples.
METRIC_OPTIONS = {"integrated_fidelity": {"samples": 25}}
QUICK_TARGETS = 20
# Large graphs are fewer targets: about so many nodes in all, but enough graphs for an interval.
QUICK_NODES, FEWEST_GRAPHS = 1500, 2
QUICK_METRIC_OPTIONS = {"samples": 5, "steps": 8}
# A twin's fields are larger, and its gates are computed again for each sample.
TWIN_TARGETS = 100
TWIN_METRIC_OPTIONS = {"samples": 10, "steps": 16}
# The most that an explainer may cost, in activations, unless it is named. A core computes
# about a billion a second.
COST_LIMIT, QUICK_COST_LIMIT = 2e10, 5e8
_GATES = {"edges": "kedge", "nodes": "knode"}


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
    model_specs: list[Any]
    explainers: list[Named[Explainer]]
    insisted: frozenset[str]  # the explainers that were asked for by name, whatever they cost
    metric_specs: list[Any]
    devices: list[str]
    seeds: range
    target_count: int | None
    quick: bool
    memory: int | None

    @classmethod
    def make(
        cls,
        datasets: Axis = None,
        models: Axis = None,
        explainers: Axis = None,
        metrics: Axis = None,
        *,
        targets: int | None = None,
        seeds: int = 1,
        devices: str | Iterable[str] | None = None,
        quick: bool = False,
        memory: int | str | None = None,
        head: Head | None = None,
        gpu: Callable[[], bool | None] = lambda: None,
    ) -> "Plan":
        """`head` is that of users' models, and `gpu` asks whether the workers have one."""
        data, methods = checked(DATASET, datasets), checked(EXPLAINER, explainers)
        model_specs = _with_head(checked(MODEL, models), head or Head())
        if datasets is None and any(map(_is_own, model_specs)):
            raise InputError(
                "a trained model needs the data that it was trained on; name a dataset"
            )
        specs = expand(EXPLAINER, methods)
        ours = {name_in(spec) for spec in specs if quick and isinstance(spec, str)}
        named = configured(EXPLAINER, specs, {name: EXPLAINERS.load(name).quick for name in ours})
        for one in named:
            baseline = isinstance(one.value, EXPLAINERS.load(BASELINE))
            if one.spec == TRUTH or (name_in(one.spec) == BASELINE and not baseline):
                raise InputError(f"{one.spec!r} names a row that a board has; choose another name")
        # The baseline runs first, so that even an interrupted table has it.
        baselines = [one for one in named if name_in(one.spec) == BASELINE]
        others = [one for one in named if name_in(one.spec) != BASELINE]
        return cls(
            datasets=configured(DATASET, expand(DATASET, data)),
            required=frozenset(label(DATASET, spec) for spec in data if spec != ALL),
            model_specs=model_specs,
            explainers=(baselines or configured(EXPLAINER, [BASELINE])) + others,
            insisted=frozenset(label(EXPLAINER, spec) for spec in methods if spec != ALL),
            metric_specs=expand(METRIC, checked(METRIC, metrics)),
            devices=machine.devices(listed("device", devices), gpu()),
            seeds=range(_positive("seeds", seeds)),
            target_count=None if targets is None else _positive("targets", targets),
            quick=quick,
            memory=None if memory is None else Settings.configure({"memory": memory}).memory,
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

    def lineups_of(self, model: Any) -> list[Lineup]:
        """A user's model is never trained, so it has no twins. It may have gates of its own."""
        return [Lineup(None, self.explainers)] if _is_own(model) else self.lineups

    @property
    def cells_per_dataset(self) -> int:
        """An upper bound: a named model may be one of the dataset's two, and it may lack truth."""
        models = [*self.model_specs, *[ALL] * (ALL in self.model_specs)]
        rows = sum(len(one.explainers) + 1 for model in models for one in self.lineups_of(model))
        return rows * len(self.devices) * len(self.seeds)

    def cost_limit(self, explainer: Named[Explainer]) -> float | None:
        if explainer.spec in self.insisted:
            return None
        return QUICK_COST_LIMIT if self.quick else COST_LIMIT

    def models(self, dataset: Dataset) -> list[Named[Model]]:
        usual = [dataset.model, SECOND_MODEL]
        specs = [one for spec in self.model_specs for one in (usual if spec == ALL else [spec])]
        return configured(MODEL, specs, dataset.model_options)

    def metrics(self, dataset: Dataset, *, twin: bool = False) -> list[Named[Metric]]:
        defaults = {**METRIC_OPTIONS, **dataset.metric_options}
        if self.quick or twin:
            limits = QUICK_METRIC_OPTIONS if self.quick else TWIN_METRIC_OPTIONS
            specs = (unnamed(spec) for spec in self.metric_specs)
            for name in {name_in(spec) for spec in specs if isinstance(spec, str)}:
                defaults[name] = _shrunk(METRICS.create(name, defaults.get(name)), limits)
        return configured(METRIC, self.metric_specs, defaults)

    def targets(
        self, dataset: Dataset, *, twin: bool = False, predicted: Sequence[int] | None = None
    ) -> list[int]:
        """A fixed draw from the candidates. Fewer targets are a subset of more.

        With the class that is `predicted` for each candidate, the classes take turns.
        """
        limit = _quick_targets(dataset) if self.quick else TWIN_TARGETS if twin else dataset.targets
        order = np.random.default_rng(0).permutation(len(dataset.candidates))
        if predicted is not None:
            classes = pd.Series(np.array(predicted)[order])
            order = order[classes.groupby(classes).cumcount().to_numpy().argsort(kind="stable")]
        chosen = order[: self.target_count or min(dataset.targets, limit)]
        return sorted(dataset.candidates.numpy()[chosen].tolist())


def sources(datasets: Axis) -> list[Named[Source]]:
    return configured(DATASET, expand(DATASET, checked(DATASET, datasets)))


def _quick_targets(dataset: Dataset) -> int:
    if not isinstance(dataset.data, list):
        return QUICK_TARGETS
    nodes = sum(dataset.data[one].num_nodes for one in dataset.candidates.tolist())
    fitting = QUICK_NODES * len(dataset.candidates) // max(nodes, 1)
    return min(max(fitting, FEWEST_GRAPHS), QUICK_TARGETS)


def _is_own(model: Any) -> bool:
    return isinstance(unnamed(model), OwnModel)


def _with_head(models: list[Any], head: Head) -> list[Any]:
    if head != Head() and not any(map(_is_own, models)):
        raise InputError("mode, return_type and column describe a trained model of your own")
    return [Named(one.spec, one.value.reading(head)) if _is_own(one) else one for one in models]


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
