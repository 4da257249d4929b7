"""The built-in architectures, by name."""

from typing import TYPE_CHECKING

from gnnxbench.core.registry import Entry, Registry

if TYPE_CHECKING:
    from gnnxbench.models.base import Architecture


def _entry(name: str, summary: str) -> Entry:
    return Entry(f"{__name__}.architectures:{name}", summary)


MODELS: "Registry[Architecture]" = Registry(
    "model",
    {
        "gcn": _entry("GCN", "Graph convolutions (GCNConv)"),
        "graphconv": _entry("GraphConv", "Separate weights for a node and its neighbours' sum"),
        "sgc": _entry("SGC", "A linear model on smoothed features (SGConv)"),
        "gat": _entry("GAT", "Attention over neighbours (GATConv)"),
        "gin": _entry("GIN", "A perceptron on the neighbours' sum (GINConv)"),
        "sage": _entry("SAGE", "Separate weights for a node and its neighbours' mean (SAGEConv)"),
    },
)
