"""The CUDA path: the message-passing kernel, looking up each sender's row as it goes."""

from torch import Tensor

from gnnx_kernels.propagate import Adjacency
from gnnx_kernels.propagate.triton import sum_messages


def aggregate(table: Tensor, choice: Tensor, adjacency: Adjacency, weight: Tensor | None) -> Tensor:
    return sum_messages(adjacency, table, weight, choice)
