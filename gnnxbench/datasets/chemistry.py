"""Molecules from SMILES, through RDKit, with the features of PyG's `from_smiles`."""

import hashlib
import json
from dataclasses import dataclass
from typing import Self

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import from_rdmol

from gnnxbench.core.cache import Stored, remember
from gnnxbench.core.errors import InputError
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.datasets.joined import apart

# Raise this when a change to `_parse` makes stored molecules stale.
FORMAT = 1


@dataclass(frozen=True)
class Molecules:
    """Those that RDKit can read, one after the other. Hydrogens are counted, and are no nodes."""

    rows: Tensor  # [molecules] the position of each among the SMILES
    sizes: Tensor  # [molecules]
    edge_counts: Tensor  # [molecules]
    x: Tensor  # [atoms, 9] integers, of which the first is the atomic number
    edge_index: Tensor  # [2, edges]
    edge_attr: Tensor  # [edges, 3] integers

    @classmethod
    def parse(cls, smiles: list[str], files: Files) -> Self:
        """Parsing takes far longer than loading, so the result is kept in the cache."""
        try:
            import rdkit
        except ImportError:
            raise Missing("SMILES need RDKit. Install it: pip install 'gnnxbench[chem]'") from None
        key = {
            "format": FORMAT,
            "smiles": hashlib.sha256(json.dumps(smiles).encode()).hexdigest(),
            "versions": [rdkit.__version__, torch_geometric.__version__],
        }
        stored = remember(files.cache / "processed", key, lambda: _parse(smiles))
        return cls(**{name: tensor.long() for name, tensor in stored.tensors.items()})

    def graphs(self, y: Tensor | None, **nodes: Tensor) -> list[Data]:
        """`y` has a row for each SMILES. Attributes of `nodes` may replace `x`."""
        return apart(
            self.sizes,
            self.edge_index,
            self.edge_counts,
            nodes={"x": self.x, "atoms": self.x[:, 0].contiguous(), **nodes},
            edges={"edge_attr": self.edge_attr},
            graphs=None if y is None else {"y": y[self.rows]},
        )


def _parse(smiles: list[str]) -> Stored:
    from rdkit import Chem, rdBase

    parameters = Chem.SmilesParserParams()
    parameters.parseName = False  # type: ignore[assignment]  # Or "C CO" would be methane.
    found = {}
    with rdBase.BlockLogs():
        for row, text in enumerate(smiles):
            molecule = Chem.MolFromSmiles(text, parameters) if text.isascii() else None
            if molecule is not None and molecule.GetNumAtoms():
                try:
                    found[row] = from_rdmol(molecule)
                except ValueError:  # An atom or bond that PyG's features cannot describe.
                    continue
    if not found:
        raise InputError(
            f"RDKit can read none of the {len(smiles):,} SMILES; is that their column?"
        )
    graphs = found.values()
    tensors = {
        "rows": torch.tensor(list(found)),
        "sizes": torch.tensor([len(graph.x) for graph in graphs]),
        "edge_counts": torch.tensor([len(graph.edge_attr) for graph in graphs]),
        "x": torch.cat([graph.x for graph in graphs]).byte(),
        "edge_index": torch.cat([graph.edge_index for graph in graphs], dim=1).short(),
        "edge_attr": torch.cat([graph.edge_attr for graph in graphs]).byte(),
    }
    return Stored(tensors, {})
