"""Leaderboard rows as terminal tables. Columns that do not fit continue in a block below."""

from collections.abc import Collection, Iterator, Sequence
from math import ceil
from textwrap import wrap
from typing import NamedTuple

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gnnxbench.report import wording
from gnnxbench.report.headings import by_table
from gnnxbench.report.schema import Row, Summary

LEGEND = (
    "* best, or tied with the best (paired bootstrap, Holm-corrected)\n"
    "# rank by the first metric    - undefined    ms time to explain one target"
)
_HEADER_WIDTH = 10
_NAME_WIDTH = 32
_RULE_UNDER_HEADER = Box("\n".join(["    "] * 2 + [" -- "] + ["    "] * 5), ascii=True)


class Column(NamedTuple):
    header: list[str]  # its lines
    cells: list[str]

    @property
    def width(self) -> int:
        return max(map(cell_len, self.header + self.cells))


def render(rows: Sequence[Row], console: Console, earlier: Collection[str] = ()) -> None:
    """The tables that are named in `earlier` say that they are not this run's."""
    for members in by_table(rows):
        scored = [row for row in members if row.status == "ok"]
        console.print(_title(scored[0] if scored else members[0], earlier))
        if listed := [row for row in scored if row.kind != "prototypes"]:
            for index, block in enumerate(_blocks(listed, console.width)):
                if index:
                    console.line()
                console.print(block)
        for note in wording.notes(members):
            # Unwrapped, so that a path or a command in a reason can be copied.
            console.print(Text(f"  {note}"), soft_wrap=True)
        console.print()


def _title(row: Row, earlier: Collection[str]) -> Text:
    facts = ["from an earlier run"] * (row.table in earlier) + wording.facts(row)
    name = " / ".join(filter(None, [row.dataset, row.model, row.device]))
    return Text.assemble((name, "bold"), f": {', '.join(facts)}" if facts else "")


def _blocks(rows: Sequence[Row], width: int) -> Iterator[Table]:
    metrics = {name: summary for row in rows for name, summary in row.scores.items()}
    leads = [row.metrics.get(next(iter(metrics), "")) for row in rows]
    ranks = Column(["#"], [str(lead.rank) if lead and lead.rank else "-" for lead in leads])
    names = Column(["explainer"], [row.explainer for row in rows])

    columns = [
        Column(_header(name, summary), [_mean(row.metrics.get(name)) for row in rows])
        for name, summary in metrics.items()
    ]
    if metrics:
        columns.insert(1, Column(["95%", "interval"], [_interval(lead) for lead in leads]))
    columns.append(Column(["ms"], [wording.milliseconds(row.seconds_per_target) for row in rows]))

    name_width = min(names.width, _NAME_WIDTH)

    def needed(block: list[Column]) -> int:
        return ranks.width + 1 + name_width + sum(1 + column.width for column in block)

    blocks: list[list[Column]] = [[]]
    for column in columns:
        if blocks[-1] and needed([*blocks[-1], column]) > width:
            blocks.append([])
        blocks[-1].append(column)

    for block in blocks:
        # The box draws one space between columns. Padding adds another where there is room.
        padding = int(needed(block) + len(block) + 1 <= width)
        table = Table(
            box=_RULE_UNDER_HEADER, show_edge=False, padding=(0, padding, 0, 0), pad_edge=False
        )
        table.add_column("#", justify="right")
        table.add_column("explainer", width=name_width, overflow="fold")
        for column in block:
            table.add_column(Text("\n".join(column.header), justify="right"), overflow="fold")
        # rich would drop the space that stands in for a star, and the digits would not line up.
        figures = ([cell.rjust(column.width) for cell in column.cells] for column in block)
        for line in zip(ranks.cells, names.cells, *figures, strict=True):
            table.add_row(*(Text(cell, style="bold" * cell.endswith("*")) for cell in line))
        yield table


def _header(name: str, summary: Summary) -> list[str]:
    lines = []
    for word in name.split("_"):
        parts = max(1, ceil(len(word) / _HEADER_WIDTH))
        lines += wrap(word, len(word) // parts + 1)
    return lines if summary.higher_is_better else [*lines, "(lower)"]


def _mean(summary: Summary | None) -> str:
    if summary is None or summary.mean is None:
        return "-"
    return f"{summary.mean:z.3f}{'*' if summary.tied else ' '}"


def _interval(summary: Summary | None) -> str:
    if summary is None or summary.mean is None:
        return "-"
    return f"{summary.low:z.2f}..{summary.high:z.2f}"
