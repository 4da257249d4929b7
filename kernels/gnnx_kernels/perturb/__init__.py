"""Batched fidelity perturbation: every node of every variant picks a row of one table."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding

from gnnx_kernels import backend
from gnnx_kernels.perturb import reference
from gnnx_kernels.propagate import Adjacency, check

__all__ = ["perturb"]


class _Perturb(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        weight: Tensor | None,
        choice: Tensor,
        adjacency: Adjacency,
        name: str,
    ) -> Tensor:
        ctx.adjacency, ctx.path = adjacency, backend.load("propagate", name)
        ctx.save_for_backward(table, weight, choice)
        return backend.load("perturb", name).aggregate(table, choice, adjacency, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, weight, choice = ctx.saved_tensors
        grad = grad.contiguous()
        grad_table = grad_weight = None
        if ctx.needs_input_grad[0]:
            chosen = ctx.path.aggregate(ctx.adjacency.transposed, grad, weight, choice.shape[1])
            grad_table = table.new_zeros(table.shape)
            grad_table.index_add_(0, choice.flatten(), chosen.flatten(0, 1))
        if ctx.needs_input_grad[1]:
            grad_weight = ctx.path.dot(ctx.adjacency, grad, embedding(choice, table), 1)
        return grad_table, grad_weight, None, None, None


def perturb(
    table: Tensor,
    choice: Tensor,
    adjacency: Adjacency | None = None,
    weight: Tensor | None = None,
) -> Tensor:
    """table[choice], or `propagate(adjacency, table[choice], weight)` without forming it.

    table is [R, C], choice is int64 [n, V] and weight is [e, 1]. The result is [n, V, C] without
    an adjacency, and [receivers, V, C] with one.
    """
    name = backend.choose(table)
    if adjacency is None:
        if weight is not None:
            raise ValueError("edge weights need an adjacency")
        return embedding(choice, table)
    check("choice", choice, 2, adjacency.senders)
    if weight is not None and weight.shape != (adjacency.edges, 1):
        raise ValueError(f"weight needs shape ({adjacency.edges}, 1), not {tuple(weight.shape)}")
    if name == "reference":
        return reference.perturb(table, choice, adjacency, weight)
    if backend.needs_grad(table, weight):
        return _Perturb.apply(table, weight, choice, adjacency, name)
    return backend.load("perturb", name).aggregate(table, choice, adjacency, weight)
