"""How far the whole predicted distribution moves when only the explanation is left."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Edit, Over, Probe, Scaled
from gnnxbench.metrics.base import Case, TopMetric


@dataclass(frozen=True, kw_only=True)
class Unfaithfulness(TopMetric):
    """1 − exp(−KL(q ‖ p)), GraphXAI's GEF (Agarwal et al. 2023).

    p is the predicted distribution, and q the one with zero features on all but the top nodes, or
    with only the top edges. GraphXAI's code and PyG's both take the divergence in this direction.
    """

    over: Over = "nodes"

    higher_is_better: ClassVar[bool] = False
    best: ClassVar[float | None] = 0.0

    def top(self, sizes: Tensor) -> Tensor:
        if self.k is None and self.fraction is None:
            return replace(self, fraction=0.25).top(sizes)
        return super().top(sizes)

    def check(self, binding: Binding) -> None:
        if binding.head.mode == "regression":
            raise Unsupported("unfaithfulness needs classes; use fidelity_minus on regression")

    @torch.no_grad()
    def __call__(self, probe: Probe, case: Case) -> Tensor:
        field, sizes = probe.field, probe.field.sizes(self.over)
        ranks = probe.ranks(case.scores(self.over), self.over)
        top = (ranks < self.top(sizes)[field.owner(self.over)])[None]
        edit = Edit(Scaled(top.to(probe.features.x))) if self.over == "nodes" else Edit(keep=top)
        p, q = probe.clean.probabilities[0], probe(edit).probabilities[0]
        divergence = (q.xlogy(q) - q.xlogy(p)).sum(1).clamp_min(0)
        return (-(-divergence).expm1()).where(sizes > int(self.over == "nodes"), torch.nan)
