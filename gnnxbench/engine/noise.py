"""Pools of noise rows. A pool is projected once, so that perturbing a node is choosing a row."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from gnnx_kernels.linear import linear
from gnnxbench.engine.draws import stream_key

POOL_BITS = 11
POOL_ROWS = 2**POOL_BITS


@dataclass(frozen=True, eq=False)
class Pool:
    rows: Tensor  # [K, F]
    _projections: dict[Tensor, Tensor] = field(default_factory=dict, init=False, repr=False)

    def projected(self, weight: Tensor | None) -> Tensor:
        if weight is None:
            return self.rows
        if weight not in self._projections:
            self._projections[weight] = linear(self.rows, weight, None)
        return self._projections[weight]


def column_pool(x: Tensor, seed: int) -> Pool:
    """Rows whose entries each come from their own column of `x`, and from different nodes."""
    generator = torch.Generator().manual_seed(stream_key(seed, "columns"))
    count, width = x.shape
    # An even sample along a random direction holds rare rows in their true proportion.
    direction = torch.rand(width, generator=generator).to(x)
    start = int(torch.randint(count, (), generator=generator))
    even = (torch.arange(POOL_ROWS) * count + start) // POOL_ROWS
    sample = (x @ direction).argsort(stable=True)[even.to(x.device)]
    rows = x.new_empty(POOL_ROWS, width)
    for block, out in zip(x.split(POOL_ROWS, 1), rows.split(POOL_ROWS, 1), strict=True):
        # Row k takes column f from node k + f of the shuffled sample, cyclically.
        columns = block.size(1)
        shuffled = sample[torch.randperm(POOL_ROWS, generator=generator).to(x.device)]
        wrapped = block.index_select(0, torch.cat([shuffled, shuffled[:columns]]))
        out.copy_(wrapped.as_strided(out.shape, (columns, columns + 1)))
    return Pool(rows)


def normal_pool(x: Tensor, seed: int, deviation: float) -> Pool:
    """Gaussian rows as wide as `x`. They come in opposite pairs, so the pool has no bias."""
    generator = torch.Generator().manual_seed(stream_key(seed, "normal"))
    half = torch.randn(POOL_ROWS // 2, x.size(1), generator=generator).to(x).mul_(deviation)
    return Pool(torch.cat([half, -half]))
