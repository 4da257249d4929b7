"""Dense layers with frozen weights, on oneDNN where that is faster than torch's default."""

from typing import Any

import torch
from torch import Tensor

from gnnx_kernels import backend

# Multiply-adds from which oneDNN's faster product repays its slower call. They break even near
# one million; the margin is for the set-up that each new shape costs.
_ONEDNN_FROM = 4_000_000


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")
    # For more than two axes the result is a view, which a Function's caller could not modify.
    return out.detach()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (weight,) = ctx.saved_tensors
        return _product(grad, weight.t(), None), None, None


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _Linear.apply(x, weight, bias) if backend.needs_grad(x) else _onednn(x, weight, bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, for x [..., in], weight [out, in] and bias [out]."""
    if (
        x.numel() * weight.shape[0] < _ONEDNN_FROM
        or x.dtype != torch.float32
        or backend.choose(x) != "cpu"
        or not torch.backends.mkldnn.is_available()
        or backend.needs_grad(weight, bias)
        or torch.is_autocast_enabled("cpu")
        or torch.func.debug_unwrap(x) is not x  # inside `vmap` or `jvp`
    ):
        return torch.nn.functional.linear(x, weight, bias)
    weight, bias = weight.contiguous(), None if bias is None else bias.contiguous()
    return _product(x, weight, bias)
