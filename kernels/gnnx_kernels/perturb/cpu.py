"""The CPU path: gather each message's row number, then sum straight from the table."""

from torch import Tensor

from gnnx_kernels.propagate import Adjacency
from gnnx_kernels.propagate.cpu import bag, take


def aggregate(table: Tensor, choice: Tensor, adjacency: Adjacency, weight: Tensor | None) -> Tensor:
    variants = choice.shape[1]
    if variants == 1:
        rows, ptr = take(choice, adjacency.source), adjacency.ptr
        weight = None if weight is None else weight.reshape(-1)
    else:
        cells, weights, ptr, _ = adjacency.expansion(variants, 1, variants)
        rows = take(choice.to(ptr.dtype).contiguous(), cells)
        weight = None if weight is None else take(weight, weights)
    return bag(table, rows, ptr, weight).resize_(adjacency.receivers, variants, table.shape[1])
