"""The plain PyG modules that every architecture builds."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool
from torch_geometric.nn.aggr import AttentionalAggregation
from torch_geometric.utils import cumsum

from gnnxbench.engine.gates import Gated
from gnnxbench.models.kedge import HardGate
from gnnxbench.models.states import StateConv, States
from gnnxbench.models.words import WordVectors

# The width of the attention pooling's gate in Nauen (2021), Table 4.
GATE_WIDTH = 5
_ACTIVATIONS = {"relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "elu": nn.ELU, "none": nn.Identity}


def perceptron(widths: list[int], activation: str) -> nn.Module:
    """Linear layers, with the activation and batch normalisation between: Nauen (2021), Table 7."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), _ACTIVATIONS[activation](), nn.BatchNorm1d(outputs)]
    last = nn.Linear(*widths[-2:])  # type: ignore[arg-type]
    return nn.Sequential(*layers, last) if layers else last


class Network(nn.Module):
    """Convolutions, each with its activation and dropout, and then a head.

    Without a head, the last convolution gives the logits, and has no activation.
    """

    def __init__(
        self,
        convs: Iterable[nn.Module],
        head: nn.Module | None,
        *,
        activation: str,
        normalize: bool,
        dropout: float,
        concat: bool,
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.head = head or nn.Identity()
        self.activated = len(self.convs) - (head is None)
        self.activation = _ACTIVATIONS[activation]()
        self.normalize = normalize
        self.dropout = dropout
        self.concat = concat

    def activate(self, x: Tensor, layer: int = 0) -> Tensor:
        if layer == self.activated:
            return x
        if self.normalize:
            x = F.normalize(x, dim=-1)
        x = self.activation(x)
        return F.dropout(x, self.dropout, self.training) if self.dropout else x

    def join(self, states: list[Tensor]) -> Tensor:
        return torch.cat(states, dim=-1) if self.concat else states[-1]

    def embed(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        states, others = [], States(batch)
        for layer, conv in enumerate(self.convs):
            if isinstance(conv, StateConv):
                x, others = conv(x, edge_index, others)
            else:
                x = conv(x, edge_index)
            x = self.activate(x, layer)
            states.append(x)
        return self.join(states)


class NodeClassifier(Network):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """Logits [nodes, classes]."""
        return self.head(self.embed(x, edge_index))


class GraphClassifier(Network):
    def __init__(
        self,
        convs: Iterable[nn.Module],
        head: nn.Module | None,
        *,
        pool: str,
        width: int,  # of what is pooled
        **options: Any,
    ) -> None:
        super().__init__(convs, head, **options)
        self.pooling = pool
        if pool == "attention":
            gate = nn.Linear(width, GATE_WIDTH), nn.ReLU(), nn.Linear(GATE_WIDTH, 1)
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
        return self.head(self.pool(self.embed(x, edge_index, batch), batch))


class Encoder(nn.Module):
    """The sum of an embedding for each integer column. Column i has `sizes[i]` values."""

    starts: Tensor

    def __init__(self, sizes: list[int], width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(sum(sizes), width)))
        self.register_buffer("starts", cumsum(torch.tensor(sizes))[:-1])

    def forward(self, x: Tensor) -> Tensor:
        """[nodes, columns] integers to [nodes, width]."""
        return F.embedding_bag(x + self.starts, self.weight, mode="sum")


class Encoded(nn.Module):
    """A classifier of graphs with integer features."""

    def __init__(self, encoder: Encoder | WordVectors, model: nn.Module) -> None:
        super().__init__()
        self.encoder, self.model = encoder, model

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        return self.model(self.encoder(x), edge_index, batch)


class Parts(NamedTuple):
    """A built-in model, in the order in which it runs."""

    encoder: Encoder | WordVectors | None
    gate: HardGate | None
    network: Network

    @classmethod
    def of(cls, model: Any) -> Self:
        encoder, model = (model.encoder, model.model) if type(model) is Encoded else (None, model)
        gate, network = (model.gate, model.model) if hasattr(model, "gate") else (None, model)
        return cls(encoder, gate, network)

    def assemble(self) -> nn.Module:
        model = self.network if self.gate is None else Gated(self.gate, self.network)
        return model if self.encoder is None else Encoded(self.encoder, model)
