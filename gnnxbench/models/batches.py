"""Labelled items, cut and collated once, so that a training step computes only what it needs."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import cumsum

from gnnxbench.models.base import Architecture
from gnnxbench.models.blocks import Block, compress, trim
from gnnxbench.models.network import GraphClassifier, Network

# Below this share of non-zero features, a sparse first product is the faster one.
SPARSE = 0.05


@dataclass(frozen=True)
class Batch:
    architecture: Architecture
    x: Tensor
    blocks: list[Block]
    graph: Tensor | None  # of each node, on graph tasks
    y: Tensor

    def logits(self, network: Network) -> Tensor:
        """What the network's own forward pass on the whole data gives for these items."""
        hops = len(self.blocks) // len(network.convs)
        x, states = self.x, []
        for i, conv in enumerate(network.convs):
            blocks = self.blocks[i * hops : (i + 1) * hops]
            x = network.activate(self.architecture.convolve(conv, x, blocks))
            states.append(x[: self.blocks[-1].outputs])
        x = network.join(states)
        if isinstance(network, GraphClassifier):
            x = network.pool(x, self.graph)
        return network.head(x)


def collate(
    architecture: Architecture, data: Data | list[Data], items: Tensor, device: torch.device
) -> Batch:
    """The receptive field of some nodes, or the union of some graphs."""
    hops = len(architecture.layer_widths)
    if isinstance(data, Data):
        edges = architecture.weigh(data.edge_index.to(device), data.num_nodes)
        nodes, blocks = trim(*edges, data.num_nodes, items.to(device), hops)
        x = data.x[nodes.to(data.x.device)].to(device)
        if architecture.projects_first and x.count_nonzero() < SPARSE * x.numel():
            x = compress(x)
        return Batch(architecture, x, blocks, None, data.y[items].to(device))
    # PyG's general collation would take longer than a quick training.
    graphs = [data[i] for i in items.tolist()]
    rows = [graph.x for graph in graphs]
    sizes = torch.tensor([len(part) for part in rows])
    starts = cumsum(sizes).tolist()
    shifted = [graph.edge_index + start for graph, start in zip(graphs, starts, strict=False)]
    x = torch.cat(rows).to(device)
    block = Block(*architecture.weigh(torch.cat(shifted, dim=1).to(device), len(x)), len(x), len(x))
    y = torch.cat([graph.y for graph in graphs]).to(device)
    return Batch(architecture, x, [block] * hops, torch.repeat_interleave(sizes).to(device), y)
