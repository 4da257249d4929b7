"""The base laws whose distribution and quantile functions have closed forms."""

import math
from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from gnnx_kernels.hard.base import Base, Integrable, Point, Sloped
from gnnx_kernels.hard.special import indicator, log, log1mexp

Standard = tuple[Tensor, Callable[[], Tensor]]

# exp(−exp(t)) is 0 from here on even in float64, so a cap changes nothing but avoids 0 · inf.
_DOUBLE_EXPONENT_CAP = 7.0


class LocationScale(Base):
    """X = a + b · T, for a standard variable T."""

    parameters = ("location", "scale")
    located = True

    @abstractmethod
    def standard_tail(self, t: Tensor, upper: bool) -> Standard:
        """P(T > t) if `upper`, else P(T ≤ t); and the density at t."""

    @abstractmethod
    def standard_quantile(self, u: Tensor) -> Tensor: ...

    def tail(self, x: Point, upper: bool) -> Sloped:
        t = (x - self.a) / self.b
        mass, standard_density = self.standard_tail(t, upper)

        def slopes() -> tuple[Tensor, ...]:
            density = standard_density() / self.b
            in_a = -density
            return in_a, in_a * t, density

        return mass, slopes

    def quantile(self, u: Tensor, low: float, high: float) -> Sloped:
        t = self.standard_quantile(u)
        return self.a + self.b * t, lambda: (torch.ones_like(t), t)


class Symmetric(LocationScale, Integrable):
    @abstractmethod
    def standard_cdf(self, t: Tensor) -> Standard:
        """P(T ≤ t), and the density at t."""

    @abstractmethod
    def standard_moment(self, t: Tensor) -> Tensor:
        """An antiderivative of t times the density."""

    def standard_tail(self, t: Tensor, upper: bool) -> Standard:
        return self.standard_cdf(-t if upper else t)

    def moment(self, low: float, high: float, inside: Tensor) -> Tensor:
        start, end = (self.standard_moment((x - self.a) / self.b) for x in (low, high))
        return self.a * inside + self.b * (end - start)

    def leans_low(self, low: float, high: float) -> Tensor:
        return self.a < (low + high) / 2


class Normal(Symmetric):
    def standard_cdf(self, t: Tensor) -> Standard:
        return 0.5 * torch.erfc(t * -math.sqrt(0.5)), lambda: -self.standard_moment(t)

    def standard_quantile(self, u: Tensor) -> Tensor:
        return torch.special.ndtri(u)

    def standard_moment(self, t: Tensor) -> Tensor:
        x = t * -math.sqrt(0.5)
        return torch.exp(-(x * x)) * (-1 / math.sqrt(2 * math.pi))


class Laplace(Symmetric):
    def standard_cdf(self, t: Tensor) -> Standard:
        density = 0.5 * torch.exp(-torch.abs(t))
        return torch.lerp(1 - density, density, indicator(t < 0, t)), lambda: density

    def standard_quantile(self, u: Tensor) -> Tensor:
        t = torch.log(2 * torch.minimum(u, 1 - u))
        return torch.lerp(-t, t, indicator(u < 0.5, t))

    def standard_moment(self, t: Tensor) -> Tensor:
        distance = torch.abs(t)
        return -0.5 * (1 + distance) * torch.exp(-distance)


class Cauchy(Symmetric):
    def standard_cdf(self, t: Tensor) -> Standard:
        # 1/2 + atan(t)/π would round a small tail away.
        mass = torch.atan2(torch.ones_like(t), -t) * (1 / math.pi)
        return mass, lambda: (1 / math.pi) / (1 + t * t)

    def standard_quantile(self, u: Tensor) -> Tensor:
        # tan(π(u − 1/2)), without rounding an angle next to the pole.
        return torch.sin(math.pi * (u - 0.5)) / torch.sin(math.pi * torch.minimum(u, 1 - u))

    def standard_moment(self, t: Tensor) -> Tensor:
        return torch.log1p(t * t) * (0.5 / math.pi)


class Gumbel(LocationScale):
    def standard_tail(self, t: Tensor, upper: bool) -> Standard:
        exponent = -torch.exp(torch.clamp(-t, max=_DOUBLE_EXPONENT_CAP))
        mass = -torch.expm1(exponent) if upper else torch.exp(exponent)
        return mass, lambda: -exponent * torch.exp(exponent)

    def standard_quantile(self, u: Tensor) -> Tensor:
        return -torch.log(-torch.log(u))

    def leans_low(self, low: float, high: float) -> Tensor:
        t = (high - self.a) / self.b
        # Far out, the upper tail is exp(−t).
        log_above = torch.where(t > 40, -t, torch.log(self.standard_tail(t, upper=True)[0]))
        return -torch.exp((self.a - low) / self.b) > log_above


class Weibull(Base):
    """P(X > x) = exp(−(x/a)ᵇ)."""

    parameters = ("scale", "shape")

    def tail(self, x: Point, upper: bool) -> Sloped:
        a, b = self.a, self.b
        ratio = torch.log(x / a)
        exponent = -torch.exp(torch.clamp(b * ratio, max=_DOUBLE_EXPONENT_CAP))

        def slopes() -> tuple[Tensor, ...]:
            rate = -exponent * torch.exp(exponent)
            return -rate * b / a, rate * ratio, rate * b / x

        return torch.exp(exponent) if upper else -torch.expm1(exponent), slopes

    def quantile(self, u: Tensor, low: float, high: float) -> Sloped:
        # The cap keeps x and its derivatives finite, far beyond where x is clipped.
        power = torch.clamp(torch.log(-torch.log1p(-u)) / self.b, max=50.0)
        ratio = torch.exp(power)
        x = self.a * ratio
        return x, lambda: (ratio, -x * power / self.b)


class Kuma(Base):
    """P(X > x) = (1 − xᵃ)ᵇ."""

    parameters = ("first shape", "second shape")

    def tail(self, x: Point, upper: bool) -> Sloped:
        a, b, log_x = self.a, self.b, log(x)
        log_rest, odds = log1mexp(a * log_x)
        exponent = b * log_rest

        def slopes() -> tuple[Tensor, ...]:
            above = torch.exp(exponent)
            rate = above * b * odds
            return rate * log_x, -above * log_rest, rate * a / x

        return torch.exp(exponent) if upper else -torch.expm1(exponent), slopes

    def quantile(self, u: Tensor, low: float, high: float) -> Sloped:
        s = torch.log1p(-u) / self.b
        log_rest, odds = log1mexp(s)
        log_x = log_rest / self.a
        x = torch.exp(log_x)

        def slopes() -> tuple[Tensor, ...]:
            rate = x / self.a
            return -rate * log_x, rate * odds * s / self.b

        return x, slopes


class WholeKuma(Kuma, Integrable):
    """Kuma on all of (0, 1), where its mean is b · B(1 + 1/a, b)."""

    def moment(self, low: float, high: float, inside: Tensor) -> Tensor:
        first, b = 1 + 1 / self.a.double(), self.b.double()
        return torch.exp(torch.lgamma(first) + torch.lgamma(1 + b) - torch.lgamma(first + b))


class Concrete(Base):
    """X = sigmoid((a + L) / b), for a standard logistic L (Maddison et al. 2017)."""

    parameters = ("location", "temperature")
    located = True

    def tail(self, x: Point, upper: bool) -> Sloped:
        logit = log(x / (1 - x))
        t = self.b * logit - self.a
        mass = torch.sigmoid(-t if upper else t)

        def slopes() -> tuple[Tensor, ...]:
            rate = mass * torch.sigmoid(t if upper else -t)
            return -rate, rate * logit, rate * self.b / (x * (1 - x))

        return mass, slopes

    def quantile(self, u: Tensor, low: float, high: float) -> Sloped:
        t = (self.a + torch.log(u / (1 - u))) / self.b
        x = torch.sigmoid(t)

        def slopes() -> tuple[Tensor, ...]:
            rate = x * (1 - x) / self.b
            return rate, -rate * t

        return x, slopes

    def leans_low(self, low: float, high: float) -> Tensor:
        return 2 * self.a < self.b * log(low * high / ((1 - low) * (1 - high)))
