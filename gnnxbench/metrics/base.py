"""What every metric shares: its interface, and the size of an explanation's top."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn

from gnnxbench.core.errors import InputError
from gnnxbench.core.explanations import Explanations
from gnnxbench.core.specs import Options
from gnnxbench.engine import Binding, Over, Probe, Room
from gnnxbench.engine.truth import Truth

CURVE_POINTS = 11


class Case(NamedTuple):
    """The explanations of a probe's targets, which a metric judges."""

    node_scores: Tensor  # [n]
    edge_scores: Tensor  # [e]
    truth: Truth
    found: Callable[[], Explanations]  # the same, as the user sees them
    loop_scores: Tensor | None = None  # as in `Scores`
    rim_scores: Tensor | Literal["ends"] | None = None

    def scores(self, over: Over) -> Tensor:
        return self.node_scores if over == "nodes" else self.edge_scores


class Curved(NamedTuple):
    """A metric's values, with the curves that they sum up."""

    values: Tensor  # [B]
    curves: Tensor  # [B, CURVE_POINTS], at even fractions from 0 to 1


class Pairs(NamedTuple):
    """What a pooled metric compares, for each candidate of each target."""

    owner: Tensor
    scores: Tensor
    effects: Tensor


@dataclass(frozen=True, kw_only=True)
class Metric(Options, ABC):
    higher_is_better: ClassVar[bool] = True
    # The value that no explainer can improve on, if there is one.
    best: ClassVar[float | None] = 1.0
    worst: ClassVar[float | None] = None  # of a pooled metric, whose interval it bounds
    # Whether `all` includes it.
    by_default: ClassVar[bool] = True

    @property
    def room(self) -> Room:
        return Room()

    def check(self, binding: Binding) -> None:
        """Raise `Unsupported` if the metric cannot apply to this model and data."""

    def defined(self, binding: Binding) -> bool:
        """False where it would be the same for any explanation. Every score is NaN then."""
        return True

    @abstractmethod
    def __call__(self, probe: Probe, case: Case) -> Tensor | Curved | Pairs:
        """[B] in float64, with NaN where it is undefined; or the pairs of a pooled metric."""

    if TYPE_CHECKING:  # to a subclass it may be an option, a property or a constant

        @property
        def pooled(self) -> bool: ...
    else:
        pooled = False

    def pool(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """A pooled metric's value, and its derivative in the weight of each pair."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Rerun(Metric):
    """Judges an explainer by running it again, on another model or other data."""

    by_default: ClassVar[bool] = False

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        raise TypeError(f"{type(self).__name__} needs the explainer, and not a probe")

    @abstractmethod
    def rerun(
        self,
        found: Explanations,
        explain: Callable[[nn.Module, Any], Explanations],
        model: nn.Module,
        data: Any,
        seed: int,
    ) -> Tensor:
        """[B] in float64. `model` is a copy, and `explain` repeats what gave `found`."""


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
