"""What needs no draw: the point masses, the mean and the test-time gate."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnx_kernels import backend
from gnnx_kernels.hard.base import Base, Integrable, Law, Point
from gnnx_kernels.hard.laws import LocationScale

# By dtype: Gauss-Legendre nodes on each side of the median, and the tail left out on each side.
_QUADRATURE = {torch.float32: (10, 2.0**-20), torch.float64: (48, 2.0**-50)}
# Elements that a CPU works on at once, so that the intermediate results stay in its cache.
CHUNK = 32_768


class _Tail(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, x: Point, base: Base, upper: bool) -> Tensor:
        mass, slopes = base.tail(x, upper)
        ctx.upper = upper
        ctx.save_for_backward(*slopes())
        return mass

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = -grad if ctx.upper else grad
        pairs = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=False)
        return *[grad * slope if needed else None for slope, needed in pairs], None, None


def chunks(*tensors: Tensor, size: int | None = None) -> Iterator[tuple[Tensor, ...]]:
    """Matching flat pieces of same-shaped tensors; a GPU takes far larger ones."""
    size = (size or CHUNK) * (1 if tensors[0].is_cpu else 256)
    return zip(*(tensor.flatten().split(size) for tensor in tensors), strict=True)


def tail(base: Base, x: Point, upper: bool) -> Tensor:
    """`base.tail` under autograd."""
    if backend.needs_grad(base.a, base.b) or (isinstance(x, Tensor) and backend.needs_grad(x)):
        return _Tail.apply(base.a, base.b, x, base, upper)
    return base.tail(x, upper)[0]


def mass(law: Law, base: Base, at_one: bool) -> Tensor:
    if not law.hard:
        return torch.zeros_like(base.a)
    return tail(base, law.high if at_one else law.low, at_one)


def mean(law: Law, a: Tensor, b: Tensor) -> Tensor:
    """E[Z], in float64: for a wide or distant law it is a small difference of large terms."""
    base = law.at(a.double().flatten(), b.double().flatten())
    found = _mean(law, base, mass(law, base, False), mass(law, base, True))
    return found.clamp(0, 1).to(a.dtype).view(a.shape)


def closed(law: Law, a: Tensor, b: Tensor, hard: bool) -> Tensor:
    a, b = a.detach(), b.detach()
    if not law.hard:
        return mean(law, a, b) < 0.5 if hard else torch.zeros_like(a, dtype=torch.bool)
    return torch.cat([_closed(law, law.at(*chunk), hard) for chunk in chunks(a, b)]).view(a.shape)


def _closed(law: Law, base: Base, hard: bool) -> Tensor:
    if hard:
        return base.leans_low(law.low, law.high)
    zero, one = mass(law, base, False), mass(law, base, True)
    return (zero > one) & ~_inside(zero, one)


def gate(law: Law, a: Tensor, b: Tensor, hard: bool) -> Tensor:
    if hard:
        return _with_nans(~closed(law, a, b, hard), a, b)
    if not law.hard:
        # A mean that underflows must not pass for a closed gate.
        return mean(law, a, b).clamp(min=torch.finfo(a.dtype).tiny)
    return torch.cat([_soft_gate(law, *chunk) for chunk in chunks(a, b)]).view(a.shape)


def _soft_gate(law: Law, a: Tensor, b: Tensor) -> Tensor:
    base = law.at(a, b)
    zero, one = mass(law, base, False), mass(law, base, True)
    inside, ends = _inside(zero.detach(), one.detach()), _with_nans(zero <= one, a, b)
    if not a.is_cpu:
        # Picking the elements that need a mean would wait for the device. The others get harmless
        # parameters, since a gradient of zero times an infinite slope would be NaN.
        some_a, some_b, some_zero, some_one = (t.where(inside, 0.5) for t in (a, b, zero, one))
        means = _mean(law, law.base(some_a, some_b, base.terms), some_zero, some_one)
        return means.to(a.dtype).where(inside, ends)
    chosen = inside.nonzero().squeeze(1)
    some_a, some_b, some_zero, some_one = (t.index_select(0, chosen) for t in (a, b, zero, one))
    means = _mean(law, law.base(some_a, some_b, base.terms), some_zero, some_one)
    return ends.index_copy_(0, chosen, means.to(a.dtype))


def _inside(zero: Tensor, one: Tensor) -> Tensor:
    """Where P(0 < Z < 1) is the largest of the three."""
    return zero + one + torch.maximum(zero, one) < 1


def _with_nans(is_open: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return (a.detach() + b.detach()).clamp_(0, 0).add_(is_open)


def _mean(law: Law, base: Base, zero: Tensor, one: Tensor) -> Tensor:
    """E[Z] for flat parameters, given the point masses."""
    if isinstance(base, Integrable):
        inside = 1 - zero - one
        return one + law.offset * inside + law.width * base.moment(law.low, law.high, inside)
    pieces = chunks(base.a, base.b, size=CHUNK // 8)  # Each element has many nodes.
    return torch.cat([_integral(law, law.at(a, b)) for a, b in pieces])


def _integral(law: Law, base: Base) -> Tensor:
    """∫ P(Z > z) dz over (0, 1), on two panels placed where the integrand falls from 1 to 0."""
    levels, nodes, weights = _panels(base.a.dtype, base.a.device)
    # The integral does not depend on where the panels lie, so they carry no gradient.
    with torch.no_grad():
        ends = base.quantile(levels, law.low, law.high)[0].clamp(law.low, law.high)
        if isinstance(base, LocationScale):
            ends = ends.double()  # At a scale of 1e-6, float32 cannot tell the nodes apart.
        start, length = ends[:2, None], ends.diff(dim=0)
        x = torch.addcmul(start, nodes, length[:, None])
    areas = (tail(base, x, upper=True) * weights).sum(1) * length
    return law.offset + law.width * (ends[0] + areas.sum(0))


@cache
def _panels(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """The quantiles that bound the panels, and Golub and Welsch's rule on (0, 1), as columns."""
    count, rest = _QUADRATURE[dtype]
    # Autograd refuses to save a tensor that was first made in inference mode.
    with torch.inference_mode(False):
        k = torch.arange(1, count, dtype=torch.float64, device="cpu")
        roots, vectors = torch.linalg.eigh(torch.diag(k / (4 * k * k - 1).sqrt(), -1))
        columns = (k.new_tensor([rest, 0.5, 1 - rest]), (roots + 1) / 2, vectors[0] ** 2)
        return tuple(column[:, None].to(device, dtype) for column in columns)
