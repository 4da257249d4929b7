"""Awkward graphs, and the comparison of a training batch with a model's own forward pass."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data

from gnnxbench.models import MODELS

CPU = torch.device("cpu")
TRIMMED = [name for name in MODELS if MODELS.load(name).trims]
SPECS = [
    *(f"{name}:widths={widths}" for name in TRIMMED for widths in ("6", "8-4-6")),
    "gcn:widths=5-7-3,adjacency=raw,normalize=true,concat=true",
    "gat:widths=8-6,heads=2,concat=true,dropout=0.5",
    "gatv2:widths=8-6-5,heads=2,head=none,bias=false,concat=true",
]


def random_graph(nodes, features, density=1.0):
    """Directed, with self-loops, repeated edges and an isolated last node."""
    edges = torch.randint(nodes - 1, (2, 2 * nodes))
    edge_index = torch.cat([edges, edges[:, :2], edges[:1, :2].expand(2, 2)], dim=1)
    x = torch.randn(nodes, features) * (torch.rand(nodes, features) < density)
    return Data(x=x, edge_index=edge_index, y=torch.randint(3, (nodes,)))


def build(architecture, features, graphs):
    network = architecture.build(features, 3, graphs=graphs).eval()
    for parameter in network.parameters():  # Zero biases would hide a misplaced one.
        torch.nn.init.normal_(parameter, std=0.3)
    return network


def assert_same_outputs_and_gradients(network, batch, expected):
    logits = batch.logits(network)
    torch.testing.assert_close(logits, expected)
    ours, theirs = (
        torch.autograd.grad(F.cross_entropy(each, batch.y), list(network.parameters()))
        for each in (logits, expected)
    )
    torch.testing.assert_close(ours, theirs)
