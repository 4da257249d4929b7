"""Molecules whose class follows from a rule on their fragments (Sanchez-Lengeling et al. 2020)."""

from dataclasses import dataclass
from io import BytesIO
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gnnxbench.datasets.base import Dataset, Source, split
from gnnxbench.datasets.chemistry import Molecules
from gnnxbench.datasets.files import Files, Missing, Remote
from gnnxbench.datasets.settings import every_model

_SITE = "https://github.com/google-research/graph-attribution/raw/main/data"
# The values that get a one-hot column, by the position of the feature in PyG's `from_smiles`.
_ONE_HOT = {
    0: (6, 7, 8, 9, 15, 16, 17, 35, 53),  # C, N, O, F, P, S, Cl, Br, I
    2: (1, 2, 3, 4),  # neighbours, with hydrogens
    4: (0, 1, 2, 3),  # hydrogens
    7: (1,),  # aromatic
}


def _remotes(name: str, folder: str, *hashes: str) -> tuple[Remote, ...]:
    names = (
        f"{folder}_smiles.csv",
        f"{folder}_traintest_indices.npz",
        "y_true.npz",
        "true_raw_attribution_datadicts.npz",
    )
    return tuple(
        Remote(
            dataset=name,
            url=f"{_SITE}/{folder}/{file}",
            folder=f"GraphAttribution/{folder}",
            hashes={file: sha256},
            megabytes=2,
        )
        for file, sha256 in zip(names, hashes, strict=True)
    )


def _features(x: Tensor) -> Tensor:
    blocks = [x[:, column, None] == torch.tensor(values) for column, values in _ONE_HOT.items()]
    return torch.cat(blocks, dim=1).float()


@dataclass(frozen=True, kw_only=True)
class Attribution(Source):
    """Class 1 has the fragments. `node_masks` has a column for each way to choose among them."""

    imbalanced: ClassVar[bool] = True

    def load(self, files: Files) -> Dataset:
        table, indices, answers, truths = map(BytesIO, files.read(self.remotes).values())
        smiles = pd.read_csv(table)["smiles"].tolist()
        # The table has a column `label` too, which disagrees with the rule in up to half the rows.
        labels = torch.from_numpy(np.load(answers)["y"][:, 0]).long()
        molecules = Molecules.parse(smiles, files)
        # `files.read` has checked the SHA-256 of this pickle.
        records = np.load(truths, allow_pickle=True)["datadict_list"].ravel()
        if molecules.sizes.tolist() != [len(record["nodes"]) for record in records]:
            raise Missing("this RDKit reads other atoms than the ground truth has; update it")
        graphs = molecules.graphs(labels, x=_features(molecules.x))
        for graph, record in zip(graphs, records, strict=True):
            graph.node_masks = torch.from_numpy(record["nodes"] > 0)

        parts = np.load(indices)
        known, test = (torch.from_numpy(np.sort(parts[f"{p}_index"])) for p in ("train", "test"))
        val = known[split(labels[known])["val"]]
        candidates = test[labels[test] == 1]
        return Dataset(
            data=graphs,
            train=known[~torch.isin(known, val)],
            val=val,
            test=test,
            classes=2,
            imbalanced=self.imbalanced,
            candidates=candidates,
            targets=min(100, len(candidates)),
            model="graphconv",
            # The rules ask whether a fragment occurs anywhere, which is a maximum.
            model_options=every_model(
                {"widths": "32-32-32", "pool": "max", "epochs": 20, "lr": 0.005, "batch_size": 128}
            ),
        )


class Benzene(Attribution):
    """A benzene ring."""

    imbalanced = False
    remotes = _remotes(
        "benzene",
        "benzene",
        "aa52389639d0989dc5bb726c364fbc38ed520468d6606d67679d24b7e6720a28",
        "fef8c8842e8faf33a427a54b3bf801834060d57a1991f2d96dcab641bbad41dd",
        "50d99b8c80ac19410029175787fd993d0634e7dc7b94fbc93739cd1110963d2e",
        "92db47ac62eecf9bcbb015ec1c5bfe6a7d32d5bdedd9a81ac4d42225acb68a9c",
    )


class FluorideCarbonyl(Attribution):
    """A fluoride and a carbonyl."""

    remotes = _remotes(
        "fluoride_carbonyl",
        "logic7",
        "7915107a397240cec3daf027d713db2bed107d19d9d941b6d36a4a334a5dfae8",
        "707780a49c4d2e9f971b1ef52f6db300c4e8b1080de33265cddc404627e86481",
        "20577c22a6975f20c033a2cf213df9108c10756e7971e83cdd6009f05f2896d5",
        "842a6985ee45f8a85a5e7294199cfa7fc866365357ff1bae371a7a23467b00b2",
    )


class AlkaneCarbonyl(Attribution):
    """An unbranched alkane and a carbonyl."""

    remotes = _remotes(
        "alkane_carbonyl",
        "logic8",
        "7c4d1863a2f6a026ef3dafc4c7f54519cdd75aa15ea1f298b08e64fa3b75d11d",
        "138a7fbf52c6940a01d3838a2c431da0530d1eb58df64e02c8d3719ff99073a0",
        "3e6a1b7e86dad945522fd9cf838d2366f785e16c73e8f37e608ef9d3d467d655",
        "749d6f00695f799aeb1a0e7194a5caa0a68d8c0e99b5f05ff9161ced03bf84b2",
    )


class AmineEtherBenzene(Attribution):
    """An amine, an ether and a benzene ring."""

    remotes = _remotes(
        "amine_ether_benzene",
        "logic10",
        "a7bd976a7868bb6d1538909f2febb7ba80d3c39d65be852b3909bcc4eddb222e",
        "227703522209d2fe9173d1b102d840f5e0aee4ada7ab3cfcada793dfb5b9b9b5",
        "638811fae7c573152dbac5bcde1e71d70b3731f3966cac4427859cab5f05c022",
        "f8e8c1896fb0540b3523dda2a7540f26e0371779fdb13650a871fcf59a2138cb",
    )
