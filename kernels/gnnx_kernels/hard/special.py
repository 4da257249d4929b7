"""Pointwise functions that torch lacks, or lacks in a form that every backend can fuse."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from gnnx_kernels.hard.base import Point

State = tuple[Tensor, ...]


def log(x: Point) -> Any:
    return math.log(x) if isinstance(x, float) else torch.log(x)


def indicator(condition: Tensor, like: Tensor) -> Tensor:
    """1 or 0. As the weight of `torch.lerp` it selects, on a CPU 20 times faster than `where`."""
    return condition.type_as(like)


def log1mexp(s: Tensor) -> tuple[Tensor, Tensor]:
    """log(1 − eˢ) for s < 0, and minus its derivative."""
    power, rest = torch.exp(s), -torch.expm1(s)
    # The second term is what `rest` lost to rounding, which is everything once it nears 1.
    return torch.log(rest) + ((1 - rest) - power), power / rest


def digamma(x: Tensor) -> Tensor:
    """ψ(x) for x > 0, to 1e-13: eight steps of the recurrence, then the asymptotic series."""
    far = x + 8
    product = x * (x + 7)
    # 1/(x+k) + 1/(x+7−k) has the numerator 2x+7 for each k.
    steps = 1 / product + 1 / (product + 6) + 1 / (product + 10) + 1 / (product + 12)
    w = 1 / (far * far)
    series = polynomial(w, (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12))
    return torch.log(far) - 0.5 / far - w * series - (2 * x + 7) * steps


def polynomial(x: Tensor, coefficients: tuple[float, ...]) -> Tensor:
    """Horner's rule, with the highest power first."""
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def repeat(count: int, step: Callable[..., State], *state: Tensor) -> State:
    """state = step(k, *state) for k = count, …, 1. The Triton path keeps this as a loop."""
    if not isinstance(state[0], Tensor):
        return handle_torch_function(repeat, state, count, step, *state)
    for k in range(count, 0, -1):
        state = step(k, *state)
    return state
