"""Robust fidelity (Zheng et al. 2024): delete a few edges at random, many times over.

The edited graphs stay close to those that the model was trained on.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from gnnxbench.engine import Edit, Probe
from gnnxbench.metrics.base import Case
from gnnxbench.metrics.edges import Split, TopEdges

Probability = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class _Robust(TopEdges):
    samples: PositiveInt = 50

    @torch.no_grad()
    def mean_drop(self, probe: Probe, split: Split, exposed: Tensor, chance: float) -> Tensor:
        """The mean probability lost if each `exposed` edge is deleted with this chance."""
        draws = probe.draws("robust_fidelity", "edges")

        def make(samples: slice) -> Edit:
            spared = draws.uniform(samples) >= chance
            return Edit(keep=(spared[:, split.lead] if self.symmetric else spared) | ~exposed)

        whole = probe(Edit(keep=torch.ones_like(exposed)[None]))
        drops = probe.sweep(self.samples, make, lambda result: result.drop(whole))
        return drops.mean(0).where(split.ranked, torch.nan)


@dataclass(frozen=True, kw_only=True)
class RobustFidelityPlus(_Robust):
    """p − E p(each top edge deleted with probability `alpha`), for the predicted class."""

    alpha: Probability = 0.1

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        split = self.split(probe, case)
        return self.mean_drop(probe, split, split.top, self.alpha)


@dataclass(frozen=True, kw_only=True)
class RobustFidelityMinus(_Robust):
    """p − E p(the top edges, and each other edge of the field with probability `alpha`)."""

    alpha: Probability = 0.9

    higher_is_better: ClassVar[bool] = False
    best: ClassVar[float | None] = None

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        split = self.split(probe, case)
        return self.mean_drop(probe, split, split.rest, 1 - self.alpha)
