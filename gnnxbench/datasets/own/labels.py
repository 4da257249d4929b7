"""The labels and the split in a user's table."""

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_bool_dtype
from torch import Tensor

from gnnxbench.datasets.own.names import listed
from gnnxbench.datasets.own.table import Table, categories, words
from gnnxbench.datasets.own.task import too_many

PARTS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_UNUSED = ("", "none", "unused", "unlabeled", "unlabelled")
_NO_NUMBER = ("", "na", "n/a", "nan", "null", "none", "?", "-")


def take_labels(table: Table) -> tuple[Tensor | None, list[str] | None]:
    """Classes [rows], -1 for none, with their names; or floats [rows] or [rows, tasks]; or None."""
    asked = table.options.named("label")
    if [name.lower() for name in asked] == ["none"]:
        return None, None
    if len(asked) > 1:
        columns = [table.column(name, "label") for name in asked]
        table.taken.update(str(column.name) for column in columns)
        return torch.tensor(np.stack([_numbers(table, one) for one in columns], 1)).float(), None
    column = table.take("label")
    return (None, None) if column is None else labels_in(table, column)


def labels_in(table: Table, column: pd.Series) -> tuple[Tensor, list[str] | None]:
    cells = words(column)
    cells = cells[~cells.str.casefold().isin(_NO_NUMBER)]
    if is_bool_dtype(column) or pd.to_numeric(cells, errors="coerce").isna().any():
        return categories(table, column)
    numbers = _numbers(table, column)
    codes, values = pd.factorize(numbers, sort=True)
    if (values % 1 != 0).any() or too_many(len(values), len(cells)):
        return torch.tensor(numbers).float(), None
    if len(values) > 2 and values[0] == -1:
        table.note(f"-1 is a class of {column.name!r}. Leave a cell empty to give no label")
    return torch.tensor(codes), [str(int(value)) for value in values]


def _numbers(table: Table, column: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    wrong = ~np.isfinite(numbers) & ~words(column).str.casefold().isin(_NO_NUMBER)
    if wrong.any():
        raise table.error(column, wrong, "It needs a finite number, or nothing")
    return numbers


def take_split(table: Table) -> dict[str, Tensor]:
    """Masks [rows] of the parts that the table gives, in one column or in one for each."""
    column = table.take("split")
    if column is None:
        masks = {part: table.take(part) for part in PARTS}
        if found := {part: table.flags(one) for part, one in masks.items() if one is not None}:
            return found
        if (column := _unnamed_split(table)) is None:
            return {}
    cells = words(column).str.casefold()
    if (wrong := ~cells.isin([*sum(PARTS.values(), ()), *_UNUSED])).any():
        raise table.error(column, wrong, f"A split needs {listed(PARTS)} or nothing")
    return {part: torch.tensor(cells.isin(names).to_numpy()) for part, names in PARTS.items()}


def _unnamed_split(table: Table) -> pd.Series | None:
    for name, column in table.frame[table.free()].select_dtypes(exclude=["number", "bool"]).items():
        values = set(words(column).str.casefold()) - set(_UNUSED)
        if values and values <= set(sum(PARTS.values(), ())):
            table.taken.add(name)
            table.note(f"column {name!r} is read as the split")
            return column
    return None
