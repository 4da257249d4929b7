"""Sort rows into their tables, and name tables and rows so that no two read alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gnnxbench.report.schema import Row


class Heading(NamedTuple):
    dataset: str
    model: str  # with the device or the table's name, where only that tells two tables apart

    def __str__(self) -> str:
        return " / ".join(filter(None, self))


def by_table(rows: Iterable[Row]) -> list[list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row.table].append(row)
    return list(found.values())


def headed(rows: Sequence[Row]) -> dict[Heading, list[Row]]:
    """The tables that have results, by dataset and model."""
    devices = {row.device for row in rows if row.status == "ok"}

    def heading(row: Row) -> Heading:
        parts = row.model, row.device if len(devices) > 1 else None
        return Heading(row.dataset, " / ".join(filter(None, parts)))

    tables = sorted(filter(named, by_table(rows)), key=lambda table: heading(table[0]))
    uses = Counter(heading(table[0]) for table in tables)
    found = {}
    for table in tables:
        name = heading(table[0])
        if uses[name] > 1:
            name = name._replace(model=f"{name.model} ({table[0].table})".strip())
        found[name] = table
    return found


def named(table: Sequence[Row]) -> dict[str, Row]:
    """The rows of a table that have results. A spec can resolve to other options in a later run."""
    scored = [row for row in table if row.status == "ok"]
    uses = Counter(row.explainer for row in scored)
    return {
        row.explainer + (f" {row.explainer_options}" if uses[row.explainer] > 1 else ""): row
        for row in scored
    }
