"""A user's table, whose columns are taken by their role. Only what is left can be a feature."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import torch
from pydantic import BeforeValidator
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.csvfile import Decimal, read_csv
from gnnxbench.datasets.own.names import NAMING, ROLES, ROW_NAMES, key, listed

ENDS = ["source", "target"]
_YES = {"1", "true", "yes", "t", "y", "wahr"}
_NO = {"0", "false", "no", "f", "n", "falsch", ""}


def _joined(value: Any) -> Any:
    return "+".join(map(str, value)) if isinstance(value, list | tuple) else value


# Several are joined by "+", since a spec's commas part its options.
Names = Annotated[str | None, BeforeValidator(_joined)]


@dataclass(frozen=True, kw_only=True)
class Columns(Options):
    """Options that name the column of a role, where its own name does not."""

    id: str | None = None
    label: Names = None  # several for several tasks, or "none"
    split: str | None = None
    truth: str | None = None
    ignore: Names = None
    decimal: Decimal = "auto"

    def named(self, role: str) -> list[str]:
        text = vars(self).get(role)
        return [name.strip() for name in text.split("+")] if text else []


class Table:
    def __init__(
        self, frame: pd.DataFrame, kind: str, title: str, options: Columns, notes: list[str]
    ) -> None:
        self.kind, self.title, self.options, self.notes = kind, title, options, notes
        limits.check_shape(title, *frame.shape)
        frame = frame.rename(columns=str).dropna(how="all")
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()]
            raise InputError(f"{title} has two columns named {listed(twice)}; rename one")
        padding = frame.columns.str.startswith("Unnamed: ") & frame.isna().all()
        self.frame = frame.loc[:, ~padding].infer_objects()
        self.keys = {name: key(name) for name in self.frame.columns}
        self.ignored = {name for each in options.named("ignore") for name in self.matching(each)}
        self.taken: set[str] = set()

    @classmethod
    def of(cls, given: Path | pd.DataFrame, kind: str, options: Columns, notes: list[str]) -> Self:
        if isinstance(given, pd.DataFrame):
            if kind == "edges" and list(given.columns) == [0, 1]:
                given = given.set_axis(ENDS, axis=1)
            if any(given.index.names):
                fresh = [name for name in given.index.names if name and name not in given]
                given = given.reset_index(fresh) if fresh else given
            elif kind != "edges" and "index" not in given:
                given = given.reset_index(names="index")
            return cls(given.reset_index(drop=True), kind, f"the {kind} table", options, notes)
        if not isinstance(given, Path):
            raise InputError(f"{kind} must be a pandas DataFrame, not {type(given).__name__}")
        names = {
            role: {*aliases, *map(key, options.named(role))}
            for role, aliases in ROLES[kind].items()
        }
        naming = {name for role in NAMING for name in names.get(role, ())} | set(ROW_NAMES)
        if kind == "molecules":
            naming |= names["truth"]
        known = naming.union(*names.values())
        naming.update(map(key, options.named("ignore")))
        headless = ENDS if kind == "edges" else None
        frame = read_csv(given, known, naming, options.decimal, notes, headless)
        return cls(frame, kind, given.name, options, notes)

    def __len__(self) -> int:
        return len(self.frame)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.title}: {text}")

    def error(self, column: pd.Series, wrong: Any, cause: str) -> InputError:
        """About the first of the cells that are `wrong`."""
        cells = column[np.asarray(wrong)]
        cell = "is empty" if pd.isna(cells.iloc[0]) else f"has {listed(cells.iloc[:1])}"
        more = f" (and {len(cells) - 1:,} more)" if len(cells) > 1 else ""
        return InputError(
            f"{self.title}, row {cells.index[0]}{more}: column {column.name!r} {cell}. {cause}"
        )

    def matching(self, name: str) -> list[str]:
        return [name] if name in self.keys else [c for c, k in self.keys.items() if k == key(name)]

    def column(self, name: str, option: str) -> pd.Series:
        if len(found := self.matching(name)) != 1:
            some = "several such columns" if found else "no such column"
            raise InputError(f"{option}={name}: {self.title} has {some} among {listed(self.keys)}")
        return self.frame[found[0]]

    def free(self) -> list[str]:
        """The columns that have no role yet, and are not to be ignored."""
        closed = self.taken | self.ignored
        return [name for name in self.keys if name not in closed]

    def answering(self, role: str) -> list[str]:
        """The free columns whose own names give them the role."""
        aliases = ROLES[self.kind].get(role, ())
        found = [name for name in self.free() if self.keys[name] in aliases]
        labelled = self.options.label or any(k in aliases and k != "y" for k in self.keys.values())
        if role == "label" and labelled and "x" in self.keys.values():
            return [name for name in found if self.keys[name] != "y"]  # a coordinate
        return found

    def take(self, role: str, *, elsewhere: bool = False) -> pd.Series | None:
        """The column of a role, if any. One that an option names may lie `elsewhere`."""
        if names := self.options.named(role):
            if elsewhere and not self.matching(names[0]):
                return None
            column = self.column(names[0], role)
        else:
            claimed = {key(name) for each in ROLES[self.kind] for name in self.options.named(each)}
            found = [name for name in self.answering(role) if self.keys[name] not in claimed]
            if len(found) > 1:
                raise InputError(
                    f"{self.title}: the columns {listed(found)} could each be the {role}. "
                    + (f"Name one with {role}=" if hasattr(self.options, role) else "Remove one")
                )
            if not found:
                return None
            column = self.frame[found[0]]
        self.taken.add(str(column.name))
        return column

    def need(self, role: str) -> pd.Series:
        if (column := self.take(role)) is None:
            raise InputError(
                f"{self.title} has no column {role!r} among {listed(self.keys)}. Name it with "
                f"{role}=, or add a first line that names the columns"
            )
        return column

    def take_id(self) -> pd.Series | None:
        column = self.take("id")
        if column is None and (spare := self.row_names()):
            self.taken.add(spare[0])
            return self.frame[spare[0]]
        return column

    def row_names(self) -> list[str]:
        free = {self.keys[name]: name for name in self.free()}
        return [free[k] for k in ROW_NAMES if k in free]

    def ids(self, column: pd.Series) -> pd.Series:
        cells = words(column)
        if (cells == "").any():
            raise self.error(column, cells == "", "Fill it in, or remove the row")
        return cells

    def numbers(self, column: pd.Series) -> Tensor:
        """[rows] float32."""
        values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        numbers = torch.tensor(values).float()
        if not numbers.isfinite().all():
            raise self.error(
                column,
                ~numbers.isfinite(),
                "It needs a finite number with no unit, or ignore= for the column",
            )
        return numbers

    def flags(self, column: pd.Series) -> Tensor:
        """[rows] bool. An empty cell is false."""
        cells = words(column).str.casefold()
        if (wrong := ~cells.isin(_YES | _NO)).any():
            raise self.error(column, wrong, "It needs 1 or 0, true or false, yes or no")
        return torch.tensor(cells.isin(_YES).to_numpy())


def words(column: pd.Series) -> pd.Series:
    """The cells as text, with "" for none. Whole numbers lose the .0 that pandas gives them."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise InputError(
            f"column {column.name!r} holds lists or arrays; give each number its own column"
        ) from None
    text = [str(value).strip() for value in values.tolist()]
    if all(cell.endswith((".0", ",0")) and cell[:-2].lstrip("-").isdecimal() for cell in text):
        text = [cell[:-2] for cell in text]
    cells = np.array([*text, ""], dtype=object)[codes]
    return pd.Series(cells, column.index, name=column.name, dtype=object)


def categories(table: Table, column: pd.Series) -> tuple[Tensor, list[str]]:
    """Each cell's place among the sorted values, or -1 if it is empty, and those values."""
    cells = words(column)
    folded = cells.str.casefold()
    codes, _ = pd.factorize(folded.where(folded != ""), sort=True)
    names = cells[codes >= 0].groupby(codes[codes >= 0]).first().tolist()
    if variants := sorted(set(cells.unique()) - {*names, ""}):
        table.note(
            f"in column {column.name!r}, letter case is ignored, as in {listed(variants, 3)}"
        )
    return torch.tensor(codes), names
