"""The fused pass under autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnx_kernels import backend
from gnnx_kernels.hard import reference
from gnnx_kernels.hard.base import Law


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, u: Tensor, law: Law) -> tuple[Tensor, ...]:
        found = reference.run(law, True, a, b, u)
        count = len(found) // 3
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*found[count:])
        return tuple(found[:count])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        totals: list[Tensor | None] = [None] * 4
        for k, slope in enumerate(ctx.saved_tensors):
            grad, total = grads[k // 2], totals[k % 2]
            if grad is not None and ctx.needs_input_grad[k % 2]:
                totals[k % 2] = grad * slope if total is None else total.addcmul_(grad, slope)
        return tuple(totals)


def sample(law: Law, a: Tensor, b: Tensor, u: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    u = torch.rand_like(a) if u is None else u.to(a.dtype)
    if backend.needs_grad(a, b):
        z, *masses = _Sample.apply(a, b, u, law)
    else:
        z, *masses = reference.run(law, False, a, b, u)
    zero, one = masses or (torch.zeros_like(z), torch.zeros_like(z))
    return z, zero, one
