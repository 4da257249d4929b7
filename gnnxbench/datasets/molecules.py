"""Molecules from the TU collection (Morris et al. 2020), with one-hot atom types."""

from dataclasses import dataclass
from io import BytesIO
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, cumsum, index_to_mask, one_hot

from gnnxbench.datasets.base import Dataset, Source, split
from gnnxbench.datasets.files import Files, Remote
from gnnxbench.datasets.settings import every_model

_TU = "https://www.chrsmrrs.com/graphkerneldatasets"
_PGEXPLAINER = "https://github.com/flyingdoog/PGExplainer/raw/master/dataset"


def _archive(site: str, title: str, **hashes: str) -> Remote:
    return Remote(
        dataset=title.lower(),
        url=f"{site}/{title}.zip",
        folder=f"TUDataset/{title}/raw",
        hashes={f"{title}_{part}.txt": sha256 for part, sha256 in hashes.items()},
        megabytes=6,
    )


def _graphs(raw: dict[str, bytes]) -> tuple[list[Data], Tensor]:
    """The graphs of TU files, with edges in PyG's order, and their labels."""
    tables = {
        name.partition("_")[2].removesuffix(".txt"): torch.from_numpy(
            np.loadtxt(BytesIO(content), dtype=np.int64, delimiter=",")
        )
        for name, content in raw.items()
    }
    owner = tables["graph_indicator"] - 1
    labels = tables["graph_labels"].unique(return_inverse=True)[1]
    edge_index = tables["A"].T - 1
    marks = tables.get("edge_gt")
    # Each mark is sorted along with its (source, target) pair, since the file's order is not PyG's.
    edge_index, marks = coalesce(edge_index, marks, num_nodes=len(owner))
    sizes = owner.bincount()
    edge_owner = owner[edge_index[0]]
    nodes, edges = sizes.tolist(), edge_owner.bincount(minlength=len(sizes)).tolist()
    local = edge_index - cumsum(sizes)[edge_owner]
    columns = {
        "x": one_hot(tables["node_labels"]).split(nodes),
        "edge_index": [part.contiguous() for part in local.split(edges, dim=1)],
        "y": labels.split(1),
    }
    if marks is not None:
        columns["edge_mask"] = marks.float().split(edges)
        marked = index_to_mask(edge_index[:, marks > 0].flatten(), len(owner))
        columns["node_mask"] = marked.float().split(nodes)
    rows = zip(*columns.values(), strict=True)
    return [Data(**dict(zip(columns, row, strict=True))) for row in rows], labels


@dataclass(frozen=True, kw_only=True)
class Mutag(Source):
    """Debnath et al. (1991). Class 1 is mutagenic. The test split is too small to draw from."""

    remotes = (
        _archive(
            _TU,
            "MUTAG",
            A="d9656ca7493f3445d737c711710bb36fd432dddd1c0ea32e1d4713c86ebd28e2",
            graph_indicator="7d520a4d6c7961c0cdeabe076d8fe27e795b6d373485c9a2b744987e560a2056",
            graph_labels="a1518ea39ba3426bd42f57396b9c4baffe68e9adc718caeeab0119c6591a5f2c",
            node_labels="678f429965490e84dd27713017538c995fc05d1621beac910848b600015ee863",
        ),
    )

    def load(self, files: Files) -> Dataset:
        graphs, labels = _graphs(files.read(self.remotes))
        return Dataset(
            data=graphs,
            **split(labels),
            classes=2,
            candidates=torch.arange(len(graphs)),
            targets=100,
            model="graphconv",
            model_options=every_model(
                {"widths": "32-32-32", "pool": "sum", "lr": 0.005, "batch_size": 32},
                degrees=True,  # Atom types alone give the majority class: it takes the rings.
                # Nauen (2021), Table 4
                graphconv={"widths": "300-200", "pool": "mean", "lr": 0.001},
            ),
        )


@dataclass(frozen=True, kw_only=True)
class Mutagenicity(Source):
    """Kazius, McGuire and Bursi (2005), with the NO2 and NH2 bonds that Luo et al. (2020) marked.

    Class 0 is mutagenic. The marked groups also occur in harmless molecules, whose label they do
    not explain, so the candidates are the mutagens that have one.
    """

    candidates: Literal["all", "pgexplainer"] = "all"  # the same ones; the second explains each

    remotes = (
        _archive(
            _TU,
            "Mutagenicity",
            A="ae85e22b4b898ebd819d2ed3adc8f06a7bf1cda746b333086472d19b36711145",
            graph_indicator="88b2d83ff10fad75b3280654061e965976f74e75620058c371ed23567236b4bc",
            graph_labels="b604c7dcbfdf89193901e32abdcbf9b5b92137414ce22231f00ed65d48ec48f9",
            node_labels="b429ec418c831d02dc3088b2fe08d11214627850d2bbdacfa9797c0510e70ae7",
        ),
        _archive(
            _PGEXPLAINER,
            "Mutagenicity",
            edge_gt="d520a35eb480a94a36ff257d9a653d9bcd1fb8adae7698bfe72cc2c101cbce01",
        ),
    )

    def load(self, files: Files) -> Dataset:
        graphs, labels = _graphs(files.read(self.remotes))
        marked = torch.stack([graph.edge_mask.any() for graph in graphs])
        mutagens = (marked & (labels == 0)).nonzero().flatten()
        return Dataset(
            data=graphs,
            **split(labels),
            classes=2,
            candidates=mutagens,
            targets=100 if self.candidates == "all" else len(mutagens),
            model="gcn",
            model_options=every_model(
                {"widths": "20-20-20", "pool": "sum", "epochs": 50, "batch_size": 128},
                gcn={"adjacency": "raw", "normalize": True, "epochs": 100},
            ),
        )
