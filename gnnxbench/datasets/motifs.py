"""Graphs with planted motifs, after Ying et al. (2019) and Luo et al. (2020).

The ground truth is a motif's own edges: never those that attach it, nor the random ones.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import networkx as nx
import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import one_hot

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.base import Dataset, Generated, Settings, split
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.settings import every_model

FEATURES = 10
DEGREES = 50  # one-hot columns; larger degrees share the last
Noise = Annotated[float, Field(ge=0, le=1)]


class Motif(NamedTuple):
    edges: list[tuple[int, int]]
    labels: list[int]  # by node; the base graph has label 0


def _cycle(size: int) -> Motif:
    return Motif(list(nx.cycle_graph(size).edges), [1] * size)


HOUSE = Motif([(0, 1), (1, 2), (2, 3), (3, 0), (4, 0), (4, 1)], [1, 1, 2, 2, 3])
GRID = Motif(list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3)).edges), [1] * 9)


def _attached_as_in_pyg(nodes: int, links: int, rng: np.random.Generator) -> nx.Graph:
    """Preferential attachment that draws with replacement, so a node may get under `links`."""
    starts, ends = list(range(links)), rng.permutation(links).tolist()
    for node in range(links, nodes):
        starts += [node] * links
        ends += rng.choice(starts + ends, links).tolist()
    graph = nx.empty_graph(nodes)
    graph.add_edges_from((u, v) for u, v in zip(starts, ends, strict=True) if u != v)
    return graph


def _plant(graph: nx.Graph, motif: Motif, anchor: int, door: int = 0) -> int:
    """Add the motif, with its node `door` joined to `anchor`, and return its first node."""
    first = len(graph)
    graph.add_nodes_from((first + i, {"label": label}) for i, label in enumerate(motif.labels))
    graph.add_edges_from(((first + u, first + v) for u, v in motif.edges), truth=True)
    graph.add_edge(anchor, first + door)
    return first


def _check_room(graph: nx.Graph, count: int) -> None:
    if count > len(graph):
        raise InputError(f"{count} motifs do not fit on {len(graph)} base nodes; ask for fewer")


def _plant_evenly(graph: nx.Graph, motif: Motif, count: int) -> list[int]:
    _check_room(graph, count)
    spacing = len(graph) // count
    return [_plant(graph, motif, k * spacing) for k in range(count)]


def _link(graph: nx.Graph, count: int, left: range, right: range, rng: np.random.Generator) -> None:
    """Add `count` new edges between random nodes of `left` and of `right`."""
    for _ in range(100 * count):
        u, v = (int(rng.integers(side.start, side.stop)) for side in (left, right))
        if u != v and not graph.has_edge(u, v):
            graph.add_edge(u, v)
            count -= 1
        if not count:
            break
    if count:
        raise InputError("the graph is too dense to take its random edges; ask for fewer")


def _add_noise(graph: nx.Graph, share: float, rng: np.random.Generator) -> nx.Graph:
    nodes = range(len(graph))
    _link(graph, int(share * graph.number_of_edges()), nodes, nodes, rng)
    return graph


def _to_data(graph: nx.Graph, feature: float = 1.0) -> Data:
    marked = graph.edges(data="truth", default=False)
    rows = np.array(sorted(row for u, v, truth in marked for row in ((u, v, truth), (v, u, truth))))
    labels = torch.tensor([graph.nodes[node].get("label", 0) for node in range(len(graph))])
    return Data(
        x=torch.full((len(graph), FEATURES), feature),
        edge_index=torch.from_numpy(rows[:, :2].T.copy()),
        y=labels,
        edge_mask=torch.from_numpy(rows[:, 2]).float(),
        node_mask=(labels > 0).float(),
    )


def _models(degrees: bool = True, gcn: dict[str, Any] | None = None, **shared: Any) -> Settings:
    """Three layers of 20. The `gcn` is that of Luo et al. (2020), which can count neighbours."""
    return every_model(
        {"widths": "20-20-20", "epochs": 1000, "concat": True} | shared,
        degrees=degrees,
        gcn={"adjacency": "raw", "normalize": True} | (gcn or {}),
    )


@dataclass(frozen=True, kw_only=True)
class Planted(Generated):
    """`candidates=pgexplainer` explains exactly the nodes or graphs that Luo et al. evaluate."""

    candidates: Literal["all", "pgexplainer"] = "all"

    def task(
        self,
        data: Data | list[Data],
        labels: Tensor,
        every: Tensor,
        luo: slice | Tensor,
        models: Settings,
    ) -> Dataset:
        """`luo` picks the published targets from `every` candidate."""
        candidates = every if self.candidates == "all" else every[luo]
        return Dataset(
            data=data,
            **split(labels, self.seed),
            classes=int(labels.max()) + 1,
            candidates=candidates,
            targets=100 if self.candidates == "all" else len(candidates),
            model="gcn",
            model_options=models,
        )

    def node_task(self, data: Data, luo: slice, models: Settings | None = None) -> Dataset:
        every = data.node_mask.nonzero().flatten()
        return self.task(data, data.y, every, luo, models or _models())


@dataclass(frozen=True, kw_only=True)
class Houses(Planted):
    nodes: Annotated[int, Field(gt=5)] = 300  # of the base graph
    motifs: PositiveInt = 80
    noise: Noise | None = None  # random edges, as a share of the others; 0.01 unless a variant says

    @property
    def _luo(self) -> slice:
        """The first node of each house, but for the first quarter of the houses."""
        return slice(5 * (self.motifs // 4), 5 * self.motifs, 5)

    def _graph(self, rng: np.random.Generator) -> nx.Graph:
        graph = nx.barabasi_albert_graph(self.nodes, 5, seed=int(rng.integers(2**32)))
        _plant_evenly(graph, HOUSE, self.motifs)
        return _add_noise(graph, 0.01 if self.noise is None else self.noise, rng)


@dataclass(frozen=True, kw_only=True)
class BAShapes(Houses):
    """Houses on a Barabási-Albert graph. A node's label is its place in a house, or 0.

    `variant=gatt` is PyG's construction, with one-hot degrees, as Shin et al. (2025) use it.
    """

    variant: Literal["gnnexplainer", "gatt"] = "gnnexplainer"

    def load(self, files: Files) -> Dataset:
        rng = np.random.default_rng(self.seed)
        if self.variant == "gnnexplainer":
            return self.node_task(_to_data(self._graph(rng)), self._luo)
        graph = _attached_as_in_pyg(self.nodes, 3, rng)
        _check_room(graph, self.motifs)
        for anchor in rng.choice(self.nodes, self.motifs, replace=False).tolist():
            _plant(graph, HOUSE, anchor, int(rng.integers(5)))
        data = _to_data(_add_noise(graph, self.noise or 0.0, rng))
        data.x = one_hot(data.edge_index[1].bincount().clamp(max=DEGREES - 1), DEGREES)
        dataset = self.node_task(data, self._luo, _models(degrees=False))
        return replace(dataset, targets=len(dataset.candidates))


@dataclass(frozen=True, kw_only=True)
class BACommunity(Houses):
    """Two BA-Shapes graphs. The second has labels 4 to 7, and two features tell them apart."""

    links: PositiveInt = 350  # random edges between the two

    def load(self, files: Files) -> Dataset:
        rng = np.random.default_rng(self.seed)
        graph = nx.disjoint_union(self._graph(rng), self._graph(rng))
        half = len(graph) // 2
        _link(graph, self.links, range(half), range(half, 2 * half), rng)
        data = _to_data(graph)
        second = torch.arange(2 * half) >= half
        data.x = torch.from_numpy(rng.standard_normal((2 * half, FEATURES))).float()
        data.x[:, :2] = data.x[:, :2] * 0.5**0.5 + torch.where(second, 1.0, -1.0)[:, None]
        data.y += 4 * second
        # Eight of the features are noise, which a model left to itself would memorise.
        models = _models(dropout=0.1, weight_decay=0.001, gcn={"epochs": 2000})
        return self.node_task(data, self._luo, models)


@dataclass(frozen=True, kw_only=True)
class TreeCycles(Planted):
    """Six-cycles on a balanced binary tree. The label says whether a node is on one."""

    height: Annotated[int, Field(ge=1, le=20)] = 8
    motifs: PositiveInt = 60
    noise: Noise = 0.01

    def load(self, files: Files) -> Dataset:
        rng = np.random.default_rng(self.seed)
        graph = nx.balanced_tree(2, self.height)
        tree = range(len(graph))
        for first in _plant_evenly(graph, _cycle(6), self.motifs):
            if rng.random() < 0.5:
                _link(graph, 1, tree, range(first + 1, first + 6), rng)
        return self.node_task(_to_data(_add_noise(graph, self.noise, rng)), slice(None, None, 6))


@dataclass(frozen=True, kw_only=True)
class TreeGrid(Planted):
    """3 by 3 grids on a balanced binary tree. The label says whether a node is on one."""

    height: Annotated[int, Field(ge=1, le=20)] = 8
    motifs: PositiveInt = 80
    noise: Noise = 0.01

    def load(self, files: Files) -> Dataset:
        graph = nx.balanced_tree(2, self.height)
        _plant_evenly(graph, GRID, self.motifs)
        _add_noise(graph, self.noise, np.random.default_rng(self.seed))
        return self.node_task(_to_data(graph), slice(289))


@dataclass(frozen=True, kw_only=True)
class BA2Motifs(Planted):
    """Barabási-Albert trees, the first half with a five-cycle (class 0), the rest with a house."""

    graphs: Annotated[int, Field(ge=10)] = 1000
    nodes: Annotated[int, Field(ge=2)] = 20  # of each base graph

    def load(self, files: Files) -> Dataset:
        rng = np.random.default_rng(self.seed)
        labels = (torch.arange(self.graphs) >= self.graphs // 2).long()
        motifs = (_cycle(5), HOUSE)
        graphs = []
        for label in labels.split(1):
            graph = nx.barabasi_albert_graph(self.nodes, 1, seed=int(rng.integers(2**32)))
            _plant(graph, motifs[int(label)], int(rng.integers(self.nodes)))
            data = _to_data(graph, feature=0.1)
            data.y = label
            graphs.append(data)
        every = torch.arange(self.graphs)
        first_fifths = every - labels * (self.graphs // 2) < self.graphs // 10
        # Now and then a start stays at chance. One that succeeds ends the training.
        models = _models(epochs=100, concat=False, pool="sum", starts=5)
        return self.task(graphs, labels, every, first_fifths, models)
