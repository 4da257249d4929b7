"""Two datasets of the Open Graph Benchmark (Hu et al. 2020), from its raw files."""

import zlib
from dataclasses import dataclass
from io import BytesIO
from typing import ClassVar

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from gnnxbench.datasets.base import Dataset, Source, Split, evenly
from gnnxbench.datasets.files import Files, Missing, Remote
from gnnxbench.datasets.joined import apart
from gnnxbench.datasets.published import Published
from gnnxbench.datasets.settings import every_model

_SITE = "https://snap.stanford.edu/ogb/data"
_HIV = {
    "raw/edge": "d279b2d408f553cdc6e8ff9712e8eb52ee8831e6f63d29431812e27bca119389",
    "raw/graph-label": "88f950d08c606556cca1c1ffef05229f46d64043ad7fa617e8938a3ae9779993",
    "raw/node-feat": "1e875d13c6442622d2b4f3763e7b0ef48cf2c769828b087ef0efe91c3bdb574b",
    "raw/num-edge-list": "fa058f23514328fd69bc9c4c31fd8f5938c4ce18726855489d0c0e2dfeaddd37",
    "raw/num-node-list": "e26f7e29de4a3985c7f47482838c62f870c90c4d01871c57bfeae1b8d993a24b",
    "split/scaffold/train": "9f1e46e77897b3de3d19452cbd47c312e2844a0ec664c1c9dc897c10d12e42f0",
    "split/scaffold/valid": "eaf4d6b4630f9e689d2b203669674d0dc309673319e8ac32daa9e9ca90e2e1fa",
    "split/scaffold/test": "27485729d83edd6f47eb3b8daff69fdb32c9df6b36b17204ef87f8dc1a30eab1",
}


def _table(content: bytes, dtype: str = "int64", rows: int | None = None) -> Tensor:
    frame = pd.read_csv(BytesIO(content), compression="gzip", header=None, dtype=dtype, nrows=rows)
    return torch.tensor(frame.to_numpy()).contiguous().squeeze(1)


@dataclass(frozen=True, kw_only=True)
class MolHIV(Source):
    """Molecules with nine integer features for each atom. Class 1, 3.5% of them, inhibits HIV.

    Bond features are left out, since the models do not read them.
    """

    remotes = (
        Remote(
            dataset="molhiv",
            url=f"{_SITE}/graphproppred/csv_mol_download/hiv.zip",
            folder="OGB/ogbg_molhiv",
            hashes={f"{name}.csv.gz": sha256 for name, sha256 in _HIV.items()},
            megabytes=3,
        ),
    )

    def load(self, files: Files) -> Dataset:
        tables = map(_table, files.read(self.remotes).values())
        bonds, labels, x, bond_counts, sizes, train, val, test = tables
        # The file has each bond once. As in OGB, its two directions follow each other.
        edges = torch.stack([bonds, bonds.flip(1)], dim=1).flatten(0, 1).t()
        nodes = {"x": x, "atoms": x[:, 0] + 1}  # OGB counts the elements from 0.
        return Dataset(
            data=apart(sizes, edges, 2 * bond_counts, nodes=nodes, graphs={"y": labels}),
            train=train,
            val=val,
            test=test,
            classes=2,
            imbalanced=True,
            candidates=evenly(test, labels),
            targets=100,
            model="graphconv",
            model_options=every_model(
                {"widths": "64-64", "epochs": 10, "lr": 0.003, "batch_size": 256}
            ),
        )


@dataclass(frozen=True, kw_only=True)
class Arxiv(Published):
    """Computer science papers with mean word vectors, split by year. Edges point to the cited.

    No hash of its files is pinned. They must have the published counts instead.
    """

    undirected: bool = False  # as in OGB's own baselines

    shapes: ClassVar[dict[str, tuple[int, ...]]] = {
        "raw/node-feat": (169_343, 128),
        "raw/node-label": (169_343,),
        "raw/edge": (1_166_243, 2),
        "split/time/train": (90_941,),
        "split/time/valid": (29_799,),
        "split/time/test": (48_603,),
    }
    classes: ClassVar[int] = 40
    remotes = (
        Remote(
            dataset="arxiv",
            url=f"{_SITE}/nodeproppred/arxiv.zip",
            folder="OGB/ogbn_arxiv",
            hashes=dict.fromkeys(f"{name}.csv.gz" for name in shapes),
            megabytes=90,
        ),
    )

    def load(self, files: Files) -> Dataset:
        x, y, pairs, train, val, test = self._tables(files)
        edge_index = to_undirected(pairs.T) if self.undirected else pairs.T.contiguous()
        return self.dataset(
            Data(x=x, edge_index=edge_index, y=y),
            Split(train=train, val=val, test=test),
            targets=100,
            metric_options={"integrated_fidelity": {"samples": 10, "steps": 16}},
            model="gcn",
            model_options=every_model({"widths": "64-64", "epochs": 60, "lr": 0.02}),
        )

    def download(self, files: Files) -> None:
        super().download(files)
        self._tables(files)

    def _tables(self, files: Files) -> list[Tensor]:
        raw = files.read(self.remotes)
        try:
            tables = [self._counted(name, raw[f"{name}.csv.gz"]) for name in self.shapes]
            x, y, pairs, *parts = tables
            if y.unique().tolist() != list(range(self.classes)):
                raise ValueError(f"the labels are not the {self.classes} published classes")
            if not torch.equal(torch.cat(parts).sort().values, torch.arange(len(x))):
                raise ValueError("the split does not have each node once")
            if pairs.min() < 0 or pairs.max() >= len(x) or not x.isfinite().all():
                raise ValueError("an edge is out of range, or a feature is missing")
        except ValueError as error:
            files.discard(self.remotes)
            raise Missing(
                f"arxiv's files are damaged or another version: {error}. Run `gnnxbench download "
                f"arxiv`, and replace any in {self.remotes[0].folder} of the data directory"
            ) from None
        return tables

    def _counted(self, name: str, content: bytes) -> Tensor:
        shape = self.shapes[name]
        try:
            table = _table(content, "float32" if "feat" in name else "int64", shape[0] + 1)
        except (ValueError, OverflowError, OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{name}.csv.gz cannot be read ({error})") from None
        if table.shape != shape:
            raise ValueError(f"{name}.csv.gz does not have the published shape {list(shape)}")
        return table
