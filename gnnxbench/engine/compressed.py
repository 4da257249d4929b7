"""The non-zero entries of a sparse feature matrix. A row is scanned when it is first read."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnx_kernels.propagate import Adjacency
from gnnxbench.engine.graph import distinct, ranges

_BLOCK = 2**18  # entries that are scanned at a time, within the cache
# Each scan copies what is known, so after so many it takes all that is left.
_SCANS = 32


class _Known(NamedTuple):
    """It is replaced whole, so that neither an interrupt nor another thread sees half a scan."""

    first: Tensor  # [N] where each row's entries start; -1 if it is not scanned
    counts: Tensor  # [N]
    columns: Tensor
    values: Tensor
    scans: int


class Compressed:
    def __init__(self, x: Tensor) -> None:
        self.x = x
        first = torch.full((len(x),), -1, device=x.device)
        self._known = _Known(first, torch.zeros_like(first), first[:0], x.new_empty(0), 0)

    def entries(self, nodes: Tensor) -> tuple[Adjacency, Tensor]:
        """Where `x[nodes]` is not zero, as edges from columns to rows, and its values there."""
        known = self._known
        if known.scans <= _SCANS and len(new := nodes[known.first.index_select(0, nodes) < 0]):
            last = known.scans == _SCANS
            new = (known.first < 0).nonzero()[:, 0] if last else distinct(new, len(self.x))[0]
            self._known = known = self._with(known, new)
        position, row = ranges(*(of.index_select(0, nodes) for of in (known.first, known.counts)))
        columns, values = (of.index_select(0, position) for of in (known.columns, known.values))
        return Adjacency(columns, row, self.x.size(1), len(nodes)), values

    def _with(self, known: _Known, nodes: Tensor) -> _Known:
        width = self.x.size(1)
        step = max(1, _BLOCK // width if self.x.is_cpu else _BLOCK * 256 // width)
        places, values = [], []
        for start in range(0, len(nodes), step):
            block = self.x.index_select(0, nodes[start : start + step]).flatten()
            found = _non_zero(block)
            values.append(block.index_select(0, found))
            places.append(found + start * width)
        flat, starts = torch.cat(places), torch.arange(len(nodes) + 1, device=nodes.device) * width
        ptr = torch.searchsorted(flat, starts)
        counts = ptr.diff()
        columns = flat - starts.index_select(0, torch.repeat_interleave(counts))
        return _Known(
            known.first.index_copy(0, nodes, ptr[:-1] + len(known.columns)),
            known.counts.index_copy(0, nodes, counts),
            torch.cat([known.columns, columns]),
            torch.cat([known.values, *values]),
            known.scans + 1,
        )


def _non_zero(values: Tensor) -> Tensor:
    if values.is_cpu:  # NumPy is four times as fast
        return torch.from_numpy(np.flatnonzero(values.numpy() != 0))
    return values.nonzero().flatten()
