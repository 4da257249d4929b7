"""The structure that messages travel on, and the index arrays derived from it."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from gnnx_kernels.ordering import sort

# An expansion takes twelve bytes per edge and group. A job needs a few: those of a full chunk
# and of the last one, for each layer width.
_EXPANSIONS_KEPT = 6

# The most edges that one GPU program sums in sequence.
PIECE = 64


class Expansion(NamedTuple):
    """A grouped product as a plain one, with an entry per edge and group, sorted by output row."""

    rows: Tensor  # of x, seen as [senders * Gx, C]
    weights: Tensor  # positions in the flat weight
    ptr: Tensor
    place: Tensor  # where the entry of edge k and group g is, at k * G + g


class Adjacency:
    """Edges `source[k] -> receiver[k]`, both int64 [e], with `receiver` in ascending order.

    Whatever is derived from them is built on first use and kept, so reuse the object.
    """

    def __init__(self, source: Tensor, receiver: Tensor, senders: int, receivers: int) -> None:
        if source.dim() != 1 or source.shape != receiver.shape:
            raise ValueError("source and receiver must be vectors of one length")
        self.source = source.contiguous()
        self.receiver = receiver.contiguous()
        self.senders = senders
        self.receivers = receivers
        self.edges = source.shape[0]
        # For a transposed structure, each edge's position in the original, and so in the weights.
        self.order: Tensor | None = None
        self._expansions: dict[tuple[int, int, int], Expansion] = {}

    @cached_property
    def ptr(self) -> Tensor:
        """[receivers + 1]: the edges into i are ptr[i] to ptr[i + 1]."""
        return torch._convert_indices_from_coo_to_csr(self.receiver, self.receivers)

    @cached_property
    def positions(self) -> Tensor:
        """0 to e inclusive."""
        return torch.arange(self.edges + 1, device=self.source.device)

    @cached_property
    def transposed(self) -> "Adjacency":
        """The reversed edges. It reads weights in this structure's order."""
        source, order = sort(self.source, self.senders)
        reverse = Adjacency(self.receiver.gather(0, order), source, self.receivers, self.senders)
        reverse.order = order
        return reverse

    @cached_property
    def collector(self) -> "Adjacency":
        """From each edge to its receiver: propagating along it sums values held by edges."""
        collector = Adjacency(self.positions[:-1], self.receiver, self.edges, self.receivers)
        collector.ptr = self.ptr
        return collector

    @cached_property
    def ends(self) -> "Adjacency":
        """To each edge from both its ends, where the receivers' rows follow the senders'."""
        rows = torch.stack([self.source, self.receiver + self.senders], 1).flatten()
        edge = self.positions[:-1, None].expand(-1, 2).flatten()
        return Adjacency(rows, edge, self.senders + self.receivers, self.edges)

    @cached_property
    def pieces(self) -> "tuple[Tensor, Adjacency] | None":
        """If there are hubs, a `ptr` over runs of at most PIECE edges, and each run's receiver."""
        counts = (self.ptr.diff() + PIECE - 1) // PIECE
        if not (counts > 1).any():
            return None
        owner = torch.repeat_interleave(counts)
        run = torch.arange(owner.shape[0], device=owner.device)
        merge = Adjacency(run, owner, run.shape[0], self.receivers)
        starts = self.ptr[owner] + (run - merge.ptr[owner]) * PIECE
        return torch.cat([starts, self.ptr[-1:]]), merge

    def expansion(self, x_groups: int, weight_groups: int, out_groups: int) -> Expansion:
        """Indices for the product whose group g is added into group g % `out_groups`."""
        key = (x_groups, weight_groups, out_groups)
        if key not in self._expansions:
            if len(self._expansions) == _EXPANSIONS_KEPT:
                del self._expansions[next(iter(self._expansions))]
            self._expansions[key] = self._expand(*key)
        return self._expansions[key]

    def _expand(self, x_groups: int, weight_groups: int, out_groups: int) -> Expansion:
        groups = max(x_groups, weight_groups)
        folded = groups // out_groups
        size = self.edges * groups
        largest = max(size, self.senders * x_groups)
        dtype = torch.int32 if largest < 2**31 else torch.int64
        group = torch.arange(groups, device=self.source.device)
        edge = self.positions[:-1]
        start, degree = self.ptr[:-1], self.ptr.diff()

        ptr = torch.full((self.receivers * out_groups + 1,), size, dtype=dtype, device=edge.device)
        ptr[:-1] = (start[:, None] * groups + degree[:, None] * folded * group[:out_groups]).view(
            -1
        )
        first = start[self.receiver] * (groups - folded) + edge * folded
        stride = degree[self.receiver] * folded
        place = torch.addcmul(first[:, None], stride[:, None], group % out_groups)
        place = place.add_(group // out_groups).view(-1)

        def arrange(row: Tensor, width: int) -> Tensor:
            flat = ((row * width).to(dtype)[:, None] + (group % width).to(dtype)).view(-1)
            return torch.empty_like(flat).scatter_(0, place, flat)

        weight_row = edge if self.order is None else self.order
        rows, weights = arrange(self.source, x_groups), arrange(weight_row, weight_groups)
        return Expansion(rows, weights, ptr, place.to(dtype))
