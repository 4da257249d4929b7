"""How well edge scores foretell what erasing that one edge does (Shin et al. 2025)."""

from dataclasses import dataclass
from typing import ClassVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine import Binding, Probe, Room
from gnnxbench.engine.probe import Erase
from gnnxbench.metrics import pooling
from gnnxbench.metrics.base import Case, Metric, Pairs
from gnnxbench.metrics.candidates import Candidates, links

# Erasures do not depend on the explanation, so the metrics and explainers of a model share them.
_KNOWN: WeakKeyDictionary[Binding, dict[object, Tensor]] = WeakKeyDictionary()
_BATCHES_KEPT = 32


def _changes(probe: Probe, erase: Erase, loops: bool) -> Tensor:
    """[3, e] or [3, e + n]: confidence lost, entropy gained, and whether the class flips."""
    known = _KNOWN.setdefault(probe.binding, {})
    key = erase, loops, *probe.field.targets.tolist()
    if key not in known:
        if len(known) == _BATCHES_KEPT:
            known.popitem()
        before, after = probe.effects(erase, loops)
        p, q = before.probabilities[0].T, after.probabilities[0].T
        h_p, h_q = (-(each * each.clamp_min(1e-300).log()).sum(0) for each in (p, q))
        known[key] = torch.stack([p.amax(0) - q.amax(0), h_q - h_p, ~after.agrees[0]])
    return known[key]


@dataclass(frozen=True, kw_only=True)
class _Delta(Metric):
    """One statistic of all pairs of a target and a candidate, from probabilities p and then q."""

    # In every layer and head: make the coefficient 0 after the softmax, make the logit 0 before
    # it, which removes nothing, or delete the edge from the graph.
    erase: Erase = "zero"
    # By default as published, `induced_loops`; with `delete`, the field.
    candidates: Candidates | None = None

    pooled: ClassVar[bool] = True
    worst: ClassVar[float | None] = -1.0
    change: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.erase == "delete" and self._range != "field":
            raise InputError(f"{type(self).__name__}: erase=delete ranges over the field alone")

    @property
    def _range(self) -> Candidates:
        return self.candidates or ("field" if self.erase == "delete" else "induced_loops")

    @property
    def room(self) -> Room:
        return Room(rim=self._range != "field")

    def check(self, binding: Binding) -> None:
        if binding.head.mode == "regression":
            raise Unsupported("the delta metrics need classes; use fidelity_plus on regression")
        if self.erase != "delete" and not any(binding.attends):
            raise Unsupported(f"erase={self.erase} needs attention; on this model use erase=delete")

    def __call__(self, probe: Probe, case: Case) -> Pairs:
        owner, scores, rim, loops = links(probe, case, self._range)
        changes = _changes(probe, self.erase, bool(len(loops)))[self.change]
        edges = len(probe.field.edges)
        effects = torch.cat([changes[:edges], changes.new_zeros(rim), changes[edges:][loops]])
        return Pairs(owner, scores, effects)

    def pool(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        return pooling.pearson(pairs.scores, pairs.effects)


@dataclass(frozen=True, kw_only=True)
class DeltaPC(_Delta):
    """Pearson's r of the scores with max p − max q."""

    change: ClassVar[int] = 0


@dataclass(frozen=True, kw_only=True)
class DeltaNE(_Delta):
    """Pearson's r of the scores with H(q) − H(p)."""

    change: ClassVar[int] = 1


@dataclass(frozen=True, kw_only=True)
class DeltaP(_Delta):
    """The AUROC of the scores, for the erasures that change the predicted class."""

    worst: ClassVar[float | None] = 0.0
    change: ClassVar[int] = 2

    def pool(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        return pooling.auroc(pairs.scores, pairs.effects > 0)
