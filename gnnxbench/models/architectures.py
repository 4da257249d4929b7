"""The architectures. Each stacks one of PyG's convolutions, unchanged."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from pydantic import PositiveInt
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, remove_self_loops, scatter

from gnnx_kernels.propagate import edge_softmax, propagate
from gnnxbench.core.errors import InputError
from gnnxbench.models.base import Activation, Architecture, Weighed
from gnnxbench.models.blocks import Block, first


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
        neighbours = block.project(x, conv.lin_rel.weight, conv.lin_rel.bias)
        return neighbours.addmm_(first(x, block.outputs), conv.lin_root.weight.t())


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
    """h′ᵢ = Σⱼ αᵢⱼWhⱼ + b (Veličković et al. 2018). The `heads` share out each width."""

    heads: PositiveInt = 1
    activation: Activation = "elu"

    counts_neighbours = False
    projects_first = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(width % self.heads for width in self.layer_widths):
            raise InputError(
                f"heads={self.heads} must divide each of widths={self.widths}; change one of them"
            )

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        return pyg.GATConv(inputs, outputs // self.heads, heads=self.heads)

    def weigh(self, edge_index: Tensor, gates: Tensor | None, num_nodes: int) -> Weighed:
        return add_self_loops(*remove_self_loops(edge_index, gates), 1.0, num_nodes)

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        (block,) = blocks
        edges, states = block.adjacency, conv.lin(x).unflatten(1, (self.heads, -1))
        sent = (states * conv.att_src).sum(2).index_select(0, edges.source)
        received = (first(states, block.outputs) * conv.att_dst).sum(2)
        scores = F.leaky_relu(sent + received.index_select(0, edges.receiver), conv.negative_slope)
        attention = edge_softmax(edges, scores, block.weight)
        return propagate(edges, states, attention).flatten(1) + conv.bias


@dataclass(frozen=True, kw_only=True)
class GIN(Architecture):
    """h′ᵢ = MLP(hᵢ + Σⱼ hⱼ), with a perceptron of two layers (Xu et al. 2019)."""

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        mlp = nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Linear(outputs, outputs))
        return pyg.GINConv(mlp)

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        (block,) = blocks
        return conv.nn(block.gather(x) + first(x, block.outputs))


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
        return neighbours + conv.lin_r(first(x, block.outputs))
