"""The effect of deleting each edge, or each node."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from gnnxbench.engine import Field, Probe, Scores
from gnnxbench.explainers.players import Deleting
from gnnxbench.explainers.search import Needs

_CONE_BYTES = 40  # for each two nodes of which one can change the other
_CONE_COST = 100  # all deletions from a graph take about as long as so many passes


@dataclass(frozen=True, kw_only=True)
class Occlusion(Deleting):
    """p − p(without this one), for the predicted class (Zeiler and Fergus 2014)."""

    remedy: ClassVar[str] = "use gradients:over=edges, which needs one"

    def _by_cones(self, field: Field) -> bool:
        """Whether to recompute only what each edge changes. For a node that gains little."""
        return self.over == "edges" and not self.symmetric and field.depth is None

    def needs(self, field: Field) -> Needs:
        players = self.players(field).counts.double()
        return Needs(
            players.clamp(max=_CONE_COST) if self._by_cones(field) else players, 8 * players
        )

    def __call__(self, probe: Probe) -> Scores:
        band = self.players(probe.field).counts.log1p().long()
        alike = [(band == each).nonzero().flatten() for each in band.unique()]
        return self.scores(self.apart(probe, self.over, self._drops, alike))

    def _drops(self, probe: Probe) -> Tensor:
        field = probe.field
        fits = field.sizes("nodes").square().sum() * _CONE_BYTES <= probe.binding.memory
        if self._by_cones(field) and fits:
            before, after = probe.effects("delete")
            return after.drop(before)[0]
        (number, counts), owner = self.players(field), field.owner(self.over)
        # Variant 0 deletes nothing, and variant k + 1 the k-th player of every target.
        turn = torch.where(number < 0, -1, number + 1)
        left = probe.sweep(
            int(counts.max()) + 1, lambda some: self.edit(turn != probe.numbers(some)[:, None])
        )
        drops = left[0, owner] - left[number[: len(owner)] + 1, owner]
        return drops.abs() if probe.head.mode == "regression" else drops
