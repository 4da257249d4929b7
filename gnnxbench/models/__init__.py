"""The built-in architectures, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.models.base import Architecture


MODELS: "Registry[Architecture]" = Registry(
    "model",
    __name__,
    {
        "gcn": Entry(".architectures:GCN", "Graph convolutions (GCNConv)"),
        "graphconv": Entry(
            ".architectures:GraphConv", "Separate weights for a node and its neighbours' sum"
        ),
        "sgc": Entry(".architectures:SGC", "A linear model on smoothed features (SGConv)"),
        "gat": Entry(".architectures:GAT", "Attention over neighbours (GATConv)"),
        "gatv2": Entry(".architectures:GATv2", "Attention that depends on both ends (GATv2Conv)"),
        "supergat": Entry(
            ".architectures:SuperGAT", "Attention that also learns to predict edges (SuperGATConv)"
        ),
        "gin": Entry(".architectures:GIN", "A perceptron on the neighbours' sum (GINConv)"),
        "sage": Entry(
            ".architectures:SAGE", "Separate weights for a node and its neighbours' mean (SAGEConv)"
        ),
        "mpnn": Entry(".architectures:MPNN", "Perceptrons on the states of nodes and edges"),
        "graphnets": Entry(".architectures:GraphNets", "An MPNN with a global state"),
    },
)
