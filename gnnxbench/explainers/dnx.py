"""Distil the model into a linear one, and explain that (Pereira et al. 2023).

The surrogate is Y = SXW + b with S = Â^L, where Â has self-loops and is normalised by degree. On a
graph task, S's rows are averaged. Features that are all equal give way to one-hot degrees.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from gnnx_kernels.linear import linear
from gnnx_kernels.propagate import Adjacency, propagate
from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Probe, Scores
from gnnxbench.explainers.adam import Adam
from gnnxbench.explainers.learned import Learned, Weights
from gnnxbench.explainers.steps import other_model
from gnnxbench.explainers.walks import start, step

_DEGREES = 256  # higher ones share a column


def _degrees(probe: Probe) -> Tensor:
    """[n] in the whole graph, without self-loops."""
    graph, nodes = probe.field.graph, probe.field.nodes
    loops = graph.loops.sort().values
    own = torch.searchsorted(loops, nodes, right=True) - torch.searchsorted(loops, nodes)
    return graph.incoming_ptr[nodes + 1] - graph.incoming_ptr[nodes] - own


def _smoothing(probe: Probe) -> Tensor:
    """[n]: the target's row of S."""
    field, row = probe.field, start(probe)
    root = (_degrees(probe) + 1).to(row).rsqrt()
    edges = root[field.source] * root[field.receiver] * (field.source != field.receiver)
    for _ in range(probe.binding.depth):
        row = step(probe, row, edges, root.square())
    return row


def _table(probe: Probe, by_degree: bool, weight: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The distinct rows of X, or of XW, and the place of each of the field's among them."""
    if by_degree:
        table = probe.features.x.new_ones(_DEGREES).diag() if weight is None else weight.T
        return table, _degrees(probe).clamp(max=_DEGREES - 1)
    nodes, rows = probe.field.nodes.unique(return_inverse=True)
    return probe.features.project(nodes, weight), rows


@dataclass(frozen=True, kw_only=True)
class _Distilled(Learned):
    """W and b minimise the cross-entropy against the model's probabilities, by Adam."""

    examples: PositiveInt = 2000
    epochs: NonNegativeInt = 1000
    lr: PositiveFloat = 0.2
    weight_decay: NonNegativeFloat = 5e-6

    quick: ClassVar = {"examples": 200, "epochs": 100}

    def check(self, binding: Binding) -> None:
        if binding.head.mode == "regression":
            raise Unsupported(
                f"{type(self).__name__} distils class probabilities, not a regression"
            )

    def learn(self, binding: Binding, targets: Tensor, seed: int) -> Weights:
        by_degree, inputs, outputs = binding.features.all_equal, [], []
        for probe in binding.probes(targets.sort().values, seed):
            field, (table, rows) = probe.field, _table(probe, by_degree)
            order = field.node_order
            to_targets = Adjacency(
                rows[order], field.node_owner[order], len(table), len(field.targets)
            )
            inputs.append(
                propagate(to_targets, table[:, None], _smoothing(probe)[order, None])[:, 0]
            )
            outputs.append(probe.clean.probabilities[0])
        x = torch.cat(inputs)
        wanted = torch.cat(outputs).to(x)
        # With the classes as rows and the targets as columns, each step is two thin products.
        columns, wanted = x.T.contiguous(), wanted.T.contiguous()
        weight, bias = x.new_zeros(len(wanted), len(columns)), x.new_zeros(len(wanted), 1)
        optimiser = torch.optim.Adam(
            [weight, bias], self.lr, weight_decay=self.weight_decay, fused=True
        )
        for _ in range(self.epochs):
            error = (linear(weight, x) + bias).softmax(0).sub_(wanted).div_(len(x))
            weight.grad, bias.grad = linear(error, columns), error.sum(1, keepdim=True)
            optimiser.step()
        return {"degrees" if by_degree else "features": weight, "bias": bias}

    def terms(self, probe: Probe) -> Tensor:
        """[n, classes]: S[v, j] · x_j W. Those of a target sum to Y_v − b."""
        assert self.weights is not None
        by_degree, x = "degrees" in self.weights, probe.features.x
        weight = self.weights["degrees" if by_degree else "features"].to(x)
        if not by_degree and weight.size(1) != x.size(1):
            raise other_model()
        table, rows = _table(probe, by_degree, weight)
        return table[rows] * _smoothing(probe)[:, None]


def _totals(probe: Probe, values: Tensor) -> Tensor:
    """For each of the [n, K] rows, the sum of its target's."""
    owner = probe.field.node_owner
    sums = values.new_zeros(len(probe.field.targets), values.size(1)).index_add_(0, owner, values)
    return sums.index_select(0, owner)


@dataclass(frozen=True, kw_only=True)
class FastDnX(_Distilled):
    """Node j scores S[v, j] · ⟨x_j W, Y_v − b⟩."""

    def __call__(self, probe: Probe) -> Scores:
        terms = self.terms(probe)
        return Scores(nodes=(terms * _totals(probe, terms)).sum(1))


@dataclass(frozen=True, kw_only=True)
class DnX(_Distilled):
    """The weights w = softmax(θ / 5) on the field's rows of X that change Y_v least, from θ = 0."""

    steps: NonNegativeInt = 100
    step_size: PositiveFloat = 0.1

    def __call__(self, probe: Probe) -> Scores:
        field, terms = probe.field, self.terms(probe).double()
        logits = terms.new_zeros(len(terms))
        optimiser = Adam(logits, self.step_size)

        def weights() -> Tensor:
            raw = (logits / 5).exp()
            return raw / field.sum(raw, "nodes").index_select(0, field.node_owner)

        for _ in range(self.steps):
            w = weights()
            # The gradient of the mean squared change, first in w and then in θ.
            grad = 2 * (terms * _totals(probe, terms * (w - 1)[:, None])).mean(1)
            mean = field.sum(w * grad, "nodes").index_select(0, field.node_owner)
            optimiser.step(w * (grad - mean) / 5)
        return Scores(nodes=weights().to(probe.features.x.dtype))
