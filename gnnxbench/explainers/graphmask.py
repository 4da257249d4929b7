"""GraphMask: gates, learned over a dataset, that drop the messages a model can do without."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from gnnxbench.engine import Binding, Edit, Probe, Scores
from gnnxbench.engine.draws import Draws
from gnnxbench.explainers.learned import Weights
from gnnxbench.explainers.steps import HIDDEN, Stepped, fresh, other_model

_OPEN = 3.0  # added to every gate's logit, so that gates start open
_ALPHA_START, _ALPHA_RATE, _ALPHA_RANGE = 0.55, 0.01, (-2, 30)


def _gated(probe: Probe, layer: int) -> int:
    """How many edges have a gate: the first, whose messages in this layer can reach the target."""
    return probe.field.edges_into(max(0, probe.binding.depth - 1 - layer))


class _Example(NamedTuple):
    probe: Probe
    states: list[Tensor]  # the features, and each layer's output, of the distinct nodes
    source: Tensor  # [e] rows of those
    receiver: Tensor
    draws: Draws
    counts: list[Tensor]  # for each gate of each layer, how many its target has there

    @classmethod
    def of(cls, probe: Probe) -> "_Example":
        field, (states, rows) = probe.field, probe.layer_outputs()
        draws = probe.draws("graphmask", "edges")
        owners = [field.edge_owner[: _gated(probe, layer)] for layer in range(len(states) - 1)]
        counts = [torch.bincount(owner)[owner] for owner in owners]
        return cls(probe, states, rows[field.source], rows[field.receiver], draws, counts)

    def logits(self, weights: Weights, layer: int) -> Tensor:
        """Of the layer's gates."""
        count = _gated(self.probe, layer)
        before, after = self.states[layer : layer + 2]
        source, receiver, output = (
            F.layer_norm(F.linear(state, weights[f"{layer}.{name}"]), [HIDDEN])
            for name, state in (("source", before), ("receiver", before), ("output", after))
        )
        received = (receiver + output + weights[f"{layer}.bias"]).index_select(
            0, self.receiver[:count]
        )
        hidden = (source.index_select(0, self.source[:count]) + received).relu_()
        return hidden @ (weights[f"{layer}.last"] / 3) + (weights[f"{layer}.offset"] + _OPEN)


@dataclass(frozen=True, kw_only=True)
class GraphMask(Stepped):
    """Each layer has a hard gate z on each message, and a vector b that stands in for 1 − z of it.

    Fitting minimises `penalty` · Σ_l mean P(z ≠ 0) + softplus(α) · max(0, loss − `allowance`), and
    maximises it in α. Gates are let in from the last layer back, for `epochs` each. An edge's
    score is the mean, over the layers in which it counts, of its gate's chance to be open.

    Schlichtkrull, De Cao and Titov 2021.
    """

    epochs: NonNegativeInt = 20
    lr: PositiveFloat = 0.01
    penalty: NonNegativeFloat = 5.0
    allowance: NonNegativeFloat = 0.03
    hard: bool = False  # score by the test-time gates, which are 0 or 1

    quick: ClassVar = {"examples": 20, "epochs": 10}

    def terms(
        self, example: _Example, weights: Weights, first: int, draw: int
    ) -> tuple[Tensor, Tensor]:
        """The targets' total penalty and excess loss, with gates from layer `first` on."""
        probe, layers = example.probe, len(example.states) - 1
        field, x = probe.field, probe.features.x
        scales, penalty = [x.new_ones(1, len(field.edges))] * first, x.new_zeros(())
        noise = example.draws.uniform(slice(draw * layers + first, (draw + 1) * layers)).logit_()
        for layer, u in zip(range(first, layers), noise, strict=True):
            logits = example.logits(weights, layer)
            soft = (1.2 * (3 * (logits + u[: len(logits)])).sigmoid() - 0.2).clamp(0, 1)
            gates = soft + ((soft > 0.5).to(soft) - soft).detach()
            scales.append(F.pad(gates, (0, len(u) - len(gates)), value=1.0)[None])
            chance = (logits - math.log(0.2) / 3).sigmoid()
            penalty = penalty + (chance / example.counts[layer]).sum()
        baseline = [weights[f"{layer}.baseline"] for layer in range(layers)]
        loss = probe(Edit(scale=scales, baseline=baseline)).loss
        return penalty, (loss - self.allowance).relu().sum()

    def learn(self, binding: Binding, targets: Tensor, seed: int) -> Weights:
        batches = self.batches(binding, targets, seed, _Example.of)
        x, widths = binding.graph.x, [each.size(1) for each in next(iter(batches[0]())).states]
        weights: Weights = {}
        for layer in range(len(widths) - 1):
            before, after = widths[layer : layer + 2]
            for name, width in (("source", before), ("receiver", before), ("output", after)):
                weights[f"{layer}.{name}"] = fresh(HIDDEN, width, x)
            weights[f"{layer}.last"] = fresh(1, HIDDEN, x)[0].clone()
            for name, size in (("bias", HIDDEN), ("offset", 1), ("baseline", after)):
                weights[f"{layer}.{name}"] = x.new_zeros(size)
        alpha = x.new_tensor(_ALPHA_START, requires_grad=True)
        optimisers = [
            torch.optim.Adam([w.requires_grad_() for w in weights.values()], self.lr, fused=True),
            torch.optim.RMSprop([alpha], _ALPHA_RATE, centered=True, maximize=True),
        ]
        stages = [first for first in reversed(range(len(widths) - 1)) for _ in range(self.epochs)]
        for draw, first in enumerate(stages):
            for examples in batches:
                for example in examples():
                    penalty, excess = self.terms(example, weights, first, draw)
                    (self.penalty * penalty + F.softplus(alpha) * excess).backward()
                for optimiser in optimisers:
                    optimiser.step()
                    optimiser.zero_grad()
                alpha.data.clamp_(*_ALPHA_RANGE)
        return weights

    @torch.no_grad()
    def __call__(self, probe: Probe) -> Scores:
        example, weights = _Example.of(probe), self.learned(probe.features.x)
        layers = range(len(example.states) - 1)
        shapes = {
            f"{k}.{name}": example.states[k + d].size(1)
            for k in layers
            for d, name in enumerate(("source", "output"))
        }
        if shapes != {
            key: w.size(1) for key, w in weights.items() if key.endswith(("source", "output"))
        }:
            raise other_model()
        total, count = probe.features.x.new_zeros(2, len(probe.field.edges), dtype=torch.float64)
        for layer in layers:
            chance = example.logits(weights, layer).double().sigmoid()
            total[: len(chance)] += chance > 0.5 if self.hard else chance
            count[: len(chance)] += 1
        return Scores(edges=total / count)
