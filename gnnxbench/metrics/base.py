"""What every metric shares: its interface, and the size of an explanation's top."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options
from gnnxbench.engine import Binding, Over, Probe, Room
from gnnxbench.engine.truth import Truth


class Case(NamedTuple):
    """The explanations of a probe's targets, which a metric judges."""

    node_scores: Tensor  # [n]
    edge_scores: Tensor  # [e]
    truth: Truth

    def scores(self, over: Over) -> Tensor:
        return self.node_scores if over == "nodes" else self.edge_scores


@dataclass(frozen=True, kw_only=True)
class Metric(Options, ABC):
    higher_is_better: ClassVar[bool] = True
    # The value that no explainer can improve on, if there is one.
    best: ClassVar[float | None] = 1.0

    @property
    def room(self) -> Room:
        return Room()

    def check(self, binding: Binding) -> None:
        """Raise `Unsupported` if the metric cannot apply to this model and data."""

    def defined(self, binding: Binding) -> bool:
        """False where it would be the same for any explanation. Every score is NaN then."""
        return True

    @abstractmethod
    def __call__(self, probe: Probe, case: Case) -> Tensor:
        """[B] in float64, with NaN where it is undefined."""


@dataclass(frozen=True, kw_only=True)
class TopMetric(Metric):
    """Judges the `k` best elements, or a `fraction` of the field, rounded up: by default 0.2."""

    k: NonNegativeInt | None = None
    fraction: Annotated[float, Field(ge=0, le=1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None and self.fraction is not None:
            raise InputError(f"{type(self).__name__}: give k or fraction, not both")

    def top(self, sizes: Tensor) -> Tensor:
        if self.k is not None:
            return torch.full_like(sizes, self.k)
        fraction = 0.2 if self.fraction is None else self.fraction
        # 0.28 × 25 is a little over 7 in floating point.
        return (sizes.double() * fraction * (1 - 1e-12)).ceil().long()
