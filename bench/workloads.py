"""A trained model, its data and its targets, for each row of the floors table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import k_hop_subgraph, one_hot

from bench.networks import GAT, GCN, GraphClassifier, OwnConv
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files


class Subgraph(NamedTuple):
    x: Tensor
    edge_index: Tensor
    nodes: Tensor  # ids in the user's graph, ascending
    edges: Tensor  # columns of the user's edge_index, ascending
    row: int | None  # the target's, or None for a graph task


@dataclass(frozen=True)
class Workload:
    title: str
    model: nn.Module
    data: Data | list[Data]
    targets: list[int]
    hops: int | None = None  # the fewest that leave a target's output exact; None for graph tasks

    def subgraph(self, target: int) -> Subgraph:
        if self.hops is None:
            graph = self.data[target]
            nodes, edges = torch.arange(graph.num_nodes), torch.arange(graph.num_edges)
            return Subgraph(graph.x, graph.edge_index, nodes, edges, None)
        nodes, edge_index, row, inside = k_hop_subgraph(
            target, self.hops, self.data.edge_index, True, self.data.num_nodes
        )
        return Subgraph(self.data.x[nodes], edge_index, nodes, inside.nonzero()[:, 0], int(row))

    def sample(self, count: int) -> list[int]:
        """One random target from each of `count` size bands, since sizes are heavy-tailed."""
        ordered = sorted(self.targets, key=lambda target: len(self.subgraph(target).nodes))
        count = min(count, len(ordered))
        offsets = np.random.default_rng(0).integers(len(ordered), size=count)
        return [ordered[(k * len(ordered) + offset) // count] for k, offset in enumerate(offsets)]


def trained(
    build: Callable[[], nn.Module], inputs: tuple[Tensor, ...], y: Tensor, on: Tensor, epochs: int
) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = build()
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
        for _ in range(epochs):
            nn.functional.cross_entropy(model(*inputs)[on], y[on]).backward()
            optimizer.step()
            optimizer.zero_grad()
    return model.eval()


def cora(files: Files, conv: type = GCNConv) -> Workload:
    dataset = DATASETS.create("cora").load(files)
    data = dataset.data
    model = trained(
        lambda: GCN(data.num_features, 300, 200, dataset.classes, conv),
        (data.x, data.edge_index),
        data.y,
        dataset.train,
        epochs=30,
    )
    # Two layers, and one more hop for the degrees of the outermost nodes.
    return Workload("Cora, GCN of 300 and 200", model, data, dataset.test.tolist(), hops=3)


def unfused(files: Files) -> Workload:
    work = cora(files, OwnConv)
    return replace(work, title=f"{work.title}, not fused", targets=work.targets[:200])


def ba_shapes(files: Files) -> Workload:
    released = files.data_dir and files.data_dir / "GAtt" / "ba_shapes_3layer.npz"
    if not (released and released.exists()):
        return _generated_ba_shapes(files)
    with np.load(released) as archive:
        arrays = {name: torch.from_numpy(array) for name, array in archive.items()}
    weights = {k.removeprefix("weights/"): v for k, v in arrays.items() if k.startswith("weights/")}
    with torch.random.fork_rng(devices=[]):
        model = GAT(50, 16, 16, 4).eval()
    model.load_state_dict(weights)
    data = Data(x=arrays["x"], edge_index=arrays["edge_index"], y=arrays["y"])
    return Workload("BA-Shapes, GAtt's GAT", model, data, arrays["targets"].tolist(), hops=3)


def _generated_ba_shapes(files: Files) -> Workload:
    dataset = DATASETS.create("ba_shapes").load(files)
    edge_index, y = dataset.data.edge_index, dataset.data.y
    x = one_hot(edge_index[1].bincount().clamp(max=49), 50)
    model = trained(lambda: GAT(50, 16, 16, 4), (x, edge_index), y, dataset.train, epochs=200)
    data, houses = Data(x=x, edge_index=edge_index, y=y), y.nonzero()[:, 0].tolist()
    return Workload("Generated BA-Shapes, a GAT shaped like GAtt's", model, data, houses, hops=3)


def mutag(files: Files, first: int, second: int) -> Workload:
    dataset = DATASETS.create("mutag").load(files)
    union = Batch.from_data_list(dataset.data)
    model = trained(
        lambda: GraphClassifier(union.num_features, first, second, dataset.classes),
        (union.x, union.edge_index, union.batch),
        union.y,
        dataset.train,
        epochs=100,
    )
    title = f"MUTAG, GraphConv of {first} and {second}"
    return Workload(title, model, dataset.data, list(range(len(dataset.data))))
