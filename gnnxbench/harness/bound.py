"""One model on one dataset: explain its targets, and score the explanations."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import pandas as pd
import torch
from pydantic import ByteSize, Field
from torch import Tensor, nn

from gnnxbench.core import explanations
from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.core.specs import Options
from gnnxbench.engine import Binding, Over, Probe, Room, Scores
from gnnxbench.engine.head import Head, Mode, ReturnType
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer, Incident, complete
from gnnxbench.explainers.given import Function, Given
from gnnxbench.metrics import METRICS
from gnnxbench.metrics.base import Case, Metric

MetricSpecs = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]
_MEMORY = ByteSize(2**29)
_KINDS: dict[Over, str] = {"nodes": "node", "edges": "edge"}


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
        self._model, self._data = model, data
        self.binding = Binding(model, data, head, settings.memory, settings.fuse)
        self.engine, self.engine_reason = self.binding.engine, self.binding.engine_reason

    @_own_modes()
    def predict(self, targets: Any = None) -> Tensor:
        """The predicted classes, or for regression the values."""
        probes = self.binding.probes(self.binding.targets(targets), 0)
        return torch.cat([probe.clean.predicted for probe in probes]).cpu()

    @_own_modes()
    def explain(
        self, explainer: str | Explainer | Callable[..., Any], targets: Any = None, *, seed: int = 0
    ) -> Explanations:
        """Explain `targets`: node ids, positions in the dataset, a mask of those, or all."""
        spec: Any = explainer
        if callable(spec) and not isinstance(spec, Options | type):
            spec = Function(function=spec, model=self._model, data=self._data)
        method = EXPLAINERS.create(spec)
        if not isinstance(method, Explainer):
            raise InputError(f"{method!r} is no explainer")
        ids, seed = self.binding.targets(targets), Settings(seed=seed).seed
        method.check(self.binding)
        return self._collect(
            self._pack(probe, method(probe), method.symmetric, method.to_nodes)
            for probe in self.binding.probes(ids, seed, method.room)
        )

    @_own_modes()
    def from_scores(
        self, targets: Any, node_scores: Any = None, edge_scores: Any = None
    ) -> Explanations:
        """As `Explanations.from_scores`."""
        ids = self.binding.targets(targets)
        given = Given(len(ids), node_scores, edge_scores)
        return self._collect(
            self._pack(probe, given(probe)) for probe in self.binding.probes(ids, 0)
        )

    def _pack(
        self, probe: Probe, scores: Scores, symmetric: bool = False, incident: Incident = "mean"
    ) -> dict[str, Tensor]:
        field = probe.field
        ids = field.ids("nodes")
        ends = [ids.index_select(0, field.source), ids.index_select(0, field.receiver)]
        packed = {
            "targets": field.targets,
            "predicted": probe.clean.predicted,
            "graph_sizes": field.graph_sizes(),
            "ends": torch.stack(ends[::-1] if self.binding.runner.reverse else ends, 1),
        }
        packed["ends"] = packed["ends"].index_select(0, field.edge_order)
        both = complete(field, scores, symmetric, incident)
        for (over, kind), values in zip(_KINDS.items(), both, strict=True):
            order = field.order(over)
            packed[over] = field.ids(over).index_select(0, order)
            packed[f"{kind}_scores"] = values.detach().index_select(0, order)
            packed[f"{kind}_counts"] = field.sizes(over)
        return {name: values.cpu() for name, values in packed.items()}

    def _collect(self, batches: Iterable[dict[str, Tensor]]) -> Explanations:
        parts = list(batches)
        tensors = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        binding = self.binding
        return Explanations(
            tensors,
            "graph" if binding.pooled else "node",
            self.engine,
            self.engine_reason,
            binding.records,
        )

    def applies(self, metric: str | Metric) -> bool:
        """Whether the metric can tell explanations apart on this model and data."""
        measure = METRICS.create(metric)
        try:
            measure.check(self.binding)
        except Unsupported:
            return False
        return measure.defined(self.binding)

    @_own_modes()
    def score(
        self, found: explanations.Explanations, metrics: MetricSpecs, *, seed: int = 0
    ) -> pd.DataFrame:
        """One row for each target and one column for each metric. NaN is undefined."""
        measures = _named(metrics)
        if not isinstance(found, explanations.Explanations):
            raise InputError("score takes what `explain` or `Explanations.from_scores` returns")
        binding, seed = self.binding, Settings(seed=seed).seed
        for measure in measures.values():
            measure.check(binding)
        table = torch.full((len(found), len(measures)), torch.nan, dtype=torch.float64)
        defined = [measure.defined(binding) for measure in measures.values()]
        start = 0
        room = Room(*map(any, zip(*(measure.room for measure in measures.values()), strict=True)))
        for probe in binding.probes(binding.targets(found.targets), seed, room):
            stop = start + len(probe.field.targets)
            case = self._case(probe, found.elements(start, stop))
            for position, measure in enumerate(measures.values()):
                if defined[position]:
                    table[start:stop, position] = measure(probe, case).detach().cpu()
            start = stop
        table[~found.finite] = torch.nan
        index = pd.Index(found.targets.numpy(), name="target")
        return pd.DataFrame(table.numpy(), index=index, columns=list(measures))

    def _case(self, probe: Probe, stored: dict[str, Tensor]) -> Case:
        field, scores = probe.field, []
        for over, kind in _KINDS.items():
            order = field.order(over)
            if not torch.equal(field.ids(over).index_select(0, order).cpu(), stored[over]):
                raise InputError(
                    "these explanations cover other fields than this model has on this data; "
                    "score them with the model and data that they explain"
                )
            values = stored[f"{kind}_scores"].to(order.device)
            scores.append(torch.empty_like(values).scatter_(0, order, values))
        return Case(scores[0], scores[1], self.binding.truth)


def _named(metrics: MetricSpecs) -> dict[str, Metric]:
    if not isinstance(metrics, Mapping):
        listed = (
            metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
        )
        return _named({METRICS.describe(each): each for each in listed})
    measures = {name: METRICS.create(spec) for name, spec in metrics.items()}
    for measure in measures.values():
        if not isinstance(measure, Metric):
            raise InputError(f"{measure!r} is no metric")
    return measures
