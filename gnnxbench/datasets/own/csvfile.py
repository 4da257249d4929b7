"""A CSV file as people save it, read into a DataFrame whose index is the line number."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import pandas as pd

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.layout import NUMBER, Layout, find_layout
from gnnxbench.datasets.own.names import key, listed
from gnnxbench.datasets.own.textfile import TextFile

Decimal = Literal["auto", "point", "comma"]

SAMPLE_ROWS = 1000
_DECIMAL_COMMA = r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:\{thousands}\d{{3}})+(?:\{decimal}\d+)?"


def read_csv(
    path: Path,
    known: Collection[str],
    naming: Collection[str],
    decimal: Decimal,
    notes: list[str],
    headless: list[str] | None = None,
) -> pd.DataFrame:
    """The columns whose keys are `known` mark the header, and those in `naming` stay text.

    A file that starts with numbers has the columns `headless`, if they are as many.
    """
    file = TextFile.survey(path)
    separator, line, names = find_layout(file, known)
    limits.check_shape(path, file.lines, len(names))
    if above := [text for text in file.head[:line] if key(text)]:
        notes.append(f"{path.name}: skipped above the table: {listed(above)}")
    if file.encoding == "cp1252":
        notes.append(f"{path.name} is not UTF-8, and was read as Windows-1252")
    if not all(re.fullmatch(NUMBER, name) for name in names if name):
        line += 1
    elif headless and len(headless) == len(names):
        names = headless
        notes.append(f"{path.name} has no header, so its first line is read as {listed(names)}")
    else:
        raise InputError(f"{path} starts with numbers. Add a first line that names its columns")
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    layout = Layout(separator, line, names)
    text = [position for position, name in enumerate(names) if key(name) in naming]

    mark = "," if decimal == "comma" else "."
    # The sample spares a large file with decimal commas from being read as text first.
    if decimal == "auto" and _has_decimal_commas(
        _parse(file, layout, text, ".", SAMPLE_ROWS), text
    ):
        mark = ","
    frame = _parse(file, layout, text, mark)
    if decimal == "auto" and mark == "." and _has_decimal_commas(frame, text):
        frame = _parse(file, layout, text, mark := ",")
    if len(frame) < file.lines - line:
        notes.append(f"{path.name}: cells in quotes span several lines; check for a stray quote")
    for position, cells in _unread_numbers(frame, text).items():
        where = f"{path}: column {names[position]!r}"
        frame.loc[cells.index, position] = _plain(cells, mark, decimal != "auto", where)
    return frame.set_axis(names, axis=1).set_axis(frame.index + line + 1)


def _parse(
    file: TextFile, layout: Layout, text: list[int], decimal: str, rows: int | None = None
) -> pd.DataFrame:
    with file.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)  # It would drop cells.
        for _ in range(layout.line):
            stream.readline()
        try:
            return pd.read_csv(
                stream,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal=decimal,
                names=range(len(layout.names)),
                dtype=dict.fromkeys(text, str),
                nrows=rows,
                index_col=False,
                keep_default_na=False,
                na_values=[""],
                true_values=["WAHR"],  # a German Excel's TRUE and FALSE
                false_values=["FALSCH"],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise InputError(
                f"{file.path}: its rows do not fit the header {listed(layout.names)}, split at "
                f"{layout.separator!r} ({str(error).strip()}; lines count from below the header). "
                "Quote cells that hold the separator, such as numbers with decimal commas"
            ) from None


def _unread_numbers(frame: pd.DataFrame, text: list[int]) -> dict[int, pd.Series]:
    """The numbers in each column that mostly has numbers, and that pandas left as text."""
    found = {}
    for position in frame.select_dtypes(exclude=["number", "bool"]).columns.difference(text):
        cells = frame[position].dropna().astype(str).str.strip()
        if (numeric := cells.str.fullmatch(NUMBER)).mean() > 0.5:
            found[position] = cells[numeric]
    return found


def _grouped(cells: pd.Series, thousands: str, decimal: str) -> pd.Series:
    return cells.str.fullmatch(_GROUPED.format(thousands=thousands, decimal=decimal))


def _with_both(cells: pd.Series, thousands: str, decimal: str) -> bool:
    """Whether a number has both marks, which leaves no doubt about either."""
    return bool(
        (_grouped(cells, thousands, decimal) & cells.str.contains(decimal, regex=False)).any()
    )


def _has_decimal_commas(frame: pd.DataFrame, text: list[int]) -> bool:
    return any(
        (cells.str.fullmatch(_DECIMAL_COMMA) & ~_grouped(cells, ",", ".")).any()
        or _with_both(cells, ".", ",")
        for cells in _unread_numbers(frame, text).values()
    )


def _plain(cells: pd.Series, mark: str, stated: bool, where: str) -> pd.Series:
    """Numbers as Python writes them. The other mark groups digits only if `mark` is certain."""
    other = "." if mark == "," else ","
    odd = cells[cells.str.contains(other, regex=False)]
    if stated or _with_both(odd, other, mark):
        odd = odd[~_grouped(odd, other, mark)]
    if len(odd):
        raise InputError(
            f"{where} has {odd.iloc[0]!r}, where {other!r} may mark decimals or thousands. Use one "
            "decimal mark throughout and name it with decimal=point or decimal=comma, or leave "
            "the column out with ignore="
        )
    return cells.str.replace(other, "", regex=False).str.replace(mark, ".", regex=False)
