"""The non-zero entries of a sparse feature matrix. A row is scanned when it is first read."""

import numpy as np
import torch
from torch import Tensor

from gnnx_kernels.propagate import Adjacency
from gnnxbench.engine.graph import distinct, ranges

_BLOCK = 2**18  # entries that are scanned at a time, within the cache
# Each scan copies what is known, so after so many it takes all that is left.
_SCANS = 32


class Compressed:
    def __init__(self, x: Tensor) -> None:
        self.x = x
        self._first = torch.full((len(x),), -1, device=x.device)
        self._counts = torch.zeros_like(self._first)
        self._columns, self._values = self._first[:0], x.new_empty(0)
        self._scans, self._left = 0, len(x)

    def entries(self, nodes: Tensor) -> tuple[Adjacency, Tensor]:
        """Where `x[nodes]` is not zero, as edges from columns to rows, and its values there."""
        if self._left and len(new := nodes[self._first.index_select(0, nodes) < 0]):
            self._scans += 1
            rest = self._scans > _SCANS
            self._scan((self._first < 0).nonzero()[:, 0] if rest else distinct(new, len(self.x))[0])
        position, row = ranges(*(of.index_select(0, nodes) for of in (self._first, self._counts)))
        columns, values = (of.index_select(0, position) for of in (self._columns, self._values))
        return Adjacency(columns, row, self.x.size(1), len(nodes)), values

    def _scan(self, nodes: Tensor) -> None:
        width = self.x.size(1)
        step = max(1, _BLOCK // width if self.x.is_cpu else _BLOCK * 256 // width)
        places, values = [], [self._values]
        for start in range(0, len(nodes), step):
            block = self.x.index_select(0, nodes[start : start + step]).flatten()
            found = _non_zero(block)
            values.append(block.index_select(0, found))
            places.append(found + start * width)
        flat, starts = torch.cat(places), torch.arange(len(nodes) + 1, device=nodes.device) * width
        ptr = torch.searchsorted(flat, starts)
        counts = ptr.diff()
        self._first[nodes], self._counts[nodes] = ptr[:-1] + len(self._columns), counts
        columns = flat - starts.index_select(0, torch.repeat_interleave(counts))
        self._columns, self._values = torch.cat([self._columns, columns]), torch.cat(values)
        self._left -= len(nodes)


def _non_zero(values: Tensor) -> Tensor:
    if values.is_cpu:  # NumPy is four times as fast
        return torch.from_numpy(np.flatnonzero(values.numpy() != 0))
    return values.nonzero().flatten()
