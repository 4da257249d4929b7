"""Run the model without the top nodes, or with only those (DeYoung et al. 2020).

Definitions 3.3.4 and 3.3.5 of Nauen 2021. A target node is never deleted, so the top is taken
from the other nodes of its field.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from gnnxbench.engine import Edit, Probe, Room
from gnnxbench.metrics.base import Case, Metric, TopMetric

AOPC_FRACTIONS = (0.01, 0.05, 0.1, 0.2, 0.5)


@dataclass(frozen=True, kw_only=True)
class _NodeDeletion(Metric):
    keeps_top: ClassVar[bool] = False

    @property
    def room(self) -> Room:
        return Room(rim=True)

    @torch.no_grad()
    def mean_drop(self, probe: Probe, case: Case, tops: Sequence[TopMetric]) -> Tensor:
        """The probability lost, averaged over these sizes of the top."""
        field = probe.field
        owner, nodes, ranks = field.node_owner, field.sizes("nodes"), _ranks(probe, case)
        fixed = int(field.depth is not None)
        counts = torch.stack([each.top(nodes - fixed).minimum(nodes - fixed) for each in tops])
        # A model has no output for a graph without nodes.
        defined = (fixed + (counts if self.keeps_top else nodes - fixed - counts) > 0) & (nodes > 1)
        keep = ((ranks < counts[:, owner]) == self.keeps_top) | ~defined[:, owner]
        drops = probe.sweep(
            len(tops),
            lambda variants: Edit(keep_nodes=keep[variants]),
            lambda result: result.drop(probe.clean),
        )
        # Deleting nothing loses exactly nothing, whatever the rounding.
        drops = drops.where(counts != (nodes - fixed if self.keeps_top else 0), 0)
        return drops.where(defined, torch.nan).mean(0)


def _ranks(probe: Probe, case: Case) -> Tensor:
    """Each node's place in its field, with a target node last."""
    scores = case.node_scores.clone()
    if probe.field.depth is not None:
        scores[: len(probe.field.targets)] = -torch.inf
    return probe.ranks(scores, "nodes")


@dataclass(frozen=True, kw_only=True)
class Comprehensiveness(_NodeDeletion, TopMetric):
    """p − p(without the top nodes), for the predicted class."""

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        return self.mean_drop(probe, case, [self])


@dataclass(frozen=True, kw_only=True)
class Sufficiency(Comprehensiveness):
    """p − p(only the top nodes of the field), for the predicted class."""

    keeps_top: ClassVar[bool] = True
    higher_is_better: ClassVar[bool] = False
    best: ClassVar[float | None] = None


@dataclass(frozen=True, kw_only=True)
class ComprehensivenessAOPC(_NodeDeletion):
    """The mean comprehensiveness of the top 1, 5, 10, 20 and 50% of the nodes."""

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        tops = [Comprehensiveness(fraction=fraction) for fraction in AOPC_FRACTIONS]
        return self.mean_drop(probe, case, tops)


@dataclass(frozen=True, kw_only=True)
class SufficiencyAOPC(ComprehensivenessAOPC):
    """The mean sufficiency of the top 1, 5, 10, 20 and 50% of the nodes."""

    keeps_top: ClassVar[bool] = True
    higher_is_better: ClassVar[bool] = False
    best: ClassVar[float | None] = None
