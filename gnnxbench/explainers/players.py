"""What occlusion and Shapley values delete: edges, nodes, or all edges between two nodes."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gnnxbench.engine import Edit, Field, Over, Room, Scores
from gnnxbench.engine.graph import repeats
from gnnxbench.explainers.base import Incident
from gnnxbench.explainers.search import Search


class Players(NamedTuple):
    # For each node, edge, or edge and edge of the rim: its player's number among those of its
    # target, or -1 if it always stays.
    number: Tensor
    counts: Tensor  # [B]


@dataclass(frozen=True, kw_only=True)
class Deleting(Search):
    """With `symmetric`, the edges between two nodes are one player, and each has its score."""

    over: Over = "edges"
    reduce: Incident = "mean"  # from edges to a node's score

    @property
    def to_nodes(self) -> Incident:
        return self.reduce

    @property
    def room(self) -> Room:
        return Room(rim=self.symmetric or self.over == "nodes")

    def players(self, field: Field) -> Players:
        owner = field.owner(self.over)
        player = first = torch.arange(len(owner), device=owner.device)
        if self.over == "edges" and self.symmetric:
            player, first = field.pairs(rim=True)
        plays = first < len(owner)  # a pair that lies wholly on the rim does not
        if self.over == "nodes" and field.depth is not None:
            plays[: len(field.targets)] = False
        whose, order = owner[first[plays]].sort(stable=True)
        number = torch.full_like(first, -1)
        number[plays.nonzero().flatten()[order]] = repeats(whose)
        return Players(number[player], torch.bincount(whose, minlength=len(field.targets)))

    def edit(self, keep: Tensor) -> Edit:
        return Edit(keep=keep) if self.over == "edges" else Edit(keep_nodes=keep)

    def scores(self, values: Tensor) -> Scores:
        return Scores(edges=values) if self.over == "edges" else Scores(nodes=values)
