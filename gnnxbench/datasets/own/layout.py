"""The separator and the header of a CSV file, from its first lines."""

import csv
import re
from collections.abc import Collection
from statistics import mode
from typing import NamedTuple

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.own.names import key
from gnnxbench.datasets.own.textfile import TextFile

# Where two fit equally well, the earlier wins: commas and spaces also occur inside cells.
SEPARATORS = "\t;,| "
TITLE_LINES = 10
NUMBER = r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?"
# Names of columns that are also common in cells, and so show no header.
_ALSO_CELLS = {"y", "train", "val", "valid", "validation", "test"}


class Layout(NamedTuple):
    separator: str
    line: int  # of the header, from 0
    names: list[str]


def find_layout(file: TextFile, known: Collection[str]) -> Layout:
    """The one whose header has the most `known` names, and then the most rows of its width."""
    lines = {line: text for line, text in enumerate(file.head) if key(text)}
    if not lines:
        raise InputError(f"{file.path} is empty, or starts with many empty lines")
    telling = set(known) - _ALSO_CELLS
    found = []
    for separator in SEPARATORS:
        rows = {line: _cells(text, separator) for line, text in lines.items()}
        width = mode(len(cells) for cells in reversed(rows.values()))
        named = {line: _known(rows[line], telling) for line in list(rows)[:TITLE_LINES]}
        if separator == " ":  # Spaces also part the words of a title, or of a column's name.
            named = {line: count * (len(rows[line]) == width) for line, count in named.items()}
        line = max(named, key=named.__getitem__)
        line = line if named[line] else _first_full(rows, width)
        if separator != " " or set(SEPARATORS[:-1]).isdisjoint(lines[line]):
            names = rows[line]
            even = sum(len(cells) == len(names) > 1 for at, cells in rows.items() if at >= line)
            found.append(((named.get(line, 0), even), Layout(separator, line, names)))
    return max(found, key=lambda each: each[0])[1]


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:  # The csv module refuses long cells, as a wrong separator makes them.
        return [cell.strip() for cell in line.split(separator.strip(" ") or None)]
    try:
        (cells,) = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _known(cells: list[str], telling: set[str]) -> int:
    """How many cells are known names. A single one among numbers is data."""
    count = sum(key(cell) in telling for cell in cells)
    numbers = [cell for cell in cells if re.fullmatch(NUMBER, cell)]
    # pandas names columns 0, 1, 2 and so on.
    counted = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
    return count if count > 1 or not numbers or counted else 0


def _first_full(rows: dict[int, list[str]], width: int) -> int:
    """The first line that is no comment and no title. A spreadsheet pads a title's one cell."""
    trailing = not rows[max(rows)][-1]
    for line, cells in rows.items():
        wide = len(cells) >= width - trailing and (sum(map(bool, cells)) > 1 or width <= 2)
        if wide and (cells[-1] or width != 2) and not cells[0].startswith(("#", "%")):
            return line
    return min(rows)
