"""Leaderboard rows as terminal tables. Columns that do not fit continue in a block below."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from textwrap import wrap
from typing import NamedTuple

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gnnxbench.report.schema import REMOVED, Row, Summary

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


def render(rows: Sequence[Row], console: Console) -> None:
    tables = defaultdict(list)
    for row in rows:
        tables[row.table].append(row)
    for members in tables.values():
        scored = [row for row in members if row.status == "ok"]
        console.print(_title(scored[0] if scored else members[0]))
        if scored:
            for index, block in enumerate(_blocks(scored, console.width)):
                if index:
                    console.line()
                console.print(block)
        for note in _notes(members):
            # Unwrapped, so that a path or a command in a reason can be copied.
            console.print(Text(note), soft_wrap=True)
        console.print()


def _title(row: Row) -> Text:
    facts = []
    if row.model_accuracy is not None:
        facts.append(f"accuracy {row.model_accuracy:.3f}")
    if row.model_roc_auc is not None:
        facts.append(f"ROC-AUC {row.model_roc_auc:.3f}")
    if REMOVED in row.metrics:
        facts.append(f"removed {row.metrics[REMOVED].mean:.3f}")
    if row.status == "ok":
        facts += [_counted(row.targets, "target"), _counted(len(row.seeds), "seed")]
        facts += [f"{row.engine} engine"]
    name = " / ".join(filter(None, [row.dataset, row.model, row.device]))
    return Text.assemble((name, "bold"), f": {', '.join(facts)}" if facts else "")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _scores(row: Row) -> dict[str, Summary]:
    return {name: summary for name, summary in row.metrics.items() if name != REMOVED}


def _blocks(rows: Sequence[Row], width: int) -> Iterator[Table]:
    metrics = {name: summary for row in rows for name, summary in _scores(row).items()}
    leads = [row.metrics.get(next(iter(metrics), "")) for row in rows]
    ranks = Column(["#"], [str(lead.rank) if lead and lead.rank else "-" for lead in leads])
    names = Column(["explainer"], [row.explainer for row in rows])

    columns = [
        Column(_header(name, summary), [_mean(row.metrics.get(name)) for row in rows])
        for name, summary in metrics.items()
    ]
    if metrics:
        columns.insert(1, Column(["95%", "interval"], [_interval(lead) for lead in leads]))
    columns.append(Column(["ms"], [_milliseconds(row.seconds_per_target or 0) for row in rows]))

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


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f}"


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    """Each remark once, with the explainers that it concerns, unless it concerns them all."""
    concerned: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        remarks = list(_caveats(row)) if row.status == "ok" else [f"{row.status}: {row.reason}"]
        for remark in remarks:
            concerned[remark].append(row)
    scored = [row for row in rows if row.status == "ok"]
    for remark, some in concerned.items():
        who = ", ".join(row.explainer for row in some)
        yield f"  {remark}" if some in (rows, scored) else f"  {who}: {remark}"


def _caveats(row: Row) -> Iterator[str]:
    total = row.targets * len(row.seeds)
    affected = {
        "constant_scores": row.constant_targets,
        "non_finite_scores": row.non_finite_targets,
    }
    for flag in row.flags:
        yield f"flag {flag}" + (f" ({affected[flag]} of {total})" if flag in affected else "")
    if partial := [
        f"{name} {one.count}" for name, one in _scores(row).items() if one.count < total
    ]:
        yield f"defined values, of {total}: {', '.join(partial)}"
    if row.inapplicable:
        yield f"does not apply: {', '.join(row.inapplicable)}"
    if row.engine == "module":
        yield f"module engine: {row.engine_reason}"
