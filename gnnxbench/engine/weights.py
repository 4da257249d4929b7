"""The messages of a field, with or without added self-loops, and their fixed coefficients."""

from functools import cached_property

import torch
from torch import Tensor

from gnnx_kernels.propagate import Adjacency, propagate
from gnnxbench.engine.field import Field
from gnnxbench.engine.graph import Graph
from gnnxbench.engine.ops import Fixed


def collect(adjacency: Adjacency, values: Tensor) -> Tensor:
    """[e, V] values of edges to [receivers, V] sums."""
    return propagate(adjacency.collector, values[:, None])[:, 0]


def leading(values: Tensor, rows: int) -> Tensor:
    """`values[:rows]`. The gradient of a slice is copied into zeros, even if it takes every row."""
    return values if values.shape[0] <= rows else values[:rows]


class Messages:
    """With `loops`, each receiver has one self-loop, which stands for any that the user gave."""

    def __init__(self, field: Field, loops: bool) -> None:
        self.field, self.loops = field, loops
        self.source, self.receiver = field.source, field.receiver
        self.ends = field.edge_ends
        self._adjacencies: dict[tuple[int, bool], Adjacency] = {}
        if not loops:
            return
        rows = field.rows(len(field.edge_ends) - 1)
        row = torch.arange(rows, device=self.source.device)
        self._proper = field.source != field.receiver
        before = torch.nn.functional.pad(self._proper.cumsum(0), (1, 0))
        self._loop_slot = row + before[torch.searchsorted(field.receiver, row)]
        self._slot = torch.where(
            self._proper, before[1:] + field.receiver, self._loop_slot[field.receiver]
        )
        counts = before[list(field.edge_ends)].tolist()
        self.ends = tuple(count + field.rows(reach) for reach, count in enumerate(counts))
        self.source, self.receiver = row.new_empty(2, self.ends[-1])
        for ends, of_edges in ((self.source, field.source), (self.receiver, field.receiver)):
            ends.scatter_(0, self._loop_slot, row).scatter_(0, self._slot, of_edges)

    def count(self, reach: int) -> int:
        return self.ends[min(reach, len(self.ends) - 1)]

    def adjacency(self, reach: int, table: tuple[Tensor, int] | None = None) -> Adjacency:
        """Messages into the rows within `reach`. `table` sends them from its rows instead."""
        field = self.field
        key = min(reach, len(self.ends) - 1), table is None
        if key not in self._adjacencies:
            count = self.count(reach)
            source, senders = self.source[:count], field.rows(reach + 1)
            if table is not None:
                source, senders = table[0].index_select(0, source), table[1]
            self._adjacencies[key] = Adjacency(
                source, self.receiver[:count], senders, field.rows(reach)
            )
        return self._adjacencies[key]

    @cached_property
    def _routes(self) -> tuple[Adjacency, Tensor | None, Tensor]:
        """From edges to messages, each edge's share of its message, and the messages with none."""
        slot, dtype = self._slot, self.field.graph.x.dtype
        members = torch.bincount(slot, minlength=self.ends[-1])
        edge, share = torch.arange(len(slot), device=slot.device), None
        if len(self.field.graph.loops):
            slot, edge = slot.sort(stable=True)
            share = members[slot].to(dtype).reciprocal()[:, None]
        return Adjacency(edge, slot, len(slot), len(members)), share, (members == 0).to(dtype)

    def _route(self, values: Tensor) -> Tensor:
        adjacency, share, _ = self._routes
        return propagate(adjacency, values[:, None], share)[:, 0]

    def scales(self, scale: Tensor, keep: Tensor | None) -> Tensor:
        """[e, V] or [e + n, V] to [messages, V].

        A loop takes the scale of the user's own, unless those are absent or deleted.
        """
        edges = len(self.field.edges)
        if not self.loops:
            return leading(scale, edges)
        if scale.size(1) == 1 and not len(self.field.graph.loops):  # each has a slot of its own
            slots = self._slot if len(scale) == edges else torch.cat([self._slot, self._loop_slot])
            ones = scale.new_ones(self.ends[-1], 1)
            return ones.scatter(0, slots[:, None], leading(scale, len(slots)))
        added: Tensor | float = 1.0
        if len(scale) > edges:
            loops, scale = scale[edges:][: len(self._loop_slot)], scale[:edges]
            added = loops.new_zeros(self.ends[-1], loops.size(1))
            added = added.index_copy(0, self._loop_slot, loops)
        if keep is None or not len(self.field.graph.loops):
            return self._route(scale) + self._routes[2][:, None] * added
        keep = keep[:edges].maximum(self._proper[:, None])
        total = self._route(keep)
        return (self._route(scale * keep) + (total == 0) * added) / total.where(total > 0, 1)

    def spread(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """[messages, H] values, or those of a prefix, shared out to the edges and added loops."""
        field = self.field
        values = torch.nn.functional.pad(values, (0, 0, 0, self.ends[-1] - len(values)))
        loops = values.new_zeros(len(field.nodes), values.size(1))
        if not self.loops:
            return values, loops
        loops[: len(self._loop_slot)] = values.index_select(0, self._loop_slot)
        edges = values.index_select(0, self._slot)
        if not len(field.graph.loops):
            return edges, loops
        return edges / torch.bincount(self._slot)[self._slot, None], loops * field.bare[:, None]

    def kept(self, keep: Tensor | None, reach: int) -> Tensor | None:
        """[e, V] or [e + r, V] to [messages, V]. The layer adds a deleted loop again."""
        if keep is None:
            return None
        if self.loops:
            keep = self.weighted(keep[: len(self._proper)] * self._proper[:, None], 1.0)
        return keep[: self.count(reach)]

    def weighted(self, excess: Tensor, fill: float) -> Tensor:
        """[e, V] weights of edges, less `fill` for the user's loops, to those of messages."""
        weights = self._route(excess)
        return weights.index_add_(
            0, self._loop_slot, weights.new_full((len(self._loop_slot), weights.size(1)), fill)
        )


def _excess(graph: Graph, op: Fixed, columns: Tensor | slice) -> Tensor:
    """What each edge adds to its receiver's degree, beyond the loop that every node has."""
    source, receiver = graph.source[columns], graph.receiver[columns]
    if op.values is None:
        weights = graph.x.new_ones(len(source))
    else:
        weights = graph.edge_attrs[op.values][columns].flatten().to(graph.x.dtype)
    return (
        weights
        if op.loops is None
        else weights.sub(source.eq(receiver).to(weights), alpha=op.loops)
    )


class Coefficients:
    """Those of one `Fixed` op on one field, under any deletions."""

    def __init__(self, op: Fixed, messages: Messages, reach: int) -> None:
        self.op, self.messages, self.field = op, messages, messages.field
        self.adjacency = messages.adjacency(reach)
        self.excess = _excess(self.field.graph, op, self.field.edges)[:, None]
        self._all_one = op.values is None and not len(self.field.graph.loops)

    def __call__(self, keep: Tensor | None) -> Tensor | None:
        """[messages, V] from `keep`, [e, V] or [e + r, V]. None where all are 1."""
        op, adjacency = self.op, self.adjacency
        count, edges = adjacency.edges, len(self.excess)
        if keep is None and op.values is None and op.norm == "none":
            return None
        excess = self.excess
        if keep is not None:
            excess = keep[:edges] if self._all_one else excess * keep[:edges]
        weights = (excess if op.loops is None else self.messages.weighted(excess, op.loops))[:count]
        if op.norm == "none":
            return weights
        if op.norm == "mean":
            present = torch.ones_like(weights) if keep is None else keep[:count]
            return weights / collect(adjacency, present).clamp_min(1)[adjacency.receiver]
        inner, degree = self._degree_parts
        if keep is not None and len(keep) > edges:
            rim, rim_excess, degree = self._rim_parts
            degree = degree + collect(rim, rim_excess * keep[edges:])
        degree = collect(inner, excess) + degree
        never_zero = self._all_one and op.loops
        root = (degree if never_zero else degree.where(degree != 0, torch.inf)).rsqrt_()
        both = root.index_select(0, adjacency.source).mul_(root.index_select(0, adjacency.receiver))
        return both.mul_(weights)

    @cached_property
    def _degree_parts(self) -> tuple[Adjacency, Tensor]:
        """The field's edges, and the [n, 1] degrees that do not come from them."""
        field, graph, op = self.field, self.field.graph, self.op
        rows, inner = len(field.nodes), field.rows(len(field.edge_ends) - 1)
        degree = graph.x.new_full((rows,), op.loops or 0.0)
        if inner < rows:
            key = op.values, op.loops
            if key not in graph.degrees:
                whole = graph.x.new_zeros(graph.node_count)
                excess = _excess(graph, op, slice(None))
                graph.degrees[key] = whole.scatter_add_(0, graph.receiver, excess)
            degree[inner:] += graph.degrees[key].index_select(0, field.nodes[inner:])
        return Adjacency(field.source, field.receiver, rows, rows), degree[:, None]

    @cached_property
    def _rim_parts(self) -> tuple[Adjacency, Tensor, Tensor]:
        """The rim's edges, their excess, and the degrees that come from outside the field."""
        field, grown, rim = self.field, self.field.grown, self.field.rim
        rows = len(field.nodes)
        outside = grown.source >= rows
        degree = field.graph.x.new_full((rows,), self.op.loops or 0.0).scatter_add_(
            0, grown.receiver[outside], _excess(field.graph, self.op, grown.edges[outside])
        )
        excess = _excess(field.graph, self.op, rim.edges)
        return Adjacency(rim.source, rim.receiver, rows, rows), excess[:, None], degree[:, None]
