"""The fused pass under autograd."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnx_kernels import backend
from gnnx_kernels.hard.base import Law


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, a: Tensor, b: Tensor, u: Tensor | None, law: Law, path: ModuleType
    ) -> tuple[Tensor, ...]:
        found = path.run(law, True, a, b, u)
        count = len(found) // 3
        ctx.set_materialize_grads(False)
        # Not `save_for_backward`, so that each result can have a backward pass of its own.
        ctx.slopes = found[count:]
        return tuple(found[:count])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        totals: list[Tensor | None] = [None] * 5
        for k, slope in enumerate(ctx.slopes):
            grad, total = grads[k // 2], totals[k % 2]
            if grad is not None and ctx.needs_input_grad[k % 2]:
                totals[k % 2] = grad * slope if total is None else total.addcmul_(grad, slope)
        return tuple(totals)


def sample(law: Law, a: Tensor, b: Tensor, u: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    for name, other in (("b", b), ("u", u)):
        if other is not None and other.shape != a.shape:
            raise ValueError(f"{name} needs a's shape {tuple(a.shape)}, not {tuple(other.shape)}")
    b, u = b.to(a.dtype), None if u is None else u.detach().to(a.dtype)
    path = backend.load("hard", backend.choose(a))
    if backend.needs_grad(a, b):
        z, *masses = _Sample.apply(a, b, u, law, path)
    else:
        z, *masses = path.run(law, False, a, b, u)
    zero, one = masses or [z.new_zeros(()).expand_as(z)] * 2
    return z, zero, one
