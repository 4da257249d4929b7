"""ogbg-molhiv (Hu et al. 2020), from OGB's raw files."""

from dataclasses import dataclass
from io import BytesIO

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files, Remote
from gnnxbench.datasets.settings import every_model

_HASHES = {
    "raw": {
        "edge": "d279b2d408f553cdc6e8ff9712e8eb52ee8831e6f63d29431812e27bca119389",
        "graph-label": "88f950d08c606556cca1c1ffef05229f46d64043ad7fa617e8938a3ae9779993",
        "node-feat": "1e875d13c6442622d2b4f3763e7b0ef48cf2c769828b087ef0efe91c3bdb574b",
        "num-edge-list": "fa058f23514328fd69bc9c4c31fd8f5938c4ce18726855489d0c0e2dfeaddd37",
        "num-node-list": "e26f7e29de4a3985c7f47482838c62f870c90c4d01871c57bfeae1b8d993a24b",
    },
    "split/scaffold": {
        "train": "9f1e46e77897b3de3d19452cbd47c312e2844a0ec664c1c9dc897c10d12e42f0",
        "valid": "eaf4d6b4630f9e689d2b203669674d0dc309673319e8ac32daa9e9ca90e2e1fa",
        "test": "27485729d83edd6f47eb3b8daff69fdb32c9df6b36b17204ef87f8dc1a30eab1",
    },
}


@dataclass(frozen=True, kw_only=True)
class MolHIV(Source):
    """Molecules with nine integer features for each atom. Class 1, 3.5% of them, inhibits HIV.

    Bond features are left out, since the models do not read them.
    """

    remotes = tuple(
        Remote(
            dataset="molhiv",
            url="https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/hiv.zip",
            folder=f"OGB/ogbg_molhiv/{folder}",
            hashes={f"{name}.csv.gz": sha256 for name, sha256 in hashes.items()},
            megabytes=3,
        )
        for folder, hashes in _HASHES.items()
    )

    def load(self, files: Files) -> Dataset:
        raw = files.read(self.remotes)

        def table(name: str) -> Tensor:
            frame = pd.read_csv(BytesIO(raw[f"{name}.csv.gz"]), compression="gzip", header=None)
            return torch.tensor(frame.to_numpy()).contiguous().squeeze(1)

        labels, test = table("graph-label"), table("test")
        # The file has each bond once. As in OGB, its two directions follow each other.
        bonds = table("edge")
        edges = torch.stack([bonds, bonds.flip(1)], dim=1).flatten(0, 1).t()
        parts = zip(
            table("node-feat").split(table("num-node-list").tolist()),
            edges.split((2 * table("num-edge-list")).tolist(), dim=1),
            labels.split(1),
            strict=True,
        )
        active, inactive = test[labels[test] == 1], test[labels[test] == 0]
        drawn = torch.randperm(len(inactive), generator=torch.Generator().manual_seed(0))
        return Dataset(
            data=[Data(x=x, edge_index=part.contiguous(), y=y) for x, part, y in parts],
            train=table("train"),
            val=table("valid"),
            test=test,
            classes=2,
            imbalanced=True,
            candidates=torch.cat([active, inactive[drawn[: len(active)]]]).sort().values,
            targets=100,
            model="graphconv",
            model_options=every_model(
                {"widths": "64-64", "epochs": 10, "lr": 0.003, "batch_size": 256}
            ),
        )
