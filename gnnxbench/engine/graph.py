"""The user's data as one indexed graph. A dataset is the disjoint union of its graphs."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import to_undirected

from gnnx_kernels.ordering import sort

_MANY_KEYS = 1000  # from which our sort is faster than torch's `unique`


def offsets(counts: Tensor) -> Tensor:
    """[k] counts to [k + 1] boundaries."""
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def spans(ptr: Tensor, picks: Tensor) -> tuple[Tensor, Tensor]:
    """The ranges `ptr[p]:ptr[p + 1]` of all `picks`, joined, and the pick of each position."""
    first = ptr.index_select(0, picks)
    return ranges(first, ptr[1:].index_select(0, picks) - first)


def ranges(first: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The ranges of these starts and lengths, joined, and the range of each position."""
    owner = torch.repeat_interleave(counts)
    shift = first - (counts.cumsum(0) - counts)
    return shift.index_select(0, owner) + torch.arange(len(owner), device=first.device), owner


def distinct(keys: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    """As `unique` with its inverse, for keys below `bound`. Dense keys need no sort."""
    if bound > 6 * len(keys):
        if len(keys) < _MANY_KEYS:
            return torch.unique(keys, return_inverse=True)
        keys, order = sort(keys, bound)
        found, place = keys.unique_consecutive(return_inverse=True)
        return found, torch.empty_like(place).scatter_(0, order, place)
    found = torch.zeros(bound, dtype=torch.bool, device=keys.device).scatter_(0, keys, True)
    found = found.nonzero().flatten()
    place = keys.new_empty(bound).scatter_(0, found, torch.arange(len(found), device=keys.device))
    return found, place.index_select(0, keys)


def by_both(first: Tensor, first_bound: int, second: Tensor, second_bound: int) -> Tensor:
    """The stable order by `first` and then by `second`, which are below their bounds."""
    return sort(second.add(first, alpha=second_bound), first_bound * second_bound)[1]


def runs(costs: Tensor, limit: float) -> list[slice]:
    """Split items into runs that cost at most `limit`, beyond their last item."""
    starts = (costs.cumsum(0) - costs).div(limit, rounding_mode="floor")
    ends = offsets(starts.unique_consecutive(return_counts=True)[1]).tolist()
    return [slice(*pair) for pair in pairwise(ends)]


def repeats(keys: Tensor) -> Tensor:
    """How many equal keys stand directly before each key."""
    position = torch.arange(len(keys), device=keys.device)
    first = torch.ones_like(keys, dtype=torch.bool)
    first[1:] = keys[1:] != keys[:-1]
    return position - (position * first).cummax(0).values


class Piece(NamedTuple):
    """A disjoint union of parts of a graph, as a model is given it."""

    nodes: Tensor  # [n] ids in the graph
    columns: Tensor  # [e] edges of the graph
    source: Tensor  # [e] rows of `nodes`
    receiver: Tensor  # [e]
    part: Tensor  # [n] which part each node is in
    graphs: Tensor  # [parts] the graph of the dataset that each part comes from

    def repeated(self, count: int) -> "Piece":
        if count == 1:
            return self
        copy = torch.arange(count, device=self.nodes.device)[:, None]
        shift = copy * len(self.nodes)
        return Piece(
            nodes=self.nodes.repeat(count),
            columns=self.columns.repeat(count),
            source=(self.source + shift).flatten(),
            receiver=(self.receiver + shift).flatten(),
            part=(self.part + copy * len(self.graphs)).flatten(),
            graphs=self.graphs.repeat(count),
        )

    def with_edges(self, which: Tensor) -> "Piece":
        return self._replace(
            columns=self.columns[which], source=self.source[which], receiver=self.receiver[which]
        )


@dataclass(eq=False)
class Graph:
    x: Tensor  # [N, F]
    source: Tensor  # [E], in the order of the user's columns
    receiver: Tensor  # [E]
    node_ptr: Tensor  # [G + 1]
    edge_ptr: Tensor  # [G + 1]
    node_attrs: dict[str, Tensor] = field(default_factory=dict)
    edge_attrs: dict[str, Tensor] = field(default_factory=dict)
    graph_attrs: dict[str, Tensor] = field(default_factory=dict)  # stacked: [G, rows, ...]
    constants: dict[str, Any] = field(default_factory=dict)
    # Set where the user gave a sparse adjacency, whose values are `edge_attrs[VALUES]`.
    layout: torch.layout | None = None
    # Weighted in-degrees, by edge attribute and weight of the added loops. Filled on first use.
    degrees: dict[tuple[str | None, float | None], Tensor] = field(default_factory=dict, init=False)

    VALUES = "adjacency values"

    @property
    def node_count(self) -> int:
        return self.x.size(0)

    @property
    def edge_count(self) -> int:
        return self.source.size(0)

    @property
    def graph_count(self) -> int:
        return self.node_ptr.size(0) - 1

    @cached_property
    def incoming(self) -> Tensor:
        """[E] columns, sorted by receiver and then by source."""
        return by_both(self.receiver, self.node_count, self.source, self.node_count)

    @cached_property
    def incoming_ptr(self) -> Tensor:
        return offsets(torch.bincount(self.receiver, minlength=self.node_count))

    @cached_property
    def loops(self) -> Tensor:
        """The node of each self-loop."""
        return self.source[self.source == self.receiver]

    def walks(self, depth: int) -> Tensor:
        """[depth + 1, N]: walks of at most h edges into each node. They bound a field's size."""
        counts = [torch.ones(self.node_count, device=self.x.device)]
        for _ in range(depth):
            longer = counts[-1].index_select(0, self.source)
            counts.append(counts[0].scatter_add(0, self.receiver, longer))
        return torch.stack(counts)

    def copies(self, count: int) -> Piece:
        """The whole graph, `count` times."""
        nodes, columns = (
            torch.arange(size, device=self.x.device) for size in (self.node_count, self.edge_count)
        )
        ends, part = (self.source, self.receiver), torch.zeros_like(nodes)
        return Piece(nodes, columns, *ends, part, part[:1]).repeated(count)

    def member(self, position: int) -> "Graph":
        """One graph of the dataset."""
        nodes = slice(*self.node_ptr[position : position + 2].tolist())
        edges = slice(*self.edge_ptr[position : position + 2].tolist())
        return replace(
            self,
            x=self.x[nodes],
            source=self.source[edges] - nodes.start,
            receiver=self.receiver[edges] - nodes.start,
            node_ptr=self.node_ptr[position : position + 2] - nodes.start,
            edge_ptr=self.edge_ptr[position : position + 2] - edges.start,
            node_attrs={key: value[nodes] for key, value in self.node_attrs.items()},
            edge_attrs={key: value[edges] for key, value in self.edge_attrs.items()},
            graph_attrs={key: value[position, None] for key, value in self.graph_attrs.items()},
        )

    def imitation(self, nodes: int, edge_index: Tensor) -> "Graph":
        """One graph with these edges, whose features and attributes are rows of this one."""
        generator = torch.Generator().manual_seed(nodes)
        device, edges = self.x.device, edge_index.size(1)

        def rows(values: Tensor, count: int) -> Tensor:
            if not len(values):
                return values.new_ones(count, *values.shape[1:])
            return values[torch.randint(len(values), (count,), generator=generator).to(device)]

        return replace(
            self,
            x=rows(self.x, nodes),
            source=edge_index[0].to(device),
            receiver=edge_index[1].to(device),
            node_ptr=torch.tensor([0, nodes], device=device),
            edge_ptr=torch.tensor([0, edges], device=device),
            node_attrs={key: rows(value, nodes) for key, value in self.node_attrs.items()},
            edge_attrs={key: rows(value, edges) for key, value in self.edge_attrs.items()},
            graph_attrs={key: value[:1] for key, value in self.graph_attrs.items()},
        )

    def sample(self, nodes: int, undirected: bool = False, repeated: bool = False) -> "Graph":
        """A small random imitation, with an isolated node. It has self-loops if this graph has."""
        repeated &= self.layout is None  # a sparse matrix cannot hold an edge twice
        edge_index = _sample_edges(nodes, undirected, repeated, bool(len(self.loops)))
        return self.imitation(nodes, edge_index.clone())

    def rewired(self) -> "Graph":
        """The same nodes, with each edge moved on by one node."""
        source, receiver = ((end + 1) % self.node_count for end in (self.source, self.receiver))
        return replace(self, source=source, receiver=receiver)


@cache
def _sample_edges(nodes: int, undirected: bool, repeated: bool, loops: bool) -> Tensor:
    generator = torch.Generator().manual_seed(nodes)
    pairs = torch.randperm((nodes - 1) ** 2, generator=generator)[: 3 * nodes]
    edge_index = torch.stack([pairs // (nodes - 1), pairs % (nodes - 1)])
    edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    if undirected:
        edge_index = to_undirected(edge_index)
    if repeated:
        edge_index = torch.cat([edge_index, edge_index[:, :3]], 1)
    if loops:
        edge_index = torch.cat([torch.arange(0, nodes - 1, 2).expand(2, -1), edge_index], 1)
    return edge_index
