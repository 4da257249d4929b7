"""The top edges of an explanation, for the metrics that delete edges."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gnnxbench.engine import Probe, Room
from gnnxbench.metrics.base import Case, TopMetric


class Split(NamedTuple):
    """For each edge of the field, and with `symmetric` of its rim, as `Edit.keep` takes them."""

    top: Tensor
    rest: Tensor  # ranked, but below the top
    lead: Tensor  # the edge of the field that stands for it, and for all that go with it
    ranked: Tensor  # [B] whether the target has any edge


@dataclass(frozen=True, kw_only=True)
class TopEdges(TopMetric):
    # Rank pairs of nodes, by the mean of their edges, and delete both directions together.
    symmetric: bool = False

    @property
    def room(self) -> Room:
        return Room(rim=self.symmetric)

    def split(self, probe: Probe, case: Case) -> Split:
        field, scores = probe.field, case.edge_scores
        count = len(scores)
        group = first = torch.arange(count, device=scores.device)
        if self.symmetric:
            group, first = field.pairs(rim=True)
            scores = scores.new_zeros(len(first)).scatter_reduce(
                0, group[:count], scores, "mean", include_self=False
            )
        inside = first < count  # a pair that lies wholly on the rim always stays
        owner, ties = field.edge_owner[first[inside]], probe.ties("edges")[first[inside]]
        sizes = torch.bincount(owner, minlength=len(field.targets))
        best = field.ranks(scores[inside], owner, ties) < self.top(sizes)[owner]
        top = torch.zeros_like(inside).masked_scatter(inside, best)
        return Split(top[group], (inside & ~top)[group], (first * inside)[group], sizes > 0)
