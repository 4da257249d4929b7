"""What a study is: plans for the harness, and a comparison of their rows with a publication."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gnnxbench.core.specs import Options
from gnnxbench.datasets.files import Files
from gnnxbench.harness.cell import Cell
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.store import Store
from gnnxbench.report.schema import Row

_NOTED = ("majority_class", "collapsed_gate", "constant_scores", "non_finite_scores")


class Finding(NamedTuple):
    """A statement of the publication, and what was measured about it."""

    published: str
    ours: str


@dataclass(frozen=True)
class Comparison:
    """`values` has a line for each value: its `setting`, what it is of, `published`, `ours`, the
    95% interval from `low` to `high`, and a `note`. A value that does not exist is NaN.
    """

    values: pd.DataFrame
    findings: list[Finding]
    figures: dict[str, Figure] = field(default_factory=dict)  # by the stem of its file's name


@dataclass(frozen=True, kw_only=True)
class Study(Options, ABC):
    # What `ours` is, and what else a reader of the values must know.
    caption: ClassVar[str]

    @abstractmethod
    def plans(self, quick: bool) -> list[Plan]: ...

    @abstractmethod
    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        """From the rows of those plans, whatever their status."""

    def pictures(self, cells: Sequence[Cell], store: Store, files: Files) -> dict[str, Figure]:
        """Further figures, which need the explanations of those plans' cells."""
        return {}


def measured(row: Row, metric: str) -> dict[str, Any]:
    """The row's `ours`, `low`, `high` and `note`."""
    summary = row.metrics.get(metric)
    if summary is None or summary.mean is None:
        return absent(row.status if row.status != "ok" else "undefined")
    note = ", ".join(flag for flag in row.flags if flag in _NOTED)
    return {"ours": summary.mean, "low": summary.low, "high": summary.high, "note": note}


def agreement(table: str, values: pd.DataFrame) -> Finding:
    """How many of the published values that we have too lie inside our interval."""
    both = values.dropna(subset=["published", "ours"])
    inside = both["published"].between(both["low"], both["high"])
    parts = inside.groupby(both["setting"], sort=False)
    counts = ", ".join(f"{setting} {part.sum()} of {len(part)}" for setting, part in parts)
    return Finding(f"The values of {table}", f"inside our interval: {counts}")


def absent(why: str) -> dict[str, Any]:
    return dict.fromkeys(("ours", "low", "high"), float("nan")) | {"note": why}
