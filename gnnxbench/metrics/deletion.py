"""Fidelity under deletion: run the model without the top edges, or with only those."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Edit, Probe
from gnnxbench.metrics.base import Case
from gnnxbench.metrics.edges import TopEdges


@dataclass(frozen=True, kw_only=True)
class _Deletion(TopEdges):
    @torch.no_grad()
    def drops(self, probe: Probe, case: Case, *keep_top: bool) -> list[Tensor]:
        """The probability lost with only the top edges (True) or without them (False)."""
        split = self.split(probe, case)
        keeps = [~(split.rest if side else split.top) for side in keep_top]
        return [_drop(probe, keep).where(split.ranked, torch.nan) for keep in keeps]


def _drop(probe: Probe, keep: Tensor) -> Tensor:
    """Deleting nothing loses exactly nothing, although the two passes may round differently."""
    field = probe.field
    owner = field.node_owner.index_select(0, field.ends(rim=len(keep) > len(field.edges))[1])
    deleted = torch.zeros_like(field.targets).scatter_add_(0, owner, (~keep).long())
    return probe(Edit(keep=keep[None])).drop(probe.clean)[0].where(deleted > 0, 0)


@dataclass(frozen=True, kw_only=True)
class FidelityPlus(_Deletion):
    """p − p(without the top edges), for the predicted class (Yuan et al. 2022)."""

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        return self.drops(probe, case, False)[0]


@dataclass(frozen=True, kw_only=True)
class FidelityMinus(_Deletion):
    """p − p(only the top edges of the field), for the predicted class (Yuan et al. 2022)."""

    higher_is_better: ClassVar[bool] = False
    best: ClassVar[float | None] = None

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        return self.drops(probe, case, True)[0]


@dataclass(frozen=True, kw_only=True)
class Characterization(_Deletion):
    """The harmonic mean of Fid+ and 1 − Fid−, each clipped to [0, 1] (Amara et al. 2022)."""

    def check(self, binding: Binding) -> None:
        if binding.head.mode == "regression":
            raise Unsupported("characterization needs probabilities; use fidelity_plus instead")

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        plus, minus = self.drops(probe, case, False, True)
        return 2 / (1 / plus.clamp(0, 1).abs() + 1 / (1 - minus).clamp(0, 1))
