"""Blocks that keep a state for each edge, and by option for each graph (Battaglia et al. 2018)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter


class States(NamedTuple):
    """What a block hands to the next, beside the nodes' states. The first gets only `batch`."""

    batch: Tensor | None  # [nodes] each node's graph; None for one graph
    edges: Tensor | None = None  # [edges, width]
    graphs: Tensor | None = None  # [graphs, width]


class Update(nn.Module):
    """LayerNorm(MLP[a‖b‖…]) with two ReLU layers. An input of width 0 is left out.

    Each input is projected before its rows are gathered, so no edge holds the concatenation.
    """

    def __init__(self, inputs: list[int], width: int) -> None:
        super().__init__()
        self.inputs = [each for each in inputs if each]
        self.first = nn.Linear(sum(inputs), width)
        self.rest = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.LayerNorm(width)
        )

    def forward(self, *parts: tuple[Tensor | None, Tensor | None]) -> Tensor:
        """Each part is a state, and the rows of it to take, or None for all in order."""
        given = [(state, rows) for state, rows in parts if state is not None]
        total: Tensor = self.first.bias
        weights = self.first.weight.split(self.inputs, dim=1)
        for (state, rows), weight in zip(given, weights, strict=True):
            term = F.linear(state, weight)
            total = total + (term if rows is None else term.index_select(0, rows))
        return self.rest(total)


class StateConv(MessagePassing):
    """e′ = MLP[e‖h_receiver‖h_sender‖u], h′ = MLP[Σe′‖h‖u], and u′ = MLP[Σe′‖Σh′‖u].

    Each argument is a width before and after. A state of width 0 is absent. An edge's new state is
    its message, and both sums read the messages, so a mask covers all that the edge contributes.
    """

    def __init__(
        self, nodes: tuple[int, int], edges: tuple[int, int], graphs: tuple[int, int]
    ) -> None:
        super().__init__(aggr="sum")
        self.edge = Update([edges[0], nodes[0], nodes[0], graphs[0]], edges[1])
        self.node = Update([edges[1], nodes[0], graphs[0]], nodes[1])
        self.graph = Update([edges[1], nodes[1], graphs[0]], graphs[1]) if graphs[1] else None

    def forward(self, x: Tensor, edge_index: Tensor, states: States) -> tuple[Tensor, States]:
        source, receiver = edge_index
        batch, edges, graphs = states
        if batch is None:
            batch = torch.zeros(x.size(0), dtype=torch.long, device=x.device)
        edges = self.edge((edges, None), (x, receiver), (x, source), (graphs, batch[receiver]))
        received = self.propagate(edge_index, edges=edges, size=(x.size(0), x.size(0)))
        x = self.node((received, None), (x, None), (graphs, batch))
        if self.graph is not None:
            sums = [(scatter(each, batch), None) for each in (received, x)]
            graphs = self.graph(*sums, (graphs, None))
        return x, States(batch, edges, graphs)

    def message(self, edges: Tensor) -> Tensor:
        return edges
