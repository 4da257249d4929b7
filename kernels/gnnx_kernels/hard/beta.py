"""The Beta law, on an incomplete beta function that is differentiable in both shapes.

It works in float64 whatever it is given: log B(a, b) cancels to 1e-4 in float32 at shapes of 100,
and a sample's derivative is a ratio of two numbers as small as the smaller shape.
"""

import math
from functools import cached_property

import torch
from torch import Tensor

from gnnx_kernels.hard.base import Integrable, Point, Sloped
from gnnx_kernels.hard.special import State, digamma, indicator, log, repeat

_HALLEY_STEPS = 5
_TINY = 1e-300


class Beta(Integrable):
    """The density is proportional to xᵃ⁻¹ (1 − x)ᵇ⁻¹."""

    parameters = ("first shape", "second shape")
    loops = True

    def __init__(self, a: Tensor, b: Tensor, terms: int = 0) -> None:
        super().__init__(a.double(), b.double(), terms)
        self.total = self.a + self.b
        self.log_beta = torch.lgamma(self.a) + torch.lgamma(self.b) - torch.lgamma(self.total)
        self.turn = (self.a + 1) / (self.total + 2)

    @staticmethod
    def terms_for(a: Tensor, b: Tensor) -> int:
        shapes = torch.maximum(a.detach(), b.detach()).nan_to_num(1.0, 1.0)
        largest = max(float(shapes.max()), 1.0) if shapes.numel() else 1.0
        return math.ceil((10 if a.dtype == torch.float64 else 4.5) * largest**0.3)

    @cached_property
    def digammas(self) -> tuple[Tensor, Tensor]:
        """The derivatives of log B(a, b)."""
        both = digamma(self.total)
        return digamma(self.a) - both, digamma(self.b) - both

    def kernel(self, x: Point) -> Tensor:
        """xᵃ (1 − x)ᵇ / B(a, b), which is the density of logit X."""
        return torch.exp(self.a * log(x) + self.b * log(1 - x) - self.log_beta)

    def tail(self, x: Point, upper: bool) -> Sloped:
        x = x if isinstance(x, float) else x.double()
        return self._tail(x, self.kernel(x), float(upper))

    def _tail(self, x: Point, kernel: Tensor, upper: Point) -> Sloped:
        # The fraction converges quickly only for the tail on x's own side of the mode.
        left = indicator(self.turn > x, kernel)
        sign = 2 * left - 1
        p, q = torch.lerp(self.b, self.a, left), torch.lerp(self.a, self.b, left)
        y = (1 - left) + sign * x
        near = kernel / (p * _fraction(y, p, q, self.terms))

        def slopes() -> tuple[Tensor, ...]:
            in_p, in_q = _fraction_slopes(y, p, q, self.terms)
            in_p, signed = in_p + 1 / p, sign * near
            in_a = log(x) - self.digammas[0] - torch.lerp(in_q, in_p, left)
            in_b = log(1 - x) - self.digammas[1] - torch.lerp(in_p, in_q, left)
            return signed * in_a, signed * in_b, kernel / (x * (1 - x))

        return torch.lerp(1 - near, near, torch.abs(left - upper)), slopes

    def quantile(self, u: Tensor, low: float, high: float) -> Sloped:
        a, b, u = self.a, self.b, u.double()
        # Just outside the interval, so that a sample which stops at either end is clipped.
        start, end = log(low / (1 - low)) - 1e-3, log(high / (1 - high)) + 1e-3
        upper = indicator(u > 0.5, u)
        sign, wanted = 1 - 2 * upper, torch.log(torch.minimum(u, 1 - u))

        def halley(_: int, t: Tensor) -> State:
            # The logarithm of either tail is concave in t = logit x, and nearly straight far out.
            x = torch.sigmoid(t)
            kernel = torch.clamp(self.kernel(x), min=_TINY)
            mass = torch.clamp(self._tail(x, kernel, upper)[0], min=_TINY)
            rate = sign * kernel / mass
            newton = (wanted - torch.log(mass)) / rate
            bend = torch.clamp(1 + 0.5 * newton * (a - self.total * x - rate), min=0.5)
            return (torch.clamp(t + newton / bend, min=start, max=end),)

        spread = torch.sqrt(2 / a + 2 / b)
        guess = torch.log(a / b) + spread * torch.erfinv(2 * u - 1)
        (t,) = repeat(_HALLEY_STEPS, halley, torch.clamp(guess, min=start, max=end))
        x = torch.sigmoid(t)

        def slopes() -> tuple[Tensor, ...]:
            in_a, in_b, density = self.tail(x, upper=False)[1]()
            rate = -1 / torch.clamp(density, min=_TINY)
            return in_a * rate, in_b * rate

        return x, slopes

    def moment(self, low: float, high: float, inside: Tensor) -> Tensor:
        return (self.a * inside + self.kernel(low) - self.kernel(high)) / self.total


def _fraction(x: Tensor, p: Tensor, q: Tensor, terms: int) -> Tensor:
    """1 + d₁/(1 + d₂/(1 + …)) of DLMF 8.17.22, from its far end, two levels at a time."""
    total = p + q

    def step(m: int, rest: Tensor) -> State:
        middle = p + (2 * m - 1)
        even = m * (q - m) * x / (middle * (middle + 1) * rest)
        odd = (p + (m - 1)) * (total + (m - 1)) * x / ((p + (2 * m - 2)) * middle)
        return (1 - odd / (1 + even),)

    return repeat(terms, step, torch.ones_like(x))[0]


def _fraction_slopes(x: Tensor, p: Tensor, q: Tensor, terms: int) -> tuple[Tensor, Tensor]:
    """The derivatives of log `_fraction` in p and q."""
    total = p + q

    def step(m: int, rest: Tensor, in_p: Tensor, in_q: Tensor) -> State:
        before, middle, after = 1 / (p + (2 * m - 2)), 1 / (p + (2 * m - 1)), 1 / (p + 2 * m)
        unit = m * x * middle * after / rest
        even = unit * (q - m)
        inner = 1 + even
        first, second = p + (m - 1), total + (m - 1)
        odd = first * second * x * before * middle / inner
        rest = 1 - odd
        share, shared = odd / rest, 1 / second
        in_p = before + middle - 1 / first - shared - even * (middle + after + in_p) / inner
        in_q = (unit - even * in_q) / inner - shared
        return rest, share * in_p, share * in_q

    _, in_p, in_q = repeat(terms, step, torch.ones_like(x), *[torch.zeros_like(x)] * 2)
    return in_p, in_q
