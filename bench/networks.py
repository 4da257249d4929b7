"""The models that are timed, written as a PyG user would write them."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import GATConv, GCNConv, GraphConv, global_mean_pool


class GCN(nn.Module):
    def __init__(
        self, features: int, first: int, second: int, classes: int, conv: type = GCNConv
    ) -> None:
        super().__init__()
        self.conv1 = conv(features, first)
        self.conv2 = conv(first, second)
        self.head = nn.Linear(second, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = F.dropout(self.conv1(x, edge_index).relu(), 0.5, self.training)
        x = F.dropout(self.conv2(x, edge_index).relu(), 0.5, self.training)
        return self.head(x)


class OwnConv(GCNConv):
    """A user's subclass, which the engine will not fuse."""


class GAT(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(GATConv(a, b) for a, b in pairwise(widths))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for conv in self.convs[:-1]:
            x = F.elu(conv(x, edge_index))
        return self.convs[-1](x, edge_index)


class GraphClassifier(nn.Module):
    def __init__(self, features: int, first: int, second: int, classes: int) -> None:
        super().__init__()
        self.conv1 = GraphConv(features, first)
        self.conv2 = GraphConv(first, second)
        self.head = nn.Linear(second, classes)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        x = self.conv1(x, edge_index).relu()
        x = self.conv2(x, edge_index).relu()
        return self.head(global_mean_pool(x, batch))
