"""Explain again after a change to the input or to the model, and compare the two rankings."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from scipy.stats import rankdata
from torch import Tensor, nn

from gnnxbench.core.errors import Unsupported
from gnnxbench.core.explanations import Explanations
from gnnxbench.engine import Binding, Over
from gnnxbench.engine.copying import private_copy
from gnnxbench.engine.draws import stream_key
from gnnxbench.engine.lending import graphs_of, is_one_graph
from gnnxbench.engine.reading import read
from gnnxbench.engine.records import records
from gnnxbench.engine.runner import Runner
from gnnxbench.metrics.base import Rerun


@dataclass(frozen=True, kw_only=True)
class _Agreement(Rerun):
    """Spearman's ρ over each field, averaged over the samples for which it is defined."""

    over: Over = "edges"
    samples: PositiveInt = 3

    # Whether a sample counts only if it keeps the predicted class.
    same_class: ClassVar[bool] = False

    @abstractmethod
    def changed(self, model: nn.Module, data: Any, key: int) -> tuple[nn.Module, Any]:
        """Another model or other data, drawn by `key`. The given ones stay as they are."""

    def rerun(
        self,
        found: Explanations,
        explain: Callable[[nn.Module, Any], Explanations],
        model: nn.Module,
        data: Any,
        seed: int,
    ) -> Tensor:
        first, agreements = self._ranks(found), []
        for sample in range(self.samples):
            key = stream_key(seed, f"{type(self).__name__}/{sample}")
            again = explain(*self.changed(model, data, key))
            pairs = zip(first, self._ranks(again), strict=True)
            values = torch.tensor([a @ b for a, b in pairs], dtype=torch.float64)
            before, after = (each.tensors["predicted"] for each in (found, again))
            if self.same_class and not before.is_floating_point():
                values[before != after] = torch.nan
            agreements.append(values)
        return torch.stack(agreements).clamp(-1, 1).nanmean(0)

    def _ranks(self, found: Explanations) -> list[np.ndarray]:
        """Each target's ranks, centred and of unit length. NaN where the scores rank nothing."""
        kind, listed = self.over[:-1], []
        counts = found.tensors[f"{kind}_counts"].tolist()
        for scores in found.tensors[f"{kind}_scores"].split(counts):
            ranks = rankdata(scores.numpy()) - (len(scores) + 1) / 2
            length = np.linalg.norm(ranks)
            listed.append(ranks / length if length else np.full(max(len(ranks), 1), np.nan))
        return listed


def _normal(like: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(like.shape, generator=generator).to(like)


def _deviations(rows: Tensor) -> Tensor:
    """Of each column. That of a constant column is its size, so that it gets noise too."""
    constant = rows.amin(0) == rows.amax(0)
    return torch.where(constant, rows[0].abs(), rows.std(0, correction=0))


def _tables(runner: Runner) -> list[Tensor]:
    """The matrices with which a model embeds integer features."""
    modules = runner.embedding.modules if runner.embedding else []
    held = (tensor for each in modules for tensor in chain(each.parameters(), each.buffers()))
    return [tensor for tensor in held if tensor.is_floating_point() and tensor.dim() == 2]


@dataclass(frozen=True, kw_only=True)
class Stability(_Agreement):
    """Rank agreement under Gaussian noise on the features.

    With integer features, the noise is on the tables that the model embeds them with.
    """

    noise: NonNegativeFloat = 0.05  # as a share of each column's standard deviation

    same_class: ClassVar[bool] = True  # another class should get another explanation

    def check(self, binding: Binding) -> None:
        if binding.runner.embedding and not _tables(binding.runner):
            raise Unsupported(
                "stability adds noise to float features or to a module that embeds integers, and "
                "this model has neither; encode the features before you pass them"
            )

    def changed(self, model: nn.Module, data: Any, key: int) -> tuple[nn.Module, Any]:
        graphs = graphs_of(data)
        runner, generator = Runner(model), torch.Generator().manual_seed(key)
        if not graphs[0].x.is_floating_point():
            runner.embed(read(records(graphs[:1]), runner.wanted, runner.device))
        if tables := _tables(runner):
            for table in tables:
                table.add_(_normal(table, generator) * _deviations(table), alpha=self.noise)
            return runner.module, data
        xs = [
            graph.x.to_dense().detach().to(runner.dtype).reshape(len(graph.x), -1)
            for graph in graphs
        ]
        scale = self.noise * _deviations(torch.cat(xs))
        for position, (graph, x) in enumerate(zip(graphs, xs, strict=True)):
            graph.x = x + scale * _normal(x, generator.manual_seed(stream_key(key, str(position))))
        return model, graphs[0] if is_one_graph(data) else graphs


@dataclass(frozen=True, kw_only=True)
class Sanity(_Agreement):
    """Rank agreement after all weights are drawn anew (Adebayo et al. 2018).

    A method that does not look at the model has 1. Each tensor of weights is drawn from a normal
    distribution with its own mean and deviation, which needs no help from the module.
    """

    higher_is_better: ClassVar[bool] = False
    best: ClassVar[float | None] = None

    def defined(self, binding: Binding) -> bool:
        return any(each.amin() < each.amax() for each in _weights(binding.runner.module))

    def changed(self, model: nn.Module, data: Any, key: int) -> tuple[nn.Module, Any]:
        return redrawn(model, key), data


def redrawn(model: nn.Module, key: int, share: float = 1.0) -> nn.Module:
    """A copy in which this `share` of the variance of each tensor of weights is noise."""
    model, generator = private_copy(model), torch.Generator().manual_seed(key)
    for each in _weights(model):
        mean, noise = each.mean(), each.std(correction=0) * _normal(each, generator)
        each.copy_(mean + (1 - share) ** 0.5 * (each - mean) + share**0.5 * noise)
    return model


def _weights(model: nn.Module) -> list[Tensor]:
    return [each for each in model.parameters() if each.is_floating_point() and each.numel()]
