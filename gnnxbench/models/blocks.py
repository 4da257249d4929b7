"""The part of a graph that each layer needs in order to compute some nodes exactly."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, transpose: Tensor, dense: Tensor) -> Tensor:
        ctx.transpose = transpose
        return matrix @ dense

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transpose @ grad


def compress(matrix: Tensor) -> Tensor:
    """`matrix` in the CSR layout."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return matrix.to_sparse_csr()


@dataclass(frozen=True)
class Block:
    """The edges into one layer's outputs. Its output rows are the first of its input rows."""

    edge_index: Tensor  # [2, e], in input rows
    weight: Tensor  # [e]
    inputs: int
    outputs: int

    @cached_property
    def _matrices(self) -> tuple[Tensor, Tensor]:
        size = self.inputs, self.outputs
        transpose = torch.sparse_coo_tensor(
            self.edge_index, self.weight, size, check_invariants=True
        )
        return compress(transpose.t()), compress(transpose)

    def gather(self, x: Tensor) -> Tensor:
        """Each output's weighted sum of `x` [inputs, F].

        Torch's own backward pass would transpose the matrix anew at every step.
        """
        return _Product.apply(*self._matrices, x)


def trim(
    edge_index: Tensor, weight: Tensor, num_nodes: int, nodes: Tensor, hops: int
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
        blocks.append(Block(row[edge_index[:, needed]], weight[needed], len(nodes), outputs))
    return nodes, blocks[::-1]
