"""One model on one dataset: explain its targets, and score the explanations."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import pandas as pd
import torch
from pydantic import ByteSize, Field
from torch import Tensor, nn

from gnnxbench.core import explanations
from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.core.specs import Options
from gnnxbench.engine import Binding, Probe, Room, Scores
from gnnxbench.engine.head import Head, Mode, ReturnType
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.given import Given
from gnnxbench.explainers.learned import Learned
from gnnxbench.explainers.outside import adopt
from gnnxbench.harness.measuring import Measured, measure
from gnnxbench.harness.packing import KINDS, pack
from gnnxbench.metrics import METRICS, given
from gnnxbench.metrics.base import Metric

ExplainerSpec = str | Explainer | Callable[..., Any]
MetricSpecs = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]
_MEMORY = ByteSize(2**29)


class Origin(NamedTuple):
    explainer: Explainer
    seed: int


class Explanations(explanations.Explanations):
    """One explanation for each target, in the order asked for."""

    @classmethod
    def from_scores(
        cls,
        model: nn.Module,
        data: Any,
        targets: Any,
        node_scores: Any = None,
        edge_scores: Any = None,
        **options: Any,
    ) -> "Explanations":
        """Take masks from another tool: for each target, one vector as long as its graph.

        `options` are those of `bind`.
        """
        return Bound(model, data, **options).from_scores(targets, node_scores, edge_scores)


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    memory: Annotated[ByteSize, Field(gt=0)] = _MEMORY
    fuse: bool = True
    seed: int = 0


@contextmanager
def _own_modes() -> Iterator[None]:
    """The caller may be inside `no_grad`, and the model may draw random numbers."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(gpus):
        yield


class Bound:
    """A snapshot of a model, traced once, on data that is indexed once."""

    @_own_modes()
    def __init__(
        self,
        model: nn.Module,
        data: Any,
        *,
        mode: Mode | None = None,
        return_type: ReturnType | None = None,
        column: int | None = None,
        memory: int | str = _MEMORY,
        fuse: bool = True,
        **others: Any,
    ) -> None:
        for name in others:
            raise InputError(
                f"unknown argument {name!r}. The options of an explainer or metric go in its spec, "
                f'as in "name:{name}={others[name]}"'
            )
        head = Head(mode=mode, return_type=return_type, column=column)
        settings = Settings.configure({"memory": memory, "fuse": fuse})
        self._fuse = settings.fuse
        self._last_fit: tuple[Learned, int, Learned] | None = None
        self.binding = Binding(model, data, head, settings.memory, settings.fuse)
        self.engine, self.engine_reason = self.binding.engine, self.binding.engine_reason

    @_own_modes()
    def predict(self, targets: Any = None) -> Tensor:
        """The predicted classes, or for regression the values."""
        probes = self.binding.probes(self.binding.targets(targets), 0)
        return torch.cat([probe.clean.predicted for probe in probes]).cpu()

    def _method(self, spec: Any) -> Explainer:
        method = EXPLAINERS.create(adopt(spec))
        if not isinstance(method, Explainer):
            raise InputError(f"{method!r} is no explainer")
        method.check(self.binding)
        return method

    @_own_modes()
    def fit(self, explainer: ExplainerSpec, targets: Any = None, *, seed: int = 0) -> Learned:
        """A learned explainer, fitted on a sample of `targets`, or of all nodes or graphs."""
        ids, method = self.binding.targets(targets), self._method(explainer)
        if not isinstance(method, Learned):
            raise InputError(f"{EXPLAINERS.describe(method)} learns nothing; pass it to explain")
        return method.fitted(self.binding, ids, Settings(seed=seed).seed)

    @_own_modes()
    def explain(
        self, explainer: ExplainerSpec, targets: Any = None, *, seed: int = 0
    ) -> Explanations:
        """Explain `targets`: node ids, positions in the dataset, a mask of those, or all."""
        ids, seed = self.binding.targets(targets), Settings(seed=seed).seed
        method = asked = self._method(explainer)
        method.admit(self.binding, ids)
        if isinstance(method, Learned) and method.weights is None and not method.model_level:
            if self._last_fit is None or self._last_fit[:2] != (method, seed):
                self._last_fit = method, seed, self.fit(method, seed=seed)
            method = self._last_fit[2]
        batches = (
            pack(probe, method(probe), method.symmetric, method.to_nodes)
            for probe in self.binding.probes(ids, seed, method.room)
        )
        return self._collect(batches, Origin(asked, seed))

    @_own_modes()
    def from_scores(
        self, targets: Any, node_scores: Any = None, edge_scores: Any = None
    ) -> Explanations:
        """As `Explanations.from_scores`."""
        ids = self.binding.targets(targets)
        vectors = Given(len(ids), node_scores, edge_scores)
        return self._collect(
            pack(probe, vectors(probe)) for probe in self.binding.probes(ids, 0, Room(rim=True))
        )

    @_own_modes()
    def truth(self, targets: Any = None) -> Explanations:
        """The ground truth as scores of 0 and 1; of several valid ones, the first."""
        binding = self.binding
        binding.truth.require()

        def scores(probe: Probe) -> Scores:
            field, truth, count = probe.field, binding.truth, len(probe.field.edges)
            nodes, edges = (truth.labels(field, over, rim=True)[0].float() for over in KINDS)
            loops = truth.loop_labels(field, True)[0].float()
            return Scores(nodes, edges[:count], loops, edges[count:])

        probes = binding.probes(binding.targets(targets), 0, Room(rim=True))
        return self._collect(pack(probe, scores(probe)) for probe in probes)

    def _collect(
        self, batches: Iterable[dict[str, Tensor]], origin: Origin | None = None
    ) -> Explanations:
        parts, binding = list(batches), self.binding
        tensors = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        task: Literal["node", "graph"] = "graph" if binding.pooled else "node"
        return Explanations(tensors, task, self.engine, self.engine_reason, binding.records, origin)

    def applies(self, metric: str | Metric) -> bool:
        """Whether the metric can tell explanations apart on this model and data."""
        made = METRICS.create(given.adopt(metric))
        try:
            made.check(self.binding)
        except Unsupported:
            return False
        return made.defined(self.binding)

    def score(
        self,
        found: explanations.Explanations,
        metrics: MetricSpecs,
        *,
        seed: int = 0,
        explainer: ExplainerSpec | None = None,
    ) -> pd.DataFrame:
        """One row for each target and one column for each metric. NaN is undefined.

        A pooled metric has its one value in each row. `explainer` says what made `found`, to a
        metric that reruns it, where they were loaded from a file.
        """
        measures = _named(metrics)
        table = self.measure(found, measures, seed=seed, explainer=explainer).values
        for name, metric in measures.items():
            if metric.pooled:
                table[name] = table[name].where(table[name].isna(), table[name].mean())
        return table

    @_own_modes()
    def measure(
        self,
        found: explanations.Explanations,
        metrics: MetricSpecs,
        *,
        seed: int = 0,
        explainer: ExplainerSpec | None = None,
    ) -> Measured:
        """As `score`, but with curves, and with each target's share of a pooled metric."""
        measures, seed = _named(metrics), Settings(seed=seed).seed
        if not isinstance(found, explanations.Explanations):
            raise InputError("score takes what `explain` or `Explanations.from_scores` returns")
        origin = found.explainer if explainer is None else Origin(self._method(explainer), seed)

        def explain(model: nn.Module, data: Any) -> Explanations:
            head, binding = self.binding.head, self.binding
            other = Bound(model, data, **vars(head), memory=binding.memory, fuse=self._fuse)
            method = origin.explainer
            # What was learned of this model says nothing about another.
            if isinstance(method, Learned) and not _same_weights(model, binding.runner.module):
                method = other.fit(replace(method), method.candidates, seed=origin.seed)
            return other.explain(method, found.targets, seed=origin.seed)

        return measure(self.binding, found, measures, seed, explain if origin else None)


def _same_weights(first: nn.Module, second: nn.Module) -> bool:
    return all(map(torch.equal, first.parameters(), second.parameters()))


def _named(metrics: MetricSpecs) -> dict[str, Metric]:
    if not isinstance(metrics, Mapping):
        listed = (
            metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
        )
        return _named(
            {
                getattr(each, "__name__", None) or METRICS.describe(given.adopt(each)): each
                for each in listed
            }
        )
    measures = {name: METRICS.create(given.adopt(spec)) for name, spec in metrics.items()}
    for made in measures.values():
        if not isinstance(made, Metric):
            raise InputError(f"{made!r} is no metric")
    return measures
