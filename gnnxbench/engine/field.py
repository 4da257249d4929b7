"""The receptive fields of a batch of targets, flat, with sums and ranks per target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from gnnx_kernels import ordering
from gnnxbench.engine.graph import Graph, Piece, by_both, distinct, offsets, repeats, spans

Over = Literal["nodes", "edges"]


class Scores(NamedTuple):
    """One score for each node and each edge of a field. An explainer may give just one kind.

    Only metrics that follow a paper's wider candidates read the last two.
    """

    nodes: Tensor | None = None  # [n]
    edges: Tensor | None = None  # [e]
    loops: Tensor | None = None  # [n] the self-loops that layers add; by default their nodes'
    # [r], or the mean of an edge's two nodes. By default that, if only nodes are scored, or 0.
    rim: Tensor | Literal["ends"] | None = None


class Rim(NamedTuple):
    """The edges between a field's nodes that carry no message to the target."""

    edges: Tensor
    source: Tensor
    receiver: Tensor
    place: Tensor  # positions among the edges of `Field.grown`


@dataclass(frozen=True, eq=False)
class Field:
    """Each target has its own copy of its nodes and edges.

    Rows are ordered by distance from the target and edges by receiving row, so whatever lies
    within h hops is a prefix. A graph target's field is its graph, and its `depth` is None.
    """

    graph: Graph
    targets: Tensor  # [B]
    depth: int | None
    nodes: Tensor  # [n] ids in the graph
    node_owner: Tensor  # [n] position of the target in `targets`
    node_order: Tensor  # [n] the rows, sorted by target and id
    edges: Tensor  # [e] columns of the graph
    source: Tensor  # [e] rows
    receiver: Tensor  # [e] rows, ascending
    row_ends: tuple[int, ...]  # rows within h hops
    edge_ends: tuple[int, ...]  # edges into the rows within h hops

    @staticmethod
    def build(graph: Graph, targets: Tensor, depth: int | None) -> "Field":
        if depth is None:
            nodes, owner = spans(graph.node_ptr, targets)
            rows = torch.arange(len(nodes), device=nodes.device)
            edges, home = spans(graph.edge_ptr, targets)
            shift = (nodes - rows)[torch.searchsorted(owner, rows[: len(targets)])][home]
            source, receiver = graph.source[edges] - shift, graph.receiver[edges] - shift
            order = by_both(receiver, len(nodes), source, len(nodes))
            edges, source, receiver = (e.index_select(0, order) for e in (edges, source, receiver))
            ends = (len(nodes),), (len(edges),)
            return Field(graph, targets, None, nodes, owner, rows, edges, source, receiver, *ends)
        rows = torch.arange(len(targets), device=targets.device)
        none = rows[:0]
        field = Field(graph, targets, 0, targets, rows, rows, none, none, none, (len(rows),), ())
        for _ in range(depth):
            field = field.grown
        return field

    @staticmethod
    def joint(graph: Graph, nodes: Tensor, depth: int) -> "Field":
        """One field that all these distinct nodes share, as its first rows."""
        field = replace(Field.build(graph, nodes, 0), node_owner=torch.zeros_like(nodes))
        for _ in range(depth):
            field = field.grown
        return field

    @property
    def grown(self) -> "Field":
        """The field of one more layer. This one's nodes and edges are prefixes of its own."""
        # A field that cached itself would keep its graph alive until the collector came by.
        return self if self.depth is None else self._grown

    @cached_property
    def _grown(self) -> "Field":
        assert self.depth is not None
        graph, known = self.graph, len(self.nodes)
        outermost = self.row_ends[-2] if self.depth else 0
        position, receiver = spans(graph.incoming_ptr, self.nodes[outermost:])
        receiver += outermost
        edges = graph.incoming.index_select(0, position)
        owner = torch.cat([self.node_owner, self.node_owner.index_select(0, receiver)])
        nodes = torch.cat([self.nodes, graph.source.index_select(0, edges)])
        keys, slot = distinct(
            owner * graph.node_count + nodes, len(self.targets) * graph.node_count
        )
        row = torch.full_like(keys, -1)
        row[slot[:known]] = torch.arange(known, device=keys.device)
        new = (row < 0).nonzero().flatten()
        row[new] = torch.arange(known, len(keys), device=keys.device)
        new_keys = keys.index_select(0, new)
        new_owner = new_keys // graph.node_count
        return Field(
            graph,
            self.targets,
            self.depth + 1,
            nodes=torch.cat([self.nodes, new_keys - new_owner * graph.node_count]),
            node_owner=torch.cat([self.node_owner, new_owner]),
            node_order=row,
            edges=torch.cat([self.edges, edges]),
            source=torch.cat([self.source, row.index_select(0, slot[known:])]),
            receiver=torch.cat([self.receiver, receiver]),
            row_ends=(*self.row_ends, len(keys)),
            edge_ends=(*self.edge_ends, len(self.edges) + len(edges)),
        )

    @cached_property
    def rim(self) -> Rim:
        grown, ranked = self.grown, len(self.edges)
        place = ranked + (grown.source[ranked:] < len(self.nodes)).nonzero().flatten()
        return Rim(grown.edges[place], grown.source[place], grown.receiver[place], place)

    def links_of(self, other: "Field", links: Tensor) -> Tensor:
        """Where another field's edges, or e + row for its loops, are in this joint one."""
        loops = self.graph.edge_count
        own, order = torch.cat([self.edges, self.nodes + loops]).sort()
        return order[torch.searchsorted(own, torch.cat([other.edges, other.nodes + loops])[links])]

    def ends(self, rim: bool) -> tuple[Tensor, Tensor]:
        """Source and receiver rows of the edges, followed by those of the rim if asked for."""
        if not rim:
            return self.source, self.receiver
        return torch.cat([self.source, self.rim.source]), torch.cat(
            [self.receiver, self.rim.receiver]
        )

    def pairs(self, rim: bool = False) -> tuple[Tensor, Tensor]:
        """Group the edges that join the same two nodes: each edge's group, each group's first."""
        source, receiver = self.ends(rim)
        keys = torch.minimum(source, receiver) * len(self.nodes) + torch.maximum(source, receiver)
        unique, group = torch.unique(keys, return_inverse=True)
        position = torch.arange(len(keys), device=keys.device)
        return group, unique.scatter_reduce(0, group, position, "amin", include_self=False)

    @cached_property
    def hops(self) -> Tensor:
        """[n] distances from the target. In a graph's field they are all 0."""
        ends = self.nodes.new_tensor((0, *self.row_ends))
        return torch.repeat_interleave(ends.diff())

    @cached_property
    def bare(self) -> Tensor:
        """[n]: whether a node has no self-loop of the user's, so that a layer would add one."""
        return ~torch.isin(self.nodes, self.graph.loops)

    def rows(self, reach: int) -> int:
        """How many rows lie within `reach` hops."""
        return self.row_ends[min(reach, len(self.row_ends) - 1)]

    def edges_into(self, reach: int) -> int:
        """How many edges end within `reach` hops."""
        return self.edge_ends[min(reach, len(self.edge_ends) - 1)]

    @cached_property
    def edge_owner(self) -> Tensor:
        return self.node_owner.index_select(0, self.receiver)

    @cached_property
    def edge_order(self) -> Tensor:
        """The edges, sorted by target and column."""
        return by_both(self.edge_owner, len(self.targets), self.edges, self.graph.edge_count)

    def owner(self, over: Over) -> Tensor:
        return self.node_owner if over == "nodes" else self.edge_owner

    def order(self, over: Over) -> Tensor:
        return self.node_order if over == "nodes" else self.edge_order

    def ids(self, over: Over) -> Tensor:
        """Node ids or edge columns, as they are numbered in the target's own graph."""
        graph = self.graph
        ids, ptr = (self.nodes, graph.node_ptr) if over == "nodes" else (self.edges, graph.edge_ptr)
        return ids if self.depth is not None else ids - ptr[self.targets][self.owner(over)]

    @cached_property
    def repeat(self) -> Tensor:
        """[e]: 0 for an edge's first copy, 1 for its second, and so on."""
        return repeats(self.receiver * len(self.nodes) + self.source)

    def sizes(self, over: Over) -> Tensor:
        """[B] nodes or edges of each target."""
        return torch.bincount(self.owner(over), minlength=len(self.targets))

    def graph_sizes(self) -> Tensor:
        """[B, 2] nodes and edges of each target's whole graph."""
        which, graph = self._graphs, self.graph
        return torch.stack(
            [ptr[which + 1] - ptr[which] for ptr in (graph.node_ptr, graph.edge_ptr)], 1
        )

    @property
    def _graphs(self) -> Tensor:
        return self.targets if self.depth is None else torch.zeros_like(self.targets)

    def sum(self, values: Tensor, over: Over) -> Tensor:
        """[n] or [e] values to [B] sums."""
        return values.new_zeros(len(self.targets)).scatter_add_(0, self.owner(over), values)

    def sort(self, scores: Tensor, owner: Tensor, ties: Tensor | None = None) -> Tensor:
        """Positions by target, then by falling score, then by `ties`."""
        if ties is None:
            return ordering.falling(scores, owner, len(self.targets))
        order = ordering.order(ties)
        scores, owner = scores.index_select(0, order), owner.index_select(0, order)
        return order.index_select(0, ordering.falling(scores, owner, len(self.targets)))

    def ranks(self, scores: Tensor, owner: Tensor, ties: Tensor) -> Tensor:
        """Each element's place among those of its target: 0 for the highest score."""
        order = self.sort(scores, owner, ties)
        place = torch.arange(len(order), device=order.device)
        starts = offsets(torch.bincount(owner, minlength=len(self.targets)))
        return torch.empty_like(order).scatter_(0, order, place) - starts.index_select(0, owner)

    @cached_property
    def members(self) -> tuple[Tensor, Tensor]:
        """The rows that are pooled, and the target of each, ascending."""
        return torch.arange(len(self.nodes), device=self.nodes.device), self.node_owner

    @cached_property
    def parts(self) -> int:
        """One for each target, but one for all in a joint field."""
        return int(self.node_owner.max()) + 1

    def piece(self) -> Piece:
        graphs = self._graphs[: self.parts]
        return Piece(self.nodes, self.edges, self.source, self.receiver, self.node_owner, graphs)
