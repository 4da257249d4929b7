"""Hard distributions: laws on [0, 1] with point masses at both ends, for learning what to delete.

`distribution` checks its arguments. `sample`, `gate` and `closed` are for inner loops and check no
values: `a` and `b` are tensors of one shape and dtype, float32 or float64.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.distributions.utils import broadcast_all

from gnnx_kernels.hard import laws, rule, sampling
from gnnx_kernels.hard.base import Law
from gnnx_kernels.hard.beta import Beta
from gnnx_kernels.hard.clipped import Clipped

__all__ = ["LAWS", "Clipped", "Law", "closed", "distribution", "gate", "sample"]

LAWS: dict[str, Law] = {
    "kuma": Law(laws.WholeKuma, hard=False),
    "hard_kuma": Law(laws.Kuma, offset=-0.1, width=1.2),
    "hard_beta": Law(Beta, offset=-0.1, width=1.2),
    "hard_cauchy": Law(laws.Cauchy),
    "hard_gumbel": Law(laws.Gumbel),
    "hard_laplace": Law(laws.Laplace),
    "hard_normal": Law(laws.Normal),
    "hard_weibull": Law(laws.Weibull, offset=-0.1),
    "hard_concrete": Law(laws.Concrete, offset=-0.1, width=1.2),
}


def distribution(
    name: str,
    a: Tensor | float,
    b: Tensor | float,
    *,
    stretch: tuple[float, float] | None = None,
    shift: float | None = None,
) -> Clipped:
    """The law `name`, whose base law has the parameters `a` and `b`; these broadcast.

    They are location and scale, the two shapes, Weibull's scale and shape, or Concrete's location
    and temperature. `stretch` replaces (−0.1, 1.1) for hard_kuma, hard_beta and hard_concrete, and
    `shift` replaces −0.1 for hard_weibull.
    """
    law = _moved(name, stretch, shift)
    first, second = _floats(a, b)
    _check(name, f"{law.base.parameters[0]} a", first, -math.inf if law.located else 0)
    _check(name, f"{law.base.parameters[1]} b", second, 0)
    return Clipped(law, first, second)


def sample(
    name: str, a: Tensor, b: Tensor, u: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """A reparameterised sample, P(Z = 0) and P(Z = 1), differentiable in `a` and `b`.

    The sample is the quantile of the uniform draws `u`, by default from torch's global generator.
    """
    return sampling.sample(_law(name), a, b, u)


def gate(name: str, a: Tensor, b: Tensor, hard: bool = False) -> Tensor:
    """0, E[Z] or 1, by which of P(Z = 0), P(0 < Z < 1) and P(Z = 1) is the largest.

    With `hard` it is 0 or 1, by the larger point mass. Plain kuma has none, so it gives its mean,
    which `hard` rounds. Gradients flow through the mean, and NaN parameters give NaN.
    """
    return rule.gate(_law(name), a, b, hard)


def closed(name: str, a: Tensor, b: Tensor, hard: bool = False) -> Tensor:
    """Where `gate` is 0."""
    return rule.closed(_law(name), a, b, hard)


def _law(name: str) -> Law:
    if name not in LAWS:
        raise ValueError(f"unknown distribution {name!r}: use one of {', '.join(LAWS)}")
    return LAWS[name]


def _moved(name: str, stretch: tuple[float, float] | None, shift: float | None) -> Law:
    law = _law(name)
    stretched = law.width != 1
    if stretch is not None:
        if not stretched:
            raise ValueError(f"{name} is not stretched: leave out stretch")
        left, right = map(float, stretch)
        if not (-math.inf < left < 0 and 1 < right < math.inf):
            raise ValueError(f"stretch={stretch} of {name} must start below 0 and end above 1")
        law = replace(law, offset=left, width=right - left)
    if shift is not None:
        if stretched or not law.offset:
            raise ValueError(f"{name} is not shifted: leave out shift")
        if not -math.inf < shift < 0:
            raise ValueError(f"shift={shift} of {name} must be negative and finite")
        law = replace(law, offset=float(shift))
    return law


def _floats(a: Tensor | float, b: Tensor | float) -> tuple[Tensor, ...]:
    """Both as tensors of one shape, in float32 or wider."""
    like = a if isinstance(a, Tensor) else torch.as_tensor(b)
    dtype = torch.promote_types(torch.result_type(a, b), torch.float32)
    return broadcast_all(*(torch.as_tensor(t, dtype=dtype, device=like.device) for t in (a, b)))


def _check(name: str, parameter: str, values: Tensor, above: float) -> None:
    for extreme in map(float, values.detach().aminmax() if values.numel() else ()):
        if not above < extreme < math.inf:
            needed = "positive and finite" if above == 0 else "finite"
            raise ValueError(f"the {parameter} of {name} must be {needed}, not {extreme:g}")
