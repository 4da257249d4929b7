"""Small generated stand-ins for the thesis's datasets, so that the studies run without files."""

from dataclasses import dataclass, replace

import pytest
import torch
from torch_geometric.data import Data

from gnnxbench.core.registry import Entry
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.base import Dataset, Source, split
from gnnxbench.datasets.karate import Karate

TINY = {"widths": "8-8", "epochs": 50, "lr": 0.05}


class Club(Karate):
    def load(self, files):
        return replace(super().load(files), model_options={"gcn": TINY})


@dataclass(frozen=True, kw_only=True)
class Rings(Source):
    def load(self, files):
        generator = torch.Generator().manual_seed(0)
        ring = torch.stack([torch.arange(5), torch.arange(5).roll(1)])
        labels = torch.arange(20) % 2
        graphs = [
            Data(
                x=torch.randn(5, 3, generator=generator) + label,
                edge_index=torch.cat([ring, ring.flip(0)], 1),
                y=label[None],
            )
            for label in labels
        ]
        return Dataset(
            data=graphs,
            **split(labels),
            classes=2,
            candidates=torch.arange(20),
            targets=20,
            model="graphconv",
            model_options={"graphconv": TINY},
        )


@pytest.fixture
def stand_ins(monkeypatch):
    """cora and mutag are generated, and the other datasets are missing."""
    monkeypatch.delenv("GNNXBENCH_DATA", raising=False)
    for name, source in {"cora": Club, "mutag": Rings}.items():
        monkeypatch.setitem(DATASETS.entries, name, Entry(f"{__name__}:{source.__name__}", ""))
