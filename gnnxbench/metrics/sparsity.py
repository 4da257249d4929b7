"""How few elements an explanation singles out."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from gnnxbench.engine import Over, Probe
from gnnxbench.metrics.base import Case, Metric


@dataclass(frozen=True, kw_only=True)
class Sparsity(Metric):
    """The share of the field that scores below `threshold` (Pope et al. 2019).

    Each target's scores are first spread over 0 to 1, so constant scores have sparsity 0.
    """

    over: Over = "edges"
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5

    best: ClassVar[float | None] = None

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        field = probe.field
        scores, owner = case.scores(self.over).double(), field.owner(self.over)
        empty = scores.new_zeros(len(field.targets))
        low, high = (
            empty.scatter_reduce(0, owner, scores, how, include_self=False)[owner]
            for how in ("amin", "amax")
        )
        below = scores < torch.lerp(low, high, self.threshold)
        return field.sum(below.double(), self.over) / field.sizes(self.over)
