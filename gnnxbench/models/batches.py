"""Labelled items, cut and collated once, so that a training step computes only what it needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.utils import cumsum, index_to_mask

from gnnxbench.engine.weights import leading
from gnnxbench.models.base import Architecture
from gnnxbench.models.blocks import Block, DocumentBlock, trim
from gnnxbench.models.network import GraphClassifier, Parts
from gnnxbench.models.sparse import compress

GRAPHS_AT_ONCE = 1024  # where no step is taken; this bounds the memory
DOCUMENTS_AT_ONCE = 32


class Whole(NamedTuple):
    """Whole graphs. A gate reads these, since the L0 term ranges over all their edges."""

    x: Tensor
    edge_index: Tensor


@dataclass(frozen=True)
class Batch(ABC):
    whole: Whole
    graph: Tensor | None  # of each node, on graph tasks
    y: Tensor

    @abstractmethod
    def logits(self, model: nn.Module) -> Tensor:
        """What the model's own forward pass on the whole data gives for these items."""


@dataclass(frozen=True)
class Untrimmed(Batch):
    rows: Tensor | slice  # of the output

    def logits(self, model: nn.Module) -> Tensor:
        pooled = () if self.graph is None else (self.graph,)
        return model(*self.whole, *pooled)[self.rows]


@dataclass(frozen=True)
class Trimmed(Batch):
    architecture: Architecture
    x: Tensor  # of the field
    nodes: Tensor | slice  # the field's, in the whole
    # The edges into the field's nodes, which give those their degrees, and their columns.
    edge_index: Tensor
    columns: Tensor | slice
    blocks: list[Block]  # one for each hop, or one for all

    def logits(self, model: nn.Module) -> Tensor:
        encoder, gate, network = Parts.of(model)
        x, whole = self.x, self.whole
        if encoder is not None:  # This is a graph task, so the field is the whole.
            x = encoder(x)
            whole = whole._replace(x=x)
        if gate is not None and gate.over == "edges":
            blocks = self._weighed(gate(*whole)[self.columns])
        else:
            blocks = self._ungated
            if gate is not None:
                x = x * gate(*whole)[self.nodes, None]

        hops, states = len(blocks) // len(network.convs), []
        for i, conv in enumerate(network.convs):
            own = blocks[i * hops : (i + 1) * hops]
            x = network.activate(self.architecture.convolve(conv, x, own), i)
            states.append(leading(x, blocks[-1].outputs))
        x = network.join(states)
        if isinstance(network, GraphClassifier):
            x = network.pool(x, self.graph)
        return network.head(x)

    @cached_property
    def _ungated(self) -> list[Block]:
        return self._weighed(None)

    def _weighed(self, gates: Tensor | None) -> list[Block]:
        _, weight = self.architecture.weigh(self.edge_index, gates, len(self.whole.x))
        blocks = [block.weighed(weight) for block in self.blocks]
        return blocks * (len(self.architecture.layer_widths) // len(blocks))


@dataclass(frozen=True)
class Collator:
    """Cuts batches from the nodes of one graph, or from a list of graphs."""

    architecture: Architecture
    data: Data | list[Data]
    device: torch.device
    gated: bool = False
    documents: bool = False  # whether the graphs are texts

    @property
    def _at_once(self) -> int:
        return DOCUMENTS_AT_ONCE if self.documents else GRAPHS_AT_ONCE

    def batch(self, items: Tensor) -> Batch:
        """The receptive field of some nodes, or the union of some graphs."""
        if isinstance(self.data, Data):
            return self._field(self.data, items)
        graphs = [self.data[i] for i in items.tolist()]
        whole, sizes = self._union(graphs)
        count, device = len(whole.x), self.device
        y = torch.cat([graph.y for graph in graphs]).to(device)
        graph, every = torch.repeat_interleave(sizes).to(device), slice(None)
        if not self.architecture.trims:
            return Untrimmed(whole, graph, y, every)
        edges, _ = self.architecture.weigh(whole.edge_index, None, count)
        kind = DocumentBlock if self.documents else Block
        block = kind.cut(edges, torch.arange(edges.size(1), device=device), count, count)
        return Trimmed(
            whole, graph, y, self.architecture, whole.x, every, whole.edge_index, every, [block]
        )

    def batches(self, items: Tensor, graphs: int | None = None) -> list[Batch]:
        """One batch of all the nodes, or even batches of at most so many graphs."""
        count = -(-len(items) // (graphs or self._at_once)) if isinstance(self.data, list) else 1
        return [self.batch(part) for part in items.tensor_split(count)]

    @cached_property
    def wholes(self) -> list[Whole]:
        """All the data."""
        if isinstance(self.data, Data):
            x, sparse = self.data.x.to(self.device), self.gated and self.architecture.trims
            return [Whole(compress(x) if sparse else x, self.data.edge_index.to(self.device))]
        starts = range(0, len(self.data), self._at_once)
        return [self._union(self.data[start : start + self._at_once])[0] for start in starts]

    def _field(self, data: Data, items: Tensor) -> Batch:
        architecture, (whole,) = self.architecture, self.wholes
        count, hops = len(whole.x), len(architecture.layer_widths)
        targets, y = items.to(self.device), data.y[items].to(self.device)
        if not architecture.trims:
            return Untrimmed(whole, None, y, targets)
        field, _ = trim(whole.edge_index, count, targets, hops)
        columns = index_to_mask(field, count)[whole.edge_index[1]].nonzero().flatten()
        edges = whole.edge_index[:, columns]
        nodes, blocks = trim(architecture.weigh(edges, None, count)[0], count, targets, hops)
        x = data.x[nodes.to(data.x.device)].to(self.device)
        x = compress(x) if architecture.projects_first else x
        return Trimmed(whole, None, y, architecture, x, nodes, edges, columns, blocks)

    def _union(self, graphs: list[Data]) -> tuple[Whole, Tensor]:
        # PyG's general collation would take longer than a quick training.
        rows, edges = [graph.x for graph in graphs], [graph.edge_index for graph in graphs]
        sizes = torch.tensor([part.size(0) for part in rows])
        shift = cumsum(sizes)[:-1].repeat_interleave(torch.tensor([part.size(1) for part in edges]))
        edge_index = torch.cat(edges, dim=1) + shift
        return Whole(torch.cat(rows).to(self.device), edge_index.to(self.device)), sizes
