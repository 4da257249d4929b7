"""Features that are mostly zeros, such as bags of words."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnx_kernels.propagate import Adjacency, propagate

# With its entries known, a sparse product costs about six times as much for each as a dense one.
_SPARSE_BELOW = 1 / 8


@dataclass(frozen=True)
class _Entries:
    where: Adjacency  # from columns to rows
    values: Tensor  # [entries, 1]

    @cached_property
    def transposed(self) -> "_Entries":
        # The values never change, so they are put in this order once, not at every step.
        back = self.where.transposed
        where = Adjacency(back.source, back.receiver, back.senders, back.receivers)
        return _Entries(where, self.values[back.order])

    def times(self, dense: Tensor) -> Tensor:
        return propagate(self.where, dense[:, None], self.values)[:, 0]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, entries: _Entries, weight: Tensor) -> Tensor:
        ctx.entries = entries
        return entries.times(weight.t())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.entries.transposed.times(grad).t()


@dataclass(frozen=True)
class Sparse:
    """An [n, F] matrix that `F.linear` takes as its input, and whose rows can be scaled once."""

    entries: _Entries
    scale: Tensor | None = None  # [n, 1]

    def __len__(self) -> int:
        return self.entries.where.receivers

    def __mul__(self, scale: Tensor) -> Self:
        return replace(self, scale=scale)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Tensor], types: Any, args: Any = (), kwargs: Any = None
    ) -> Tensor:
        return cls._linear(*args, **kwargs or {}) if function is F.linear else NotImplemented

    def _linear(self, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        product = _Product.apply(self.entries, weight)
        if self.scale is not None:
            product = product * self.scale
        return product if bias is None else product + bias


def compress(x: Tensor) -> Any:
    """`x` as a `Sparse` if that makes its products faster, or else itself."""
    if x.count_nonzero() >= _SPARSE_BELOW * x.numel():
        return x
    row, column = x.nonzero(as_tuple=True)
    return Sparse(_Entries(Adjacency(column, row, x.size(1), len(x)), x[row, column, None]))


def row_norm(x: Tensor | Sparse) -> float:
    """The mean L1 norm of the rows."""
    values = x.entries.values if isinstance(x, Sparse) else x.detach()
    return float(values.abs().sum()) / len(x)
