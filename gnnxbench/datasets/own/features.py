"""The columns of a table that have no role, as features."""

import pandas as pd
import torch
from pandas.api.types import is_numeric_dtype
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.layout import NUMBER
from gnnxbench.datasets.own.names import ROLES, ROW_NAMES, listed, reveals
from gnnxbench.datasets.own.table import Table, categories, words
from gnnxbench.datasets.own.task import too_many

MOST_CATEGORIES = 1000
# In fewer labelled rows, a feature may follow the label by chance.
TELLING_ROWS = 10
# A spreadsheet saves a cell as it shows it. Such numbers must not pass for categories.
_AMOUNT = rf"(?:-?[$€£¥]\s?)?{NUMBER}(?:\s?[%$€£¥])?"


def features(
    table: Table, asked: list[str], labels: Tensor | None = None
) -> tuple[Tensor | None, list[str]]:
    """[rows, width] float32, and its columns' names: numbers as they are and text one-hot.

    Without columns that were `asked` for, those that name rows or may hold the answer are left out.
    `labels` [rows] are classes, or -1.
    """
    names = [str(table.column(name, "features").name) for name in asked] or _harmless(table)
    if roles := table.taken.intersection(names):
        raise InputError(f"features= lists {listed(roles)}, which is an id, label, split or truth")
    parts: list[tuple[Tensor, int | None]] = []
    headings: list[str] = []
    for name in names:
        column = table.frame[name]
        if is_numeric_dtype(column) or _mostly_numbers(column):
            parts.append((table.numbers(column), None))
            headings.append(name)
            if not asked and _recodes(parts[-1][0], labels):
                table.note(f"column {name!r} determines the label. If it is a copy, ignore= it")
            continue
        codes, values = categories(table, column)
        many = too_many(len(values), len(table)) or len(values) > MOST_CATEGORIES
        if not asked and (many or len(values) == len(table) > 2):
            table.note(f"column {name!r} is no feature, since its text differs in most rows")
        elif not asked and _recodes(codes, labels):
            table.note(f"column {name!r} is no feature, since it is the label in other words")
        else:
            parts.append((codes, len(values)))
            headings += [f"{name}={value}" for value in values]
    width = sum(1 if count is None else count for _, count in parts)
    limits.check_shape(f"the features of {table.title}", len(table), width, "ignore= some columns")
    blocks = [
        values[:, None] if count is None else (values[:, None] == torch.arange(count)).float()
        for values, count in parts
    ]
    return torch.cat(blocks, dim=1) if width else None, headings


def _harmless(table: Table) -> list[str]:
    unused = {name for role in ROLES[table.kind] for name in table.answering(role)}
    # An option's column may be repeated in a table that it was not taken from.
    named = [name for role in ("label", "split", "truth") for name in table.options.named(role)]
    unused.update(*map(table.matching, named))
    numbering = {name for name, key in table.keys.items() if key in ("id", *ROW_NAMES)}
    free = table.free()
    empty = table.frame.isna().all()
    reasons = {
        "they may hold a label, split, truth or id": [n for n in free if n in unused or reveals(n)],
        "they are empty": [name for name in free if empty[name]],
        "they number or name the rows": [name for name in free if name in numbering],
    }
    left_out: set[str] = set()
    for reason, names in reasons.items():
        # A DataFrame's index is no column of the user's.
        if shown := [name for name in names if name != "index"]:
            table.note(f"no features, since {reason}: {listed(shown)}")
        left_out.update(names)
    return [name for name in free if name not in left_out]


def _mostly_numbers(column: pd.Series) -> bool:
    cells = words(column)
    return cells[cells != ""].str.fullmatch(_AMOUNT).mean() > 0.5


def _recodes(values: Tensor, labels: Tensor | None) -> bool:
    """Whether each class has one value, and each value one class."""
    if labels is None or (known := labels >= 0).sum() < TELLING_ROWS:
        return False
    values, labels = values[known], labels[known]
    value_of = values.new_zeros(int(labels.max()) + 1).scatter_(0, labels, values)
    if not torch.equal(value_of[labels], values):
        return False
    return len(values) // 2 >= len(values.unique()) == len(labels.unique()) > 1
