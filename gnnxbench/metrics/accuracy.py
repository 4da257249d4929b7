"""Agreement with ground truth, over each target's field. Of several truths, the best counts."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.engine import Binding, Over, Probe, Room
from gnnxbench.metrics import pooling
from gnnxbench.metrics.base import Case, Metric, Pairs
from gnnxbench.metrics.candidates import Candidates, links

_TRUTHS_AT_ONCE = 32


class _Curve(NamedTuple):
    """One entry for each distinct score of each target, from the highest down.

    The counts have a column for each truth.
    """

    owner: Tensor
    true: Tensor  # positives with this score
    false: Tensor
    true_so_far: Tensor  # with this score or a higher one
    false_so_far: Tensor
    positives: Tensor  # [B, k]
    negatives: Tensor

    def total(self, terms: Tensor) -> Tensor:
        return torch.zeros_like(self.positives).index_add_(0, self.owner, terms)

    @property
    def precision(self) -> Tensor:
        return self.true_so_far / (self.true_so_far + self.false_so_far)


def _blocks(labels: Tensor) -> Iterator[Tensor]:
    """[k, elements] labels as a few [elements, k] at a time."""
    return (block.T.double().contiguous() for block in labels.split(_TRUTHS_AT_ONCE))


def _sums(values: Tensor, owner: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, values.size(1)).index_add_(0, owner, values)


def _best(values: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """[B, k] to [B], undefined where every truth lacks positives or negatives."""
    best = values.where((positives > 0) & (negatives > 0), -torch.inf).amax(1)
    return best.where(best > -torch.inf, torch.nan)


@dataclass(frozen=True, kw_only=True)
class _Area(Metric):
    """Equal scores share one threshold."""

    # A token takes its node's score, or 0 if it has no node.
    over: Literal["nodes", "edges", "tokens"] = "edges"
    # On a node task, count only the marked motif that the target lies in.
    own: bool = True
    candidates: Candidates = "field"
    # Give each candidate the sum of the scores between its two nodes.
    symmetric: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.over != "edges" and (self.candidates != "field" or self.symmetric):
            raise InputError(f"{type(self).__name__}: candidates and symmetric need over=edges")

    @property
    def room(self) -> Room:
        return Room(rim=self.candidates != "field")

    def check(self, binding: Binding) -> None:
        binding.truth.require(tokens=self.over == "tokens")

    def pairs(self, probe: Probe, case: Case) -> Pairs:
        """The effects are [k, elements] labels."""
        field, truth = probe.field, case.truth
        if self.over == "tokens":
            owner, rows, marked = truth.tokens(field)
            return Pairs(owner, case.node_scores[rows].where(rows >= 0, 0), marked[None])
        if self.over == "nodes":
            return Pairs(field.node_owner, case.node_scores, truth.labels(field, "nodes", self.own))
        owner, scores, _, loops = links(probe, case, self.candidates)
        labels = truth.labels(field, "edges", self.own, self.room.rim)
        if self.symmetric:
            pair, first = field.pairs(self.room.rim)
            sums = scores.new_zeros(len(first)).scatter_add_(0, pair, scores[: len(pair)])
            scores = torch.cat([sums[pair], 2 * scores[len(pair) :]])
        if len(loops):
            labels = torch.cat([labels, truth.loop_labels(field, self.own)[:, loops]], 1)
        return Pairs(owner, scores, labels)

    @abstractmethod
    def area(self, curve: _Curve) -> Tensor: ...

    def __call__(self, probe: Probe, case: Case) -> Tensor | Pairs:
        owner, scores, labels = self.pairs(probe, case)
        order = probe.field.sort(scores, owner)
        scores, sorted_owner = scores[order], owner[order]
        new = torch.ones_like(owner, dtype=torch.bool)
        new[1:] = (scores[1:] != scores[:-1]) | (sorted_owner[1:] != sorted_owner[:-1])
        group, whose = new.cumsum(0) - 1, sorted_owner[new]

        def count(marked: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            each = _sums(marked[order], group, len(whose))
            total = _sums(each, whose, len(probe.field.targets))
            return each, each.cumsum(0) - (total.cumsum(0) - total)[whose], total

        areas = []
        for marked in _blocks(labels):
            true, true_so_far, positives = count(marked)
            false, false_so_far, negatives = count(1 - marked)
            curve = _Curve(whose, true, false, true_so_far, false_so_far, positives, negatives)
            areas.append(torch.stack([self.area(curve), positives, negatives]))
        return _best(*torch.cat(areas, 2))


@dataclass(frozen=True, kw_only=True)
class AUROC(_Area):
    """The probability that a true element outscores a false one, with ties counting half."""

    # One area over the elements of all targets. Whatever any truth marks is true.
    pooled: bool = False

    worst: ClassVar[float | None] = 0.0

    def area(self, curve: _Curve) -> Tensor:
        wins = curve.total(curve.false * (curve.true_so_far - curve.true / 2))
        return wins / (curve.positives * curve.negatives)

    def __call__(self, probe: Probe, case: Case) -> Tensor | Pairs:
        if not self.pooled:
            return super().__call__(probe, case)
        pairs = self.pairs(probe, case)
        return pairs._replace(effects=pairs.effects.any(0))

    def pool(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        return pooling.auroc(pairs.scores, pairs.effects)


@dataclass(frozen=True, kw_only=True)
class AveragePrecision(_Area):
    """The mean, over true elements, of the precision at their score."""

    def area(self, curve: _Curve) -> Tensor:
        return curve.total(curve.true * curve.precision) / curve.positives


@dataclass(frozen=True, kw_only=True)
class EraserAUPRC(_Area):
    """The trapezoid area under the precision-recall curve from (0, 1) on (DeYoung et al. 2020).

    It rewards ties: constant scores get (1 + π) / 2, where a share π is true.
    """

    over: Literal["nodes", "edges", "tokens"] = "tokens"

    def area(self, curve: _Curve) -> Tensor:
        first = curve.true_so_far + curve.false_so_far == curve.true + curve.false
        before = curve.precision.roll(1, 0).where(~first, 1)
        return curve.total(curve.true * (curve.precision + before) / 2) / curve.positives


@dataclass(frozen=True, kw_only=True)
class _Overlap(Metric):
    """Compares the `k` best elements with the true ones. By default k is the size of the truth."""

    k: PositiveInt | None = None
    over: Over = "edges"
    own: bool = True

    def check(self, binding: Binding) -> None:
        binding.truth.require()

    @abstractmethod
    def of(self, hits: Tensor, chosen: Tensor, true: Tensor) -> Tensor: ...

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        field, over = probe.field, self.over
        ranks, sizes = probe.ranks(case.scores(over), over)[:, None], field.sizes(over)[:, None]
        owner, values = field.owner(over), []
        for marked in _blocks(case.truth.labels(field, over, self.own)):
            true = _sums(marked, owner, len(sizes))
            chosen = true if self.k is None else sizes.clamp(max=self.k)
            hits = _sums(marked * (ranks < chosen[owner]), owner, len(sizes))
            values.append(torch.stack([self.of(hits, chosen, true), true, sizes - true]))
        return _best(*torch.cat(values, 2))


@dataclass(frozen=True, kw_only=True)
class PrecisionAtK(_Overlap):
    """The share of the top that is true."""

    def of(self, hits: Tensor, chosen: Tensor, true: Tensor) -> Tensor:
        return hits / chosen


@dataclass(frozen=True, kw_only=True)
class Jaccard(_Overlap):
    """TP / (TP + FP + FN): the explanation accuracy of Agarwal et al. (2023)."""

    def of(self, hits: Tensor, chosen: Tensor, true: Tensor) -> Tensor:
        return hits / (chosen + true - hits)
