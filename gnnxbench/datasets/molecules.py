"""Molecules and proteins from the TU collection (Morris et al. 2020), and from MoleculeNet."""

from dataclasses import dataclass
from io import BytesIO
from typing import Literal

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.datasets import tu
from gnnxbench.datasets.base import Dataset, Source, split
from gnnxbench.datasets.chemistry import Molecules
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


def _graphs(raw: dict[str, bytes], *elements: int) -> tuple[list[Data], Tensor]:
    """The graphs of TU files and their labels. Node label i is the element `elements[i]`."""
    parts = (name.partition("_")[2].removesuffix(".txt") for name in raw)
    tables = {
        part: tu.table(part, BytesIO(content))
        for part, content in zip(parts, raw.values(), strict=True)
    }
    labels = tables["graph_labels"][:, 0].unique(return_inverse=True)[1]
    atoms = {"atoms": torch.tensor(elements)[tables["node_labels"][:, 0]]} if elements else {}
    return tu.graphs(tables, labels, **atoms), labels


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
        graphs, labels = _graphs(files.read(self.remotes), 6, 7, 8, 9, 53, 17, 35)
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
        elements = 6, 8, 17, 1, 7, 9, 35, 16, 15, 53, 11, 19, 3, 20
        graphs, labels = _graphs(files.read(self.remotes), *elements)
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


@dataclass(frozen=True, kw_only=True)
class Proteins(Source):
    """Dobson and Doig (2003): enzyme or not. Nodes are helices, sheets and turns, one-hot."""

    remotes = (
        _archive(
            _TU,
            "PROTEINS",
            A="4c4b33e272fc95cac6d27ed6d5d12b9a852c8610e91fff59f8f0dbdd5a20df67",
            graph_indicator="8d4ff1e852a5c28561e9bffb44cf9490bc552b13a3b6156dd12dc7f44e9afc4a",
            graph_labels="c0ef9810c440775252872318d0c8adc385588e14bc4c47a2c34aa96ee3c7cdcd",
            node_labels="f758e8ad3d6e3c026b50833d75f6f90735b94eb3345e4243707f495ca8afea8d",
        ),
    )

    def load(self, files: Files) -> Dataset:
        graphs, labels = _graphs(files.read(self.remotes))
        parts = split(labels)
        return Dataset(
            data=graphs,
            **parts,
            classes=2,
            candidates=parts["test"],
            targets=100,
            model="graphconv",
            model_options=every_model(
                {"widths": "32-32-32", "pool": "sum", "epochs": 40, "lr": 0.005}
            ),
        )


@dataclass(frozen=True, kw_only=True)
class BBBP(Source):
    """Martins et al. (2012). Class 1 passes the blood-brain barrier. Features are nine integers."""

    remotes = (
        Remote(
            dataset="bbbp",
            url="https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/BBBP.csv",
            folder="MoleculeNet/bbbp/raw",
            hashes={"BBBP.csv": "d07a38487aeac5cee5508413e468043ef3097451d2a112701c2d60be9ec6b662"},
            megabytes=1,
        ),
    )

    def load(self, files: Files) -> Dataset:
        table = pd.read_csv(BytesIO(files.read(self.remotes)["BBBP.csv"]))
        molecules = Molecules.parse(table["smiles"].tolist(), files)
        labels = torch.tensor(table["p_np"].to_numpy())
        parts = split(labels[molecules.rows])
        unread = len(table) - len(molecules.rows)
        return Dataset(
            data=molecules.graphs(labels),
            **parts,
            classes=2,
            imbalanced=True,
            candidates=parts["test"],
            targets=100,
            model="graphconv",
            model_options=every_model({"widths": "64-64", "epochs": 30, "lr": 0.003}),
            notes=(f"{unread} of {len(table):,} SMILES cannot be read and are left out",),
        )
