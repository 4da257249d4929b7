"""What the page shows of each table, and of the ranks across tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from gnnxbench.harness.cell import BASELINE
from gnnxbench.report import wording
from gnnxbench.report.headings import Heading, named
from gnnxbench.report.schema import Row, Summary
from gnnxbench.report.standings import Standing, front, saturated, seconds, standings

_ROWS = 200


class Section:
    """One table that has results."""

    def __init__(self, heading: Heading, rows: Sequence[Row]) -> None:
        self.heading, self.table, self._all = heading, rows[0].table, rows
        self.named = named(rows)
        self.first = max(self.named.values(), key=lambda row: len(row.seeds))
        self.prototypes = {n: row for n, row in self.named.items() if row.kind == "prototypes"}
        listed = {name: row for name, row in self.named.items() if name not in self.prototypes}
        self.rows = {
            name: row
            for position, (name, row) in enumerate(listed.items())
            if position < _ROWS or name == BASELINE or row.kind == "truth"
        }
        self.left_out = len(listed) - len(self.rows)
        self.metrics: dict[str, Summary] = {
            name: one for row in self.rows.values() for name, one in row.scores.items()
        }

    @cached_property
    def flags(self) -> list[str]:
        """Those that all rows have. A saturated metric is marked in its column."""
        rows = [row for row in self.named.values() if row.kind == "explainer"] or [self.first]
        shared = [flag for flag in rows[0].flags if all(flag in row.flags for row in rows)]
        return [flag for flag in shared if flag in wording.FLAGS]

    def own_flags(self, row: Row) -> list[str]:
        return [flag for flag in row.flags if flag in wording.FLAGS and flag not in self.flags]

    @cached_property
    def saturated(self) -> set[str]:
        return {m for m in self.metrics if any(saturated(row, m) for row in self.rows.values())}

    def ranked(self, metric: str) -> int:
        """How many rows have a rank by `metric`."""
        return sum(bool(r.metrics[metric].rank) for r in self.rows.values() if metric in r.metrics)

    @property
    def notes(self) -> tuple[list[str], list[str]]:
        """Failures, which should be seen at once, and the rest."""
        failed = [row for row in self._all if row.status == "failed"]
        rest = [row for row in self._all if row not in (*failed, *self.prototypes.values())]
        failures = [f"{row.explainer}: failed: {row.reason}" for row in failed]
        return failures, list(wording.notes(rest, flags=False))

    @property
    def charts(self) -> dict[str, Any]:
        """What the charts need beside the table's cells. Rows are named by their position."""
        names = list(self.rows)
        summaries = (item for row in self.rows.values() for item in row.scores.items())
        curved = next((name for name, one in summaries if one.curve), None)
        curves = (row.metrics.get(curved or "") for row in self.rows.values())
        return {
            "seconds": [seconds(row) for row in self.rows.values()],
            "fronts": {m: list(map(names.index, front(m, self.rows))) for m in self.metrics},
            "curved": curved,
            "curves": [one and one.curve and [round(y, 4) for y in one.curve] for one in curves],
        }


class Ranks(NamedTuple):
    """One metric's standings, with the tables that they come from and their numbers of rows."""

    metric: str
    higher_is_better: bool | None
    standings: list[Standing]
    sections: list[tuple[Section, int]]


def ranks(sections: Sequence[Section]) -> Iterable[Ranks]:
    """For each metric. First comes the one that orders the most tables."""
    leads = Counter(next(iter(section.metrics), None) for section in sections)
    metrics = {name: one for section in sections for name, one in section.metrics.items()}
    for metric in sorted(metrics, key=lambda name: -leads[name]):
        having = [(section, count) for section in sections if (count := section.ranked(metric))]
        rivals = [
            {name: row for name, row in section.rows.items() if row.kind == "explainer"}
            for section, _ in having
        ]
        if having:
            yield Ranks(metric, metrics[metric].higher_is_better, standings(metric, rivals), having)
