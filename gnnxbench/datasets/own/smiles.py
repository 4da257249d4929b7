"""A user's table of molecules."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.utils import cumsum

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.chemistry import Molecules
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.labels import labels_in, take_labels, take_split
from gnnxbench.datasets.own.names import listed
from gnnxbench.datasets.own.table import Columns, Table, words
from gnnxbench.datasets.own.task import assemble


@dataclass(frozen=True, kw_only=True)
class Smiles(Columns, Source):
    """`smiles:path=molecules.csv`. Features come from the molecule, never from other columns."""

    path: Path | None = None
    smiles: str | None = None

    by_default = False

    def load(self, files: Files) -> Dataset:
        if self.path is None:
            raise InputError("name the file, as in smiles:path=molecules.csv")
        notes: list[str] = []
        table = Table.of(self.path, "molecules", self, notes)
        smiles = words(table.need("smiles"))
        limits.check(table.title, "graphs", len(table))
        limits.check(table.title, "characters in a SMILES", max(map(len, smiles), default=0))
        names, truth = table.take_id(), table.take("truth")
        labels, class_names = take_labels(table)
        parts = take_split(table)
        if labels is None and not self.label and (column := _only_label(table)) is not None:
            labels, class_names = labels_in(table, column)

        molecules = Molecules.parse(smiles.tolist(), files)
        rows = molecules.rows.numpy()
        if len(unread := smiles.drop(smiles.index[rows])):
            table.note(
                f"{len(unread):,} of {len(smiles):,} SMILES cannot be read and are left out: "
                + listed(f"row {row}: {text}" for row, text in unread.items())
            )
        marks = {} if truth is None else {"node_mask": _atoms(table, truth.iloc[rows], molecules)}
        ids = smiles if names is None else words(names).where(words(names) != "", smiles)
        return assemble(
            molecules.graphs(labels, **marks),
            None if labels is None else labels[rows],
            {part: mask[rows] for part, mask in parts.items()},
            notes,
            ids=ids.iloc[rows].tolist(),
            class_names=class_names,
        )


def _only_label(table: Table) -> pd.Series | None:
    """The one column that is left, or the one of those that has only 0 and 1."""
    free = [name for name in table.free() if name not in table.row_names()]
    binary = [name for name in free if set(words(table.frame[name])) - {""} == {"0", "1"}]
    if len(found := binary or free) > 1:
        raise InputError(
            f"{table.title}: the columns {listed(found)} could each be the label. Name one with "
            "label=, several with label=a+b, or pass label=none"
        )
    if not found:
        return None
    table.note(f"column {found[0]!r} is read as the label")
    return table.frame[found[0]]


def _atoms(table: Table, column: pd.Series, molecules: Molecules) -> Tensor:
    """[atoms] 1 for those whose numbers a cell lists."""
    cells = [re.findall(r"[^\s,;|\[\]()]+", cell) for cell in words(column)]
    wrong = [
        not all(re.fullmatch(r"\d{1,9}", atom) and int(atom) < size for atom in atoms)
        for atoms, size in zip(cells, molecules.sizes.tolist(), strict=True)
    ]
    if any(wrong):
        raise table.error(column, wrong, "It needs numbers of the molecule's atoms, from 0")
    starts = cumsum(molecules.sizes).tolist()
    mask = torch.zeros(starts.pop())
    mask[[at + int(atom) for at, atoms in zip(starts, cells, strict=True) for atom in atoms]] = 1
    return mask
