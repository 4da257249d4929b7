"""The plain PyG modules that every architecture builds."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool
from torch_geometric.nn.aggr import AttentionalAggregation

# The width of the attention pooling's gate in Nauen (2021), Table 4.
GATE_WIDTH = 5


class Network(nn.Module):
    """Convolutions, each with its activation and dropout, and then a linear head."""

    def __init__(
        self,
        convs: Iterable[nn.Module],
        head: nn.Linear,
        *,
        activation: str,
        normalize: bool,
        dropout: float,
        concat: bool,
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.head = head
        self.activation = activation
        self.normalize = normalize
        self.dropout = dropout
        self.concat = concat

    def activate(self, x: Tensor) -> Tensor:
        if self.normalize:
            x = F.normalize(x, dim=-1)
        if self.activation != "none":
            x = F.relu(x) if self.activation == "relu" else F.elu(x)
        return F.dropout(x, self.dropout, self.training) if self.dropout else x

    def join(self, states: list[Tensor]) -> Tensor:
        return torch.cat(states, dim=-1) if self.concat else states[-1]

    def embed(self, x: Tensor, edge_index: Tensor) -> Tensor:
        states = []
        for conv in self.convs:
            x = self.activate(conv(x, edge_index))
            states.append(x)
        return self.join(states)


class NodeClassifier(Network):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """Logits [nodes, classes]."""
        return self.head(self.embed(x, edge_index))


class GraphClassifier(Network):
    def __init__(self, convs: Iterable[nn.Module], head: nn.Linear, *, pool: str, **options: Any):
        super().__init__(convs, head, **options)
        self.pooling = pool
        if pool == "attention":
            gate = nn.Linear(head.in_features, GATE_WIDTH), nn.ReLU(), nn.Linear(GATE_WIDTH, 1)
            self.attention = AttentionalAggregation(nn.Sequential(*gate))

    def pool(self, x: Tensor, batch: Tensor | None) -> Tensor:
        match self.pooling:
            case "sum":
                return global_add_pool(x, batch)
            case "mean":
                return global_mean_pool(x, batch)
            case "max":
                return global_max_pool(x, batch)
        return self.attention(x, batch)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        """Logits [graphs, classes]. Without `batch`, the input is one graph."""
        return self.head(self.pool(self.embed(x, edge_index), batch))
