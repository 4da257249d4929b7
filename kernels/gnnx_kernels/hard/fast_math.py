"""Float32 functions for the compiled CPU loop, where the compiler's own are slow or inexact."""

import math
from typing import Any

import torch
from torch import Tensor


def uniform(like: Tensor, keys: Tensor) -> Tensor:
    """Draws in [0, 1) from Wellons's triple32 hash of the position, under two int32 keys.

    torch's generator is serial, and would take as long as all the rest of the pass.
    """

    def shifted(bits: Tensor, by: int) -> Tensor:
        return (bits >> by) & (2 ** (32 - by) - 1)

    bits = torch.arange(like.shape[0], dtype=torch.int32, device=like.device) ^ keys[0]
    bits = ((bits ^ shifted(bits, 17)) * (0xED5AD4BB - 2**32)) ^ keys[1]
    bits = (bits ^ shifted(bits, 11)) * (0xAC4C1B51 - 2**32)
    bits = (bits ^ shifted(bits, 15)) * 0x31848BAB
    return shifted(bits ^ shifted(bits, 14), 8).float() * 2.0**-24


def _expm1(x: Tensor) -> Tensor:
    """The compiler's own is exp(x) − 1, which is 0 for a shape of 1e-6."""
    series = x * _estrin(x, tuple(1 / math.factorial(k) for k in range(8, 0, -1)))
    return torch.where(x.abs() < 0.5, series, x.exp() - 1)


def _erfc(x: Tensor) -> Tensor:
    """A fit to erfc(x) exp(x²), within 2e-7 of it; the density then reuses the exponential."""
    fit = (
        -0.0601541615, 0.289662658, -0.497266081, 0.288999573, -0.0337214999, 0.205491744,
        0.242447569, 0.282458017, 0.282082131,
    )  # fmt: skip
    t = 2 / (2 + x.abs())
    small = t * _estrin(t, fit) * torch.exp(-(x * x))
    return torch.where(x < 0, 2 - small, small)


def _ndtri(u: Tensor) -> Tensor:
    """A fit in the fourth root of 4u(1 − u), within 4e-7; the compiler's own is not vectorised."""
    above = (-7027.8487, 54964.8602, 172321.464, 246502.2, 38680.7899, 1174.84231, 5.19920395)
    below = (138730.961, 125711.384, 191603.615, 103703.902, 11627.6223, 282.667076, 1.0)
    root = (4 * u * (1 - u)).sqrt().sqrt()
    return math.sqrt(8) * (u - 0.5) * _estrin(root, above) / _estrin(root, below)


def _estrin(x: Tensor, coefficients: tuple[Any, ...]) -> Tensor:
    """A polynomial, highest power first, in pairs: Horner's one long chain stalls the processor."""
    if len(coefficients) == 1:
        return coefficients[0]
    odd = len(coefficients) % 2
    pairs = zip(coefficients[odd::2], coefficients[odd + 1 :: 2], strict=True)
    return _estrin(x * x, (*coefficients[:odd], *(high * x + low for high, low in pairs)))


DECOMPOSITIONS: dict[Any, Any] = {
    # Every weight is an indicator, and a compiled `where` does not branch.
    torch.ops.aten.lerp.Tensor: lambda start, end, weight: torch.where(weight == 1, end, start),
    torch.ops.aten.expm1.default: _expm1,
    torch.ops.aten.erfc.default: _erfc,
    torch.ops.aten.special_ndtri.default: _ndtri,
}
