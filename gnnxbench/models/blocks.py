"""The part of a graph that each layer needs in order to compute some nodes exactly."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnx_kernels.linear import linear
from gnnx_kernels.propagate import Adjacency, propagate
from gnnxbench.engine.weights import leading


@dataclass(frozen=True)
class Block:
    """The edges into one layer's outputs. Its output rows are the first of its input rows."""

    adjacency: Adjacency  # from input rows to output rows
    columns: Tensor  # [e] positions in the edges that it was cut from
    weight: Tensor | None = None  # [e, 1]; None for ones

    @classmethod
    def cut(cls, edge_index: Tensor, columns: Tensor, inputs: int, outputs: int) -> Self:
        """The block of these `columns` of `edge_index`, which names rows."""
        columns = columns[edge_index[1, columns].argsort(stable=True)]
        source, receiver = edge_index[:, columns]
        return cls(Adjacency(source, receiver, inputs, outputs), columns)

    @property
    def outputs(self) -> int:
        return self.adjacency.receivers

    def weighed(self, weight: Tensor | None) -> Self:
        """With its part of the weights of the edges that it was cut from."""
        if weight is None:
            return self
        return replace(self, weight=weight.index_select(0, self.columns)[:, None])

    def gather(self, x: Tensor) -> Tensor:
        """Each output's weighted sum of `x` [inputs, F]."""
        return propagate(self.adjacency, x[:, None], self.weight).squeeze(1)

    def project(self, x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        """`gather(x) @ matrix.T + bias`. Gathering first leaves fewer rows to multiply."""
        if isinstance(x, Tensor):
            return F.linear(self.gather(x), matrix, bias)
        return self.gather(F.linear(x, matrix)) + bias

    def mix(self, x: Tensor, matrix: Tensor, own: Tensor, bias: Tensor) -> Tensor:
        """`project(x, matrix, bias)`, plus each output's own row of `x` times `own.T`."""
        return self.project(x, matrix, bias).addmm_(leading(x, self.outputs), own.t())


class DocumentBlock(Block):
    """Whole documents, whose thousands of rows leave nearly all the time to the dense products."""

    def mix(self, x: Tensor, matrix: Tensor, own: Tensor, bias: Tensor) -> Tensor:
        # One product serves both weights, and the messages travel on its narrower side.
        if x.size(1) <= len(matrix):
            both = torch.cat([self.gather(x), x], 1)
            return _Dense.apply(both, torch.cat([matrix, own], 1), bias)
        both = _Dense.apply(x, torch.cat([matrix, own]), F.pad(bias, (len(bias), 0)))
        sent, kept = both.chunk(2, 1)
        return self.gather(sent).add_(kept)


class _Dense(torch.autograd.Function):
    """The kernel `linear`, with gradients for its weights too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_x = linear(grad, weight.t()) if ctx.needs_input_grad[0] else None
        return grad_x, linear(x.t(), grad.t()).t(), grad.sum(0)


def trim(
    edge_index: Tensor, num_nodes: int, nodes: Tensor, hops: int
) -> tuple[Tensor, list[Block]]:
    """The nodes within `hops` of `nodes`, which come first, and a block for each hop in turn."""
    source, target = edge_index
    row = torch.full((num_nodes,), -1, device=nodes.device)
    row[nodes] = torch.arange(len(nodes), device=nodes.device)
    blocks = []
    for _ in range(hops):
        outputs = len(nodes)
        needed = row[target] >= 0
        new = source[needed & (row[source] < 0)].unique()
        nodes = torch.cat([nodes, new])
        row[new] = torch.arange(outputs, len(nodes), device=nodes.device)
        blocks.append(Block.cut(row[edge_index], needed.nonzero().flatten(), len(nodes), outputs))
    return nodes, blocks[::-1]
