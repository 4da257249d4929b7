"""The feature matrix: its products with weights, its noise, and gradients with respect to it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from gnnx_kernels.linear import linear
from gnnx_kernels.propagate import propagate, sampled_dot
from gnnxbench.engine.compressed import Compressed
from gnnxbench.engine.noise import Pool, column_pool, normal_pool
from gnnxbench.engine.rules import Change, same

# Finding an entry and multiplying it cost about thirty times as much as a dense product's does.
_SPARSE_BELOW = 1 / 30
_DENSE_BLOCK = 2**20  # entries of a gradient that are expanded at a time


class Features:
    def __init__(self, x: Tensor) -> None:
        self.x = x  # [N, F]
        self._pools: dict[float | None, tuple[int, Pool]] = {}

    @cached_property
    def sparse(self) -> bool:
        sample = self.x[:: max(1, len(self.x) // 64)]
        return self.x.size(1) >= 128 and bool(
            sample.count_nonzero() < _SPARSE_BELOW * sample.numel()
        )

    @cached_property
    def compressed(self) -> Compressed:
        return Compressed(self.x)

    def project(self, nodes: Tensor, weight: Tensor | None, change: Change = same) -> Tensor:
        """`change(x[nodes]) @ weight.T`, or the changed rows themselves."""
        if weight is not None and self.sparse and not change(self.x.new_zeros(())):
            where, values = self.compressed.entries(nodes)
            return propagate(where, weight.T.contiguous()[:, None], change(values)[:, None])[:, 0]
        rows = change(self.x.index_select(0, nodes))
        return rows if weight is None else linear(rows, weight, None)

    @cached_property
    def signed(self) -> bool:
        return bool(self.x.min() < 0)

    @cached_property
    def all_equal(self) -> bool:
        return torch.equal(self.x, self.x[:1].expand_as(self.x))

    @cached_property
    def largest(self) -> float:
        return max(abs(float(extreme)) for extreme in self.x.aminmax())

    def pool(self, seed: int, deviation: float | None = None) -> Pool:
        """Noise from the columns of `x`, or Gaussian noise of this standard deviation."""
        if deviation not in self._pools or self._pools[deviation][0] != seed:
            x = self.x
            pool = column_pool(x, seed) if deviation is None else normal_pool(x, seed, deviation)
            self._pools[deviation] = seed, pool
        return self._pools[deviation][1]


@dataclass(frozen=True)
class FeatureGradient:
    """The [n, F] gradient of a field's features, kept as `projected @ weight`."""

    features: Features
    nodes: Tensor  # [n]
    projected: Tensor  # [n, D]
    weight: Tensor | None  # [D, F]; None for the identity

    def __add__(self, other: "FeatureGradient") -> "FeatureGradient":
        if self.weight is None or other.weight is None:
            return replace(self, projected=self.dense() + other.dense(), weight=None)
        projected = torch.cat([self.projected, other.projected], 1)
        return replace(self, projected=projected, weight=torch.cat([self.weight, other.weight]))

    def dense(self, rows: slice = slice(None)) -> Tensor:
        projected = self.projected[rows]
        return projected if self.weight is None else linear(projected, self._transposed, None)

    @cached_property
    def _transposed(self) -> Tensor:
        assert self.weight is not None
        return self.weight.T.contiguous()

    def blocks(self) -> list[slice]:
        """Runs of rows that are small enough to expand."""
        step = max(1, _DENSE_BLOCK // self.features.x.size(1))
        return [slice(start, start + step) for start in range(0, len(self.nodes), step)]

    def per_node(self, reduce: Literal["l2", "sum"], times_input: bool) -> Tensor:
        """[n]: the gradient, or its product with the features, reduced over the features."""
        if times_input and self.weight is not None and self.features.sparse:
            where, values = self.features.compressed.entries(self.nodes)
            terms = sampled_dot(where, self.projected[:, None], self._transposed[:, None])[:, 0]
            terms = terms * values
            total = terms.new_zeros(len(self.nodes))
            if reduce == "sum":
                return total.scatter_add_(0, where.receiver, terms)
            squares = total.double().scatter_add_(0, where.receiver, terms.double().square())
            return squares.sqrt().to(terms.dtype)
        if (
            not times_input
            and self.weight is not None
            and 2 * len(self.weight) < self.weight.size(1)
        ):
            if reduce == "sum":
                return self.projected @ self.weight.sum(1)
            gram = linear(self.weight, self.weight)  # ‖gW‖² = g(WWᵀ)gᵀ
            blocks = self.projected.split(_DENSE_BLOCK // len(gram))
            return torch.cat([linear(g, gram).mul_(g).sum(1) for g in blocks]).clamp_min(0).sqrt()
        scores = []
        for rows in self.blocks():
            block = self.dense(rows)
            if times_input:
                block = block * self.features.x.index_select(0, self.nodes[rows])
            scores.append(block.sum(1) if reduce == "sum" else block.norm(dim=1))
        return torch.cat(scores)
