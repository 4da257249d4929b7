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
        "gin": Entry(".architectures:GIN", "A perceptron on the neighbours' sum (GINConv)"),
        "sage": Entry(
            ".architectures:SAGE", "Separate weights for a node and its neighbours' mean (SAGEConv)"
        ),
    },
)
