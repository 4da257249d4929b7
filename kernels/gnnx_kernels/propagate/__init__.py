"""Masked sparse message passing, and masked edge softmax.

A backend supplies four primitives without gradients: `aggregate`, `dot`, `shares` and `centre`.
The derivatives below are written once, in terms of those.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnx_kernels import backend, groups
from gnnx_kernels.propagate import reference
from gnnx_kernels.propagate.adjacency import Adjacency

__all__ = ["Adjacency", "edge_softmax", "propagate", "sampled_dot"]


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor | None, adjacency: Adjacency, path: ModuleType
    ) -> Tensor:
        ctx.adjacency, ctx.path, ctx.x_groups = adjacency, path, x.shape[1]
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        return path.aggregate(adjacency, x, weight, groups.count(x, weight))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        grad_x = grad_weight = None
        if ctx.needs_input_grad[0]:
            grad_x = ctx.path.aggregate(ctx.adjacency.transposed, grad, weight, ctx.x_groups)
        if ctx.needs_input_grad[1]:
            grad_weight = ctx.path.dot(ctx.adjacency, grad, x, weight.shape[1])
        return grad_x, grad_weight, None, None


def propagate(adjacency: Adjacency, x: Tensor, weight: Tensor | None = None) -> Tensor:
    """out[i, g] = sum over the edges k into i of weight[k, g % Gw] * x[source[k], g % Gx].

    x is [senders, Gx, C] and weight is [e, Gw]. The result is [receivers, max(Gx, Gw), C].
    """
    check("x", x, 3, adjacency.senders)
    check("weight", weight, 2, adjacency.edges)
    name = backend.choose(x)
    if name == "reference":
        return reference.propagate(adjacency, x, weight)
    path = backend.load("propagate", name)
    if backend.needs_grad(x, weight):
        return _Propagate.apply(x, weight, adjacency, path)
    return path.aggregate(adjacency, x, weight, groups.count(x, weight))


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, adjacency: Adjacency, path: ModuleType) -> Tensor:
        ctx.adjacency, ctx.path = adjacency, path
        ctx.save_for_backward(a, b)
        # The result may be a view, which the caller of a Function could not modify.
        return path.dot(adjacency, a.detach(), b.detach(), a.shape[1]).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        grad, grad_a, grad_b = grad.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            grad_a = ctx.path.aggregate(ctx.adjacency, b, grad, a.shape[1])
        if ctx.needs_input_grad[1]:
            grad_b = ctx.path.aggregate(ctx.adjacency.transposed, a, grad, b.shape[1])
        return grad_a, grad_b, None, None


def sampled_dot(adjacency: Adjacency, a: Tensor, b: Tensor) -> Tensor:
    """out[k, g] = a[receiver[k], g] · b[source[k], g % Gb].

    a is [receivers, G, C] and b is [senders, Gb, C]. The result is [e, G].
    """
    check("a", a, 3, adjacency.receivers)
    check("b", b, 3, adjacency.senders)
    if groups.count(a, b) != a.shape[1] or a.shape[2] != b.shape[2]:
        raise ValueError(f"b of shape {tuple(b.shape)} does not fit a of shape {tuple(a.shape)}")
    name = backend.choose(a)
    if name == "reference":
        return reference.sampled_dot(adjacency, a, b)
    path = backend.load("propagate", name)
    if backend.needs_grad(a, b):
        return _Dot.apply(a, b, adjacency, path)
    return path.dot(adjacency, a.detach(), b.detach(), a.shape[1])


def _shares(path: ModuleType, adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    share = path.shares(adjacency, logits, keep)
    # A deleted edge's share can overflow, and infinity times its keep of zero would be NaN.
    return share if keep is None else share.clamp_(max=torch.finfo(share.dtype).max)


class _EdgeSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, keep: Tensor | None, adjacency: Adjacency, path: ModuleType
    ) -> Tensor:
        ctx.adjacency, ctx.path, ctx.logit_groups = adjacency, path, logits.shape[1]
        share = _shares(path, adjacency, logits, keep)
        ctx.save_for_backward(share, keep)
        return share.clone() if keep is None else groups.multiply(share, keep)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        share, keep = ctx.saved_tensors
        alpha = share if keep is None else groups.multiply(share, keep)
        centred = ctx.path.centre(ctx.adjacency, alpha, grad)
        grad_logits = grad_keep = None
        if ctx.needs_input_grad[0]:
            grad_logits = groups.fold(alpha * centred, ctx.logit_groups)
        if ctx.needs_input_grad[1]:
            grad_keep = groups.fold(share * centred, keep.shape[1])
        return grad_logits, grad_keep, None, None


def edge_softmax(adjacency: Adjacency, logits: Tensor, keep: Tensor | None = None) -> Tensor:
    """keep * exp(logits), divided by its sum over the edges into the same receiver.

    logits is [e, Gl] and keep is [e, Gk], in [0, 1]. The result is [e, max(Gl, Gk)]. A keep of 0
    deletes the edge, and a receiver with nothing kept gets zeros.
    """
    check("logits", logits, 2, adjacency.edges)
    check("keep", keep, 2, adjacency.edges)
    name = backend.choose(logits)
    if name == "reference":
        return reference.edge_softmax(adjacency, logits, keep)
    path = backend.load("propagate", name)
    if backend.needs_grad(logits, keep):
        return _EdgeSoftmax.apply(logits, keep, adjacency, path)
    share = _shares(path, adjacency, logits, keep)
    return share if keep is None else groups.multiply(share, keep)


def check(name: str, tensor: Tensor | None, dims: int, rows: int) -> None:
    """Refuse a shape that would send a kernel out of bounds."""
    if tensor is not None and (tensor.dim() != dims or tensor.shape[0] != rows):
        raise ValueError(f"{name} needs {dims} axes and {rows} rows, not {tuple(tensor.shape)}")
