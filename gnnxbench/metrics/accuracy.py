"""Agreement with ground truth, over each target's field. Equal scores share one threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Over, Probe
from gnnxbench.metrics.base import Case, Metric


class _Curve(NamedTuple):
    """One entry for each distinct score of each target, from the highest down."""

    owner: Tensor
    true: Tensor  # positives with this score
    false: Tensor
    true_so_far: Tensor  # with this score or a higher one
    false_so_far: Tensor
    positives: Tensor  # [B]
    negatives: Tensor

    def total(self, terms: Tensor) -> Tensor:
        """[B] sums, undefined for a field that lacks positives or negatives."""
        total = torch.zeros_like(self.positives).scatter_add_(0, self.owner, terms)
        return total.where((self.positives > 0) & (self.negatives > 0), torch.nan)


@dataclass(frozen=True, kw_only=True)
class _Accuracy(Metric):
    over: Over = "edges"
    # On a node task, count only the marked motif that the target lies in.
    own: bool = True

    def check(self, binding: Binding) -> None:
        if not binding.truth:
            raise Unsupported("there is no ground truth; set data.edge_mask or data.node_mask")

    def curve(self, probe: Probe, case: Case) -> _Curve:
        field, scores = probe.field, case.scores(self.over)
        labels = case.truth.labels(field, self.over, self.own).double()
        order = field.sort(scores, field.owner(self.over))
        scores, owner = scores[order], field.owner(self.over)[order]
        new = torch.ones_like(owner, dtype=torch.bool)
        new[1:] = (scores[1:] != scores[:-1]) | (owner[1:] != owner[:-1])
        group, owner = new.cumsum(0) - 1, owner[new]

        def count(marked: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            each = marked.new_zeros(len(owner)).scatter_add_(0, group, marked[order])
            total = field.sum(marked, self.over)
            return each, each.cumsum(0) - (total.cumsum(0) - total)[owner], total

        true, true_so_far, positives = count(labels)
        false, false_so_far, negatives = count(1 - labels)
        return _Curve(owner, true, false, true_so_far, false_so_far, positives, negatives)


@dataclass(frozen=True, kw_only=True)
class AUROC(_Accuracy):
    """The probability that a true element outscores a false one, with ties counting half."""

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        curve = self.curve(probe, case)
        wins = curve.total(curve.false * (curve.true_so_far - curve.true / 2))
        return wins / (curve.positives * curve.negatives)


@dataclass(frozen=True, kw_only=True)
class AveragePrecision(_Accuracy):
    """The mean, over true elements, of the precision at their score."""

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        curve = self.curve(probe, case)
        precision = curve.true_so_far / (curve.true_so_far + curve.false_so_far)
        return curve.total(curve.true * precision) / curve.positives
