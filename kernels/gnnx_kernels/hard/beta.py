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

_LARGEST = 1e8  # Beyond this shape log B(a, b) loses float32's digits, whatever the terms.
_TINY = 1e-300


class Beta(Integrable):
    """The density is proportional to xᵃ⁻¹ (1 − x)ᵇ⁻¹."""

    parameters = ("first shape", "second shape")
    loops = True

    def __init__(self, a: Tensor, b: Tensor, terms: int = 0) -> None:
        super().__init__(a.double(), b.double(), terms)
        self.total = self.a + self.b
        self.log_beta = torch.lgamma(self.a) + torch.lgamma(self.b) - torch.lgamma(self.total)
        # Near the mode, and pulled towards 1/2, where the fractions of both sides are quickest.
        self.turn = (self.a + 3) / (self.total + 6)

    @staticmethod
    def terms_for(a: Tensor, b: Tensor) -> int:
        """Fitted to the worst case, x at the mode: 16 terms in float32 for shapes of 100."""
        shapes = torch.maximum(a.detach(), b.detach()).nan_to_num(1.0)
        largest = float(shapes.max().clamp(1, _LARGEST)) if shapes.numel() else 1.0
        return math.ceil(2.2 + 2.9 * math.cbrt(largest)) * (2 if a.dtype == torch.float64 else 1)

    @cached_property
    def digammas(self) -> tuple[Tensor, Tensor]:
        """The derivatives of log B(a, b)."""
        both = digamma(self.total)
        return digamma(self.a) - both, digamma(self.b) - both

    def log_kernel(self, x: Point) -> Tensor:
        """The logarithm of xᵃ (1 − x)ᵇ / B(a, b), which is the density of logit X."""
        return self.a * log(x) + self.b * log(1 - x) - self.log_beta

    def mirrored(self, x: Point) -> State:
        """Whether x is left of the mode, and x, a and b, mirrored where it is not.

        The continued fraction converges quickly only for a left tail.
        """
        left = indicator(self.turn > x, self.turn)
        y = (1 - left) + (2 * left - 1) * x
        return left, y, torch.lerp(self.b, self.a, left), torch.lerp(self.a, self.b, left)

    def tail(self, x: Point, upper: bool) -> Sloped:
        x = x if isinstance(x, float) else x.double()
        left, y, p, q = self.mirrored(x)
        kernel = torch.exp(self.log_kernel(x))
        near = kernel / _fraction(y, p, q, self.terms)

        def slopes() -> tuple[Tensor, ...]:
            return *[kernel * slope for slope in self.relative_slopes(x)], kernel / (x * (1 - x))

        return torch.lerp(1 - near, near, 1 - left if upper else left), slopes

    def relative_slopes(self, x: Point) -> tuple[Tensor, Tensor]:
        """The derivatives of P(X ≤ x) in a and b, over the density of logit X."""
        left, y, p, q = self.mirrored(x)
        fraction, in_p, in_q = _fraction_slopes(y, p, q, self.terms)
        in_a = log(x) - self.digammas[0] - torch.lerp(in_q, in_p, left) / fraction
        in_b = log(1 - x) - self.digammas[1] - torch.lerp(in_p, in_q, left) / fraction
        scale = (2 * left - 1) / fraction
        return scale * in_a, scale * in_b

    def quantile(self, u: Tensor, low: float, high: float) -> Sloped:
        a, b, u = self.a, self.b, u.double()
        # Just outside the interval, so that a sample which stops at either end is clipped.
        start, end = log(low / (1 - low)) - 1e-3, log(high / (1 - high)) + 1e-3
        upper = indicator(u > 0.5, u)
        sign, wanted = 1 - 2 * upper, torch.log(torch.minimum(u, 1 - u))

        def halley(to_go: int, t: Tensor) -> State:
            # The logarithm of either tail is concave in t = logit x, and nearly straight far out.
            x = torch.sigmoid(t)
            left, y, p, q = self.mirrored(x)
            log_kernel = self.log_kernel(x)
            # Only the last step needs all the digits.
            near = log_kernel - torch.log(_fraction(y, p, q, self.terms // to_go + 2))
            far = torch.log(torch.clamp(-torch.expm1(near), min=_TINY))
            reached = torch.lerp(far, near, torch.abs(left - upper))
            rate = sign * torch.exp(torch.clamp(log_kernel - reached, min=-100.0))
            newton = (wanted - reached) / rate
            bend = torch.clamp(1 + 0.5 * newton * (a - self.total * x - rate), min=0.5)
            return (torch.clamp(t + newton / bend, min=start, max=end),)

        spread = torch.sqrt(1 / a + 1 / b)
        guess = torch.log(a / b) + spread * torch.special.ndtri(u)
        # Each step triples the digits: three suffice for shapes up to 3, and five up to 100.
        (t,) = repeat(self.terms.bit_length(), halley, torch.clamp(guess, min=start, max=end))
        x = torch.sigmoid(t)

        def slopes() -> tuple[Tensor, ...]:
            rate = x * (x - 1)
            return tuple(rate * slope for slope in self.relative_slopes(x))

        return x, slopes

    def moment(self, low: float, high: float, inside: Tensor) -> Tensor:
        start, end = (torch.exp(self.log_kernel(x)) for x in (low, high))
        return (self.a * inside + start - end) / self.total


def _fraction(x: Tensor, p: Tensor, q: Tensor, terms: int) -> Tensor:
    """xᵖ (1 − x)^q / (B(p, q) · P(X ≤ x)), as the continued fraction of DLMF 8.17.22.

    Cleared of its inner denominators, it is p − n₁/(p + 1 + n₂/(p + 2 − n₃/…)), with
    n₂ₘ₋₁ = (p + m − 1)(p + q + m − 1)x and n₂ₘ = m(q − m)x. It is summed from its far end.
    """
    qx, both = q * x, (p + q) * x

    def step(m: int, rest: Tensor) -> State:
        inner = torch.addcdiv(p + (2 * m - 1), torch.add(qx, x, alpha=-m), rest, value=m)
        odd = (p + (m - 1)) * torch.add(both, x, alpha=m - 1)
        return (torch.addcdiv(p + (2 * m - 2), odd, inner, value=-1),)

    return repeat(terms, step, p + 2 * terms)[0]


def _fraction_slopes(x: Tensor, p: Tensor, q: Tensor, terms: int) -> State:
    """`_fraction`, and its derivatives in p and q."""
    qx, both, one = q * x, (p + q) * x, torch.ones_like(x)

    def step(m: int, rest: Tensor, in_p: Tensor, in_q: Tensor) -> State:
        even = torch.add(qx, x, alpha=-m) / rest
        inner = torch.add(p + (2 * m - 1), even, alpha=m)
        in_p = torch.addcdiv(one, even * in_p, rest, value=-m)
        in_q = torch.addcmul(x, even, in_q, value=-1) / rest
        first, second = p + (m - 1), torch.add(both, x, alpha=m - 1)
        odd, shared = first * second / inner, first * x
        in_p = torch.addcdiv(
            one, torch.addcmul(second + shared, odd, in_p, value=-1), inner, value=-1
        )
        in_q = torch.addcmul(-shared, odd, in_q, value=m) / inner
        return (first - odd) + (m - 1), in_p, in_q

    return repeat(terms, step, p + 2 * terms, one, torch.zeros_like(x))
