"""A CSV file as people save it, read into a DataFrame whose index is the line number."""

import csv
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.names import key, listed
from gnnxbench.datasets.own.textfile import TextFile

Decimal = Literal["auto", "point", "comma"]

# Where two fit equally well, the earlier wins: commas and spaces also occur inside cells.
SEPARATORS = "\t;,| "
SAMPLE_ROWS = 1000
NUMBER = r"[+-]?[\d.,]*\d[\d.,]*(?:[eE][+-]?\d+)?"
_DECIMAL_COMMA = r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:\{thousands}\d{{3}})+(?:\{decimal}\d+)?"


class Layout(NamedTuple):
    separator: str
    line: int  # of the header, from 0
    names: list[str]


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
    separator, line, names = _layout(file, known)
    limits.check_shape(path, file.lines, len(names))
    if above := [text for text in file.head[:line] if key(text)]:
        notes.append(f"{path.name}: skipped above the table: {listed(above)}")
    if file.encoding == "cp1252":
        notes.append(f"{path.name} is not UTF-8, and was read as Windows-1252")
    if not all(re.fullmatch(NUMBER, name) for name in names if name):
        line += 1
    elif headless and len(headless) == len(names):
        names = headless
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


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:  # The csv module refuses long cells, as a wrong separator makes them.
        return [cell.strip() for cell in line.split(separator.strip(" ") or None)]
    try:
        (cells,) = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _layout(file: TextFile, known: Collection[str]) -> Layout:
    """The separator and header that show the most known names, and else the most even rows."""
    filled = {line: text for line, text in enumerate(file.head) if key(text)}
    if not filled:
        raise InputError(f"{file.path} is empty, or starts with {len(file.head)} empty lines")
    found = []
    for separator in SEPARATORS:
        rows = {line: _cells(text, separator) for line, text in filled.items()}
        widths = [len(cells) for cells in rows.values()]
        width = max(reversed(widths), key=widths.count)
        # A title, which a spreadsheet pads with separators, fills one cell.
        full = [
            line
            for line, cells in rows.items()
            if len(cells) >= width - (not rows[max(rows)][-1])
            and (sum(map(bool, cells)) > 1 or width == 1)
        ]
        named = {line: _known(rows[line], known) for line in list(rows)[:10]}
        # Prose may have known words too, but then not in as many cells as the rows have.
        fitting = [line for line in named if named[line] and (line in full or width <= 2)]
        fitting = [line for line in fitting if len(rows[line]) <= max(widths[1:] or widths) + 1]
        plain = [line for line in full if not filled[line].startswith(("#", "%"))]
        line = max(fitting, key=named.__getitem__) if fitting else (plain or full or [*rows])[0]
        even = sum(len(rows[each]) == len(rows[line]) for each in rows if each >= line)
        score = named.get(line, 0), len(rows[line]) > 1 and even
        found.append((score, Layout(separator, line, rows[line])))
    return max(found, key=lambda each: each[0])[1]


def _known(cells: list[str], known: Collection[str]) -> int:
    """How many cells are known names. A single one among data, such as the class Y, is none."""
    count = sum(key(cell) in known for cell in cells)
    numbers = [cell for cell in cells if re.fullmatch(NUMBER, cell)]
    # pandas names columns 0, 1, 2 and so on.
    counted = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
    return count if count > 1 or not numbers or counted else 0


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


def _has_decimal_commas(frame: pd.DataFrame, text: list[int]) -> bool:
    return any(
        (cells.str.fullmatch(_DECIMAL_COMMA) & ~_grouped(cells, ",", ".")).any()
        for cells in _unread_numbers(frame, text).values()
    )


def _plain(cells: pd.Series, mark: str, stated: bool, where: str) -> pd.Series:
    """Numbers as Python writes them. Only a `stated` decimal mark lets the other group digits."""
    other = "." if mark == "," else ","
    odd = cells[cells.str.contains(other, regex=False)]
    if stated:
        odd = odd[~_grouped(odd, other, mark)]
    if len(odd):
        raise InputError(
            f"{where} has {odd.iloc[0]!r}, where {other!r} may mark decimals or thousands. Use one "
            "decimal mark throughout, and name it with decimal=point or decimal=comma"
        )
    return cells.str.replace(other, "", regex=False).str.replace(mark, ".", regex=False)
