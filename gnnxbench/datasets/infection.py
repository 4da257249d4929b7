"""The infection benchmark of Faber, Moghaddam and Wattenhofer (2021)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import networkx as nx
import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch_geometric.data import Data

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.base import Dataset, Generated, split
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.settings import every_model

HOPS = 3


def spread(graph: nx.DiGraph, infected: list[int]) -> Data:
    """Label each node with its distance from `infected`, or HOPS + 1 if that is further.

    `edge_truth` pairs each node that has exactly one shortest path with that path's edges.
    """
    labels = torch.full((len(graph),), HOPS + 1)
    paths = {node: [node] for node in infected}
    previous: set[int] = set()
    for distance, layer in zip(range(HOPS + 1), nx.bfs_layers(graph, infected), strict=False):
        labels[layer] = distance
        for node in layer:
            parents = previous.intersection(graph.predecessors(node))
            if len(parents) == 1 and (path := paths.get(parents.pop())):
                paths[node] = [*path, node]
        previous = set(layer)
    column = {edge: i for i, edge in enumerate(sorted(graph.edges))}
    truth = [(node, column[edge]) for node in sorted(paths) for edge in pairwise(paths[node])]
    if not truth:
        raise InputError("no node has a unique path from the infected; change `probability`")
    return Data(
        x=torch.stack([labels == 0, labels > 0], dim=1).float(),
        edge_index=torch.tensor(list(column)).T.contiguous(),
        y=labels,
        edge_truth=torch.tensor(truth).T.contiguous(),
    )


@dataclass(frozen=True, kw_only=True)
class Infection(Generated):
    """A directed random graph whose features say only who is infected and who is healthy."""

    nodes: Annotated[int, Field(ge=10)] = 1000
    probability: Annotated[float, Field(gt=0, lt=1)] = 0.004  # of each edge
    infected: PositiveInt = 50

    def load(self, files: Files) -> Dataset:
        if self.infected >= self.nodes:
            raise InputError(f"infected={self.infected} must be less than nodes={self.nodes}")
        graph = nx.gnp_random_graph(self.nodes, self.probability, seed=self.seed, directed=True)
        infected = np.random.default_rng(self.seed).choice(self.nodes, self.infected, replace=False)
        data = spread(graph, infected.tolist())
        return Dataset(
            data=data,
            **split(data.y, self.seed),
            classes=HOPS + 2,
            candidates=data.edge_truth[0].unique(),
            targets=100,
            model="graphconv",
            model_options=every_model({"widths": "20-20-20", "epochs": 500, "concat": True}),
        )
