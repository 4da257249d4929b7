"""Zachary's karate club, which PyG ships."""

from dataclasses import dataclass

import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.settings import every_model


@dataclass(frozen=True, kw_only=True)
class Karate(Source):
    """Zachary (1977), with the four communities of Kipf and Welling (2017).

    One node of each community is labelled. The others alternate between validation and test.
    """

    def load(self, files: Files) -> Dataset:
        club = KarateClub()[0]
        nodes = torch.arange(club.num_nodes)
        rest = nodes[~club.train_mask]
        rest = rest[club.y[rest].argsort(stable=True)]
        return Dataset(
            data=Data(x=club.x, edge_index=club.edge_index, y=club.y),
            train=nodes[club.train_mask],
            val=rest[::2].sort().values,
            test=rest[1::2].sort().values,
            classes=4,
            candidates=nodes,
            targets=len(nodes),
            model="gcn",
            model_options=every_model({"widths": "16-16", "dropout": 0.5, "weight_decay": 5e-4}),
        )
