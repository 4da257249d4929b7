"""The fused pass in plain torch. The other backends compile these same lines."""

import torch
from torch import Tensor

from gnnx_kernels.hard.base import Law
from gnnx_kernels.hard.special import indicator


def fused(
    law: Law, terms: int, sloped: bool, eps: float, a: Tensor, b: Tensor, u: Tensor
) -> list[Tensor]:
    """z, P(Z = 0) and P(Z = 1); then, if `sloped`, the derivatives of each in a and in b."""
    base = law.base(a, b, terms)
    x, x_slopes = base.quantile(torch.clamp(u, min=eps / 2, max=1 - eps / 2), law.low, law.high)
    if not law.hard:
        return [x, *x_slopes()] if sloped else [x]
    free = law.offset + law.width * x
    z = torch.clamp(free, min=0.0, max=1.0)
    zero, zero_slopes = base.tail(law.low, upper=False)
    one, one_slopes = base.tail(law.high, upper=True)
    if not sloped:
        return [z, zero, one]
    moves = law.width * indicator(z == free, z)
    z_in = [moves * slope for slope in x_slopes()]
    return [z, zero, one, *z_in, *zero_slopes()[:2], *[-slope for slope in one_slopes()[:2]]]


def run(law: Law, sloped: bool, a: Tensor, b: Tensor, u: Tensor | None) -> list[Tensor]:
    u = torch.rand_like(a) if u is None else u
    found = fused(law, law.base.terms_for(a, b), sloped, torch.finfo(a.dtype).eps, a, b, u)
    return [tensor.to(a.dtype) for tensor in found]
