"""PGExplainer: one network that predicts every target's edge mask."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from gnnx_kernels.propagate import Adjacency, propagate
from gnnxbench.engine import Binding, Edit, Probe, Room, Scores
from gnnxbench.engine.draws import Draws
from gnnxbench.explainers.learned import Weights
from gnnxbench.explainers.steps import HIDDEN, Stepped, fresh, other_model

Form = Literal["pyg", "authors"]
_CLIP = 2.0


class _Inputs(NamedTuple):
    states: Tensor  # [distinct nodes, C]
    ends: Adjacency  # sums each edge's parts, from a table with a row for each node and part

    @classmethod
    def of(cls, probe: Probe, rim: bool, form: Form) -> "_Inputs":
        field, (states, rows) = probe.field, probe.layer_outputs()
        z = states[-1]
        if form == "authors":
            z = torch.cat([F.normalize(each, dim=1).relu() for each in states[1:]], 1)
        parts = list(field.ends(rim))
        if field.depth is not None:
            parts.append(field.node_owner[parts[1]])  # a target's row is its position
        table = torch.stack([rows[each] * len(parts) + k for k, each in enumerate(parts)], 1)
        edge = torch.arange(len(table), device=rows.device).repeat_interleave(len(parts))
        sizes = len(z) * len(parts), len(table)
        return cls(z, Adjacency(table.flatten(), edge, *sizes))

    def logits(self, weights: Weights) -> Tensor:
        """The first layer is applied to each node once, and not to each edge's concatenation."""
        first = weights["first"]  # [parts, HIDDEN, C]
        if (len(first) * len(self.states), first.size(2)) != (
            self.ends.senders,
            self.states.size(1),
        ):
            raise other_model()
        table = F.linear(
            self.states, first.flatten(0, 1), weights["bias"].repeat(len(first)) / len(first)
        )
        hidden = propagate(self.ends, table.view(-1, 1, HIDDEN))[:, 0].relu_()
        return hidden @ weights["last"] + weights["offset"]


class _Example(NamedTuple):
    probe: Probe
    inputs: _Inputs
    draws: Draws
    share: Tensor  # each edge's part in its target's mean
    pair: Tensor | None


@dataclass(frozen=True, kw_only=True)
class PGExplainer(Stepped):
    """σ(ω) with ω = MLP[z_source‖z_receiver‖z_target] (Luo et al. 2020).

    z is the last layer's output; a graph task has no z_target. Fitting draws the mask
    m = σ((ω + logit u) / τ), with τ falling from `temp_start` towards `temp_end`, and minimises

        loss(prediction under m) + edge_size · Σm + edge_ent · mean H(m).

    The defaults are PyG's, but for its one step for each target, which is `batch=1`.

    `form=authors` follows the paper's code. There z joins all layers' outputs, each normalised and
    rectified as in their network. The mean of H is over all pairs of nodes, and each entry of the
    gradient is clipped.
    """

    epochs: NonNegativeInt = 30
    lr: PositiveFloat = 0.003
    edge_size: NonNegativeFloat = 0.05
    edge_ent: NonNegativeFloat = 1.0
    temp_start: PositiveFloat = 5.0
    temp_end: PositiveFloat = 2.0
    noise: bool = True
    # Also penalise and score the rim, for metrics that range over all induced edges.
    rim: bool = False
    form: Form = "pyg"
    # Draw the examples from all nodes or graphs, even where a run or a caller offers fewer.
    everywhere: bool = False

    @property
    def room(self) -> Room:
        return super().room._replace(rim=self.rim)

    def fitted(self, binding: Binding, candidates: Tensor, seed: int) -> Self:
        return super().fitted(
            binding, binding.targets(None) if self.everywhere else candidates, seed
        )

    def _example(self, probe: Probe) -> _Example:
        field = probe.field
        owner = field.node_owner[field.ends(self.rim)[1]]
        terms = field.sizes("nodes") ** 2 if self.form == "authors" else owner.bincount()
        share = terms[owner].to(probe.features.x.dtype).reciprocal()
        pair = field.pairs(self.rim)[0] if self.symmetric else None
        rim = self.rim and len(field.rim.edges) > 0
        draws = Draws(field.grown if rim else field, probe.seed, "pgexplainer", "edges")
        if rim:
            draws.keys = torch.cat([draws.keys[: len(field.edges)], draws.keys[field.rim.place]])
        return _Example(probe, _Inputs.of(probe, self.rim, self.form), draws, share, pair)

    def loss(self, example: _Example, weights: Weights, epoch: int) -> Tensor:
        """Summed over the targets."""
        probe, inputs, draws, share, pair = example
        logits = inputs.logits(weights)
        if self.noise:
            logits = logits + (0.98 * draws.uniform(slice(epoch, epoch + 1))[0] + 0.01).logit()
        cooling = (self.temp_end / self.temp_start) ** (epoch / self.epochs)
        scale = mask = (logits / (self.temp_start * cooling)).sigmoid()
        if pair is not None:
            scale = torch.zeros_like(mask).scatter_reduce(0, pair, mask, "mean", include_self=False)
            scale = scale.index_select(0, pair)
        inner = 0.99 * mask + 0.005
        entropy = torch.special.entr(inner) + torch.special.entr(1 - inner)
        penalty = self.edge_size * mask.sum() + self.edge_ent * entropy.dot(share)
        return probe(Edit(scale=scale[None, : len(probe.field.edges)])).loss.sum() + penalty

    def learn(self, binding: Binding, targets: Tensor, seed: int) -> Weights:
        batches = self.batches(binding, targets, seed, self._example)
        z, parts = next(iter(batches[0]())).inputs.states, 2 if binding.pooled else 3
        first = fresh(HIDDEN, parts * z.size(1), z).view(HIDDEN, parts, -1)
        weights = {
            "first": first.transpose(0, 1).contiguous(),
            "bias": z.new_zeros(HIDDEN),
            "last": fresh(1, HIDDEN, z)[0].clone(),
            "offset": z.new_zeros(1),
        }
        optimiser = torch.optim.Adam(
            [w.requires_grad_() for w in weights.values()], self.lr, fused=True
        )
        for epoch in range(self.epochs):
            for examples in batches:
                optimiser.zero_grad()
                for example in examples():
                    self.loss(example, weights, epoch).backward()
                if self.form == "authors":
                    torch.nn.utils.clip_grad_value_(weights.values(), _CLIP)
                optimiser.step()
        return weights

    @torch.no_grad()
    def __call__(self, probe: Probe) -> Scores:
        logits = _Inputs.of(probe, self.rim, self.form).logits(self.learned(probe.features.x))
        # In float32, the sigmoid would make ties of all logits above 17.
        mask, count = logits.double().sigmoid(), len(probe.field.edges)
        return Scores(edges=mask[:count], rim=mask[count:] if self.rim else None)
