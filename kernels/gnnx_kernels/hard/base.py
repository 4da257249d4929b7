"""What a base law supplies, and how it becomes a law on [0, 1].

`tail` and `quantile` are pointwise and never branch on values, so that the same lines run as they
are, under `torch.compile` and as a Triton kernel. Each returns its value and a function that
gives its derivatives, which then cost nothing where no one asks for them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

Point = Tensor | float
Sloped = tuple[Tensor, Callable[[], tuple[Tensor, ...]]]


class Base(ABC):
    """The law of a continuous variable X, at given parameters."""

    parameters: ClassVar[tuple[str, str]]
    located: ClassVar[bool] = False
    loops: ClassVar[bool] = False  # Whether it iterates, where others have closed forms.

    def __init__(self, a: Tensor, b: Tensor, terms: int = 0) -> None:
        self.a, self.b, self.terms = a, b, terms

    @staticmethod
    def terms_for(a: Tensor, b: Tensor) -> int:
        """How far an expansion must go for these parameters; 0 for a law in closed form."""
        return 0

    @abstractmethod
    def tail(self, x: Point, upper: bool) -> Sloped:
        """P(X > x) if `upper`, else P(X ≤ x); and the derivatives of P(X ≤ x) in a, b and x."""

    @abstractmethod
    def quantile(self, u: Tensor, low: float, high: float) -> Sloped:
        """The x with P(X ≤ x) = u, and its derivatives in a and b.

        Beyond `low` or `high`, any finite value on that side will do.
        """

    def leans_low(self, low: float, high: float) -> Tensor:
        """Whether P(X ≤ low) > P(X > high), also where both are too small for the dtype."""
        wide = type(self)(self.a.double(), self.b.double(), self.terms)
        return wide.tail(low, upper=False)[0] > wide.tail(high, upper=True)[0]


class Integrable(Base):
    """A law whose mean needs no quadrature."""

    @abstractmethod
    def moment(self, low: float, high: float, inside: Tensor) -> Tensor:
        """E[X; low < X < high], given that interval's probability. Autograd differentiates it."""


@dataclass(frozen=True)
class Law:
    """The law of Z = clip(offset + width · X, 0, 1)."""

    base: type[Base]
    offset: float = 0.0
    width: float = 1.0
    hard: bool = True  # False if X never leaves (0, 1), so that Z has no point masses.

    @property
    def located(self) -> bool:
        """Whether `a` may be any real number."""
        return self.base.located

    @property
    def low(self) -> float:
        """The X at which Z leaves 0."""
        return -self.offset / self.width

    @property
    def high(self) -> float:
        """The X at which Z reaches 1."""
        return (1 - self.offset) / self.width

    def at(self, a: Tensor, b: Tensor) -> Base:
        return self.base(a, b, self.base.terms_for(a, b))
