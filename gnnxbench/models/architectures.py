"""The architectures. All but the last two stack one of PyG's convolutions, unchanged."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, remove_self_loops, scatter

from gnnx_kernels.propagate import edge_softmax, propagate
from gnnxbench.core.errors import InputError
from gnnxbench.engine.weights import leading
from gnnxbench.models.base import Activation, Architecture, Weighed, added
from gnnxbench.models.blocks import Block
from gnnxbench.models.network import Network
from gnnxbench.models.states import StateConv


@dataclass(frozen=True, kw_only=True)
class GCN(Architecture):
    """H′ = ÂHW + b (Kipf and Welling 2017).

    Â has self-loops and is normalised by degree. With `adjacency=raw` it is the adjacency matrix
    itself, as in Luo et al. (2020).
    """

    adjacency: Literal["normalized", "raw"] = "normalized"

    projects_first = True

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        return pyg.GCNConv(inputs, outputs, normalize=self.adjacency == "normalized")

    def weigh(self, edge_index: Tensor, gates: Tensor | None, num_nodes: int) -> Weighed:
        if self.adjacency == "raw":
            return edge_index, gates
        return gcn_norm(edge_index, gates, num_nodes)

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        (block,) = blocks
        return block.project(x, conv.lin.weight, conv.bias)


@dataclass(frozen=True, kw_only=True)
class GraphConv(Architecture):
    """h′ᵢ = W₁hᵢ + W₂ Σⱼ hⱼ + b (Morris et al. 2019)."""

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        return pyg.GraphConv(inputs, outputs)

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        (block,) = blocks
        return block.mix(x, conv.lin_rel.weight, conv.lin_root.weight, conv.lin_rel.bias)


@dataclass(frozen=True, kw_only=True)
class SGC(Architecture):
    """H = ÂᴷXW + b (Wu et al. 2019): a GCN without activations, whose K weights are one.

    So K is the number of `widths`, and only the last of them is a width.
    """

    activation: Activation = "none"

    counts_neighbours = False
    projects_first = True

    def conv_widths(self) -> list[int]:
        return self.layer_widths[-1:]

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        return pyg.SGConv(inputs, outputs, K=len(self.layer_widths))

    def weigh(self, edge_index: Tensor, gates: Tensor | None, num_nodes: int) -> Weighed:
        return gcn_norm(edge_index, gates, num_nodes)

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        x = F.linear(x, conv.lin.weight)
        for block in blocks:
            x = block.gather(x)
        return x + conv.lin.bias


@dataclass(frozen=True, kw_only=True)
class GAT(Architecture):
    """h′ᵢ = Σⱼ αᵢⱼWhⱼ + b (Veličković et al. 2018). The `heads` share out each width.

    With `head=none` the last layer has one attention head, and the classes take its width's place.
    """

    heads: PositiveInt = 1
    activation: Activation = "elu"
    head: Literal["linear", "none"] = added("linear")
    bias: bool = added(True)  # in the attention layers

    counts_neighbours = False
    projects_first = True

    def __post_init__(self) -> None:
        super().__post_init__()
        shared = self.layer_widths[: -1 if self.head == "none" else None]
        if any(width % self.heads for width in shared):
            raise InputError(
                f"heads={self.heads} must divide each of widths={self.widths}; change one of them"
            )

    def attention(self, inputs: int, width: int, heads: int) -> nn.Module:
        return pyg.GATConv(inputs, width, heads=heads, bias=self.bias)

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        return self.attention(inputs, outputs // self.heads, self.heads)

    def layers(self, features: int, classes: int) -> tuple[list[nn.Module], nn.Module | None]:
        if self.head == "linear":
            return super().layers(features, classes)
        widths = [features, *self.layer_widths[:-1]]
        hidden = [self.conv(*pair) for pair in pairwise(widths)]
        return [*hidden, self.attention(widths[-1], classes, 1)], None

    def weigh(self, edge_index: Tensor, gates: Tensor | None, num_nodes: int) -> Weighed:
        return add_self_loops(*remove_self_loops(edge_index, gates), 1.0, num_nodes)

    def scores(self, conv: Any, x: Tensor, block: Block) -> tuple[Tensor, Tensor]:
        """[inputs, heads, C] states to send, and [e, heads] attention logits."""
        edges, states = block.adjacency, conv.lin(x).unflatten(1, (conv.heads, -1))
        sent = (states * conv.att_src).sum(2).index_select(0, edges.source)
        received = (leading(states, block.outputs) * conv.att_dst).sum(2)
        logits = sent + received.index_select(0, edges.receiver)
        return states, F.leaky_relu(logits, conv.negative_slope)

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        (block,) = blocks
        states, scores = self.scores(conv, x, block)
        attention = edge_softmax(block.adjacency, scores, block.weight)
        out = propagate(block.adjacency, states, attention).flatten(1)
        return out + conv.bias if self.bias else out


@dataclass(frozen=True, kw_only=True)
class GATv2(GAT):
    """A GAT whose logits are aᵀ LeakyReLU(W₁hⱼ + W₂hᵢ) (Brody, Alon and Yahav 2022)."""

    def attention(self, inputs: int, width: int, heads: int) -> nn.Module:
        return pyg.GATv2Conv(inputs, width, heads=heads, bias=self.bias)

    def scores(self, conv: Any, x: Tensor, block: Block) -> tuple[Tensor, Tensor]:
        edges = block.adjacency
        sent, received = (lin(x).unflatten(1, (conv.heads, -1)) for lin in (conv.lin_l, conv.lin_r))
        both = sent.index_select(0, edges.source) + received.index_select(0, edges.receiver)
        return sent, (F.leaky_relu(both, conv.negative_slope) * conv.att).sum(2)


@dataclass(frozen=True, kw_only=True)
class SuperGAT(GAT):
    """A GAT whose products ⟨Whᵢ, Whⱼ⟩ also learn to predict the edges (Kim and Oh 2021).

    `mx` multiplies GAT's logit by the product's sigmoid. `sd` takes the scaled product alone.
    """

    form: Literal["mx", "sd"] = "mx"
    edge_loss: NonNegativeFloat = 4.0  # the weight of that prediction's loss, as in PyG's example

    trims = False  # That loss ranges over all edges.

    def attention(self, inputs: int, width: int, heads: int) -> nn.Module:
        kind = self.form.upper()
        return pyg.SuperGATConv(inputs, width, heads=heads, bias=self.bias, attention_type=kind)

    def own_loss(self, network: Network) -> Tensor:
        convs: Any = network.convs
        losses = torch.stack([conv.get_attention_loss() for conv in convs])
        for conv in convs:  # A tensor that is part of an autograd graph cannot be copied.
            conv.att_x = conv.att_y = None
        return self.edge_loss * losses.sum()


@dataclass(frozen=True, kw_only=True)
class GIN(Architecture):
    """h′ᵢ = MLP(hᵢ + Σⱼ hⱼ), with a perceptron of two layers (Xu et al. 2019)."""

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        mlp = nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Linear(outputs, outputs))
        return pyg.GINConv(mlp)

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        (block,) = blocks
        return conv.nn(block.gather(x) + leading(x, block.outputs))


@dataclass(frozen=True, kw_only=True)
class SAGE(Architecture):
    """h′ᵢ = W₁hᵢ + W₂ meanⱼ hⱼ + b (Hamilton, Ying and Leskovec 2017)."""

    counts_neighbours = False

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        return pyg.SAGEConv(inputs, outputs)

    def weigh(self, edge_index: Tensor, gates: Tensor | None, num_nodes: int) -> Weighed:
        receiver = edge_index[1]
        gates = torch.ones_like(receiver, dtype=torch.float32) if gates is None else gates
        return edge_index, gates / scatter(gates, receiver, 0, num_nodes).clamp_min(1)[receiver]

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        (block,) = blocks
        neighbours = block.project(x, conv.lin_l.weight, conv.lin_l.bias)
        return neighbours + conv.lin_r(leading(x, block.outputs))


@dataclass(frozen=True, kw_only=True)
class MPNN(Architecture):
    """e′ = MLP[e‖hᵢ‖hⱼ] and h′ᵢ = MLP[Σe′‖hᵢ], as in Sanchez-Lengeling et al. (2020)."""

    edge_width: PositiveInt = 20
    activation: Activation = "none"  # Each MLP ends in its own, and a layer normalisation.

    trims = False

    def graph_widths(self) -> list[int]:
        """Of the global state before each layer, and after the last."""
        return [0] * (len(self.layer_widths) + 1)

    def convs(self, features: int) -> list[nn.Module]:
        nodes = [features, *self.layer_widths]
        edges = [0] + [self.edge_width] * len(self.layer_widths)
        pairs = map(pairwise, (nodes, edges, self.graph_widths()))
        return [StateConv(*widths) for widths in zip(*pairs, strict=True)]


@dataclass(frozen=True, kw_only=True)
class GraphNets(MPNN):
    """An MPNN whose updates also read a global state u′ = MLP[Σe′‖Σh′‖u] (Battaglia et al. 2018).

    So every node of a graph has a say in every other's prediction.
    """

    global_width: PositiveInt = 100

    def graph_widths(self) -> list[int]:
        # The first layer has no such state to read, and nothing would read the last layer's.
        return [0] + [self.global_width] * (len(self.layer_widths) - 1) + [0]
