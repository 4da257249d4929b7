"""Perturbation in plain torch: the definition that the other paths match."""

from torch import Tensor

from gnnx_kernels.propagate import Adjacency
from gnnx_kernels.propagate.reference import propagate


def perturb(table: Tensor, choice: Tensor, adjacency: Adjacency, weight: Tensor | None) -> Tensor:
    return propagate(adjacency, table[choice], weight)
