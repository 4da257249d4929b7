"""Figures 4 to 8 of Nauen (2021): a twin's accuracy against the share of edges that it removes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import pandas as pd
from scipy import stats

from gnnxbench.harness.cell import BASELINE
from gnnxbench.harness.plan import Plan
from gnnxbench.report.schema import REMOVED, Row
from gnnxbench.report.statistics import LEVEL
from gnnxbench.studies import plots
from gnnxbench.studies.base import Comparison, Finding, absent
from gnnxbench.studies.thesis import TARGETS, Setting, ThesisStudy, twins

# A cell needs a metric, and this one costs nothing.
_METRIC = "sparsity"
# The order of the distributions, as section 4.1 states it.
_ORDER = {
    "Cora": "hard_normal leads, hard_laplace is worst",
    "CiteSeer": "hard_normal leads, hard_laplace is worst",
    "PubMed": "hard_laplace leads, hard_beta and hard_kuma are among the worst",
    "MUTAG + GAP": "hard_laplace leads",
    "MUTAG + GAT": "hard_laplace leads",
}


@dataclass(frozen=True, kw_only=True)
class KEdgeAccuracy(ThesisStudy):
    caption = (
        "The slope of the least-squares line of test accuracy against the share removed, and that "
        "line's ends. The thesis prints no numbers for its figures, so its stated findings are "
        "compared instead."
    )

    def plans(self, quick: bool) -> list[Plan]:
        return [
            self.plan(
                setting, [one.spec() for one in twins(setting, quick)], _METRIC, TARGETS, quick
            )
            for setting in self.settings
        ]

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        points = pd.DataFrame(
            point for setting in self.settings for point in _points(setting, rows, quick)
        )
        values = pd.DataFrame(
            {"setting": title, "distribution": distribution, "published": nan} | _line(part)
            for (title, distribution), part in points.groupby(
                ["setting", "distribution"], sort=False
            )
        )
        points = points.dropna(subset="accuracy")
        if points.empty:
            return Comparison(values, [])
        lines = values.dropna(subset="ours")
        figures = {"kedge_accuracy": plots.accuracy(points, lines)}
        return Comparison(values, list(_findings(points, lines)), figures)


def _points(setting: Setting, rows: Sequence[Row], quick: bool) -> Iterator[dict[str, Any]]:
    """A twin that missed its level is a point all the same, where it landed."""
    ungated = setting.row(rows, BASELINE).model_accuracy
    for twin in twins(setting, quick):
        row = setting.row(rows, twin.spec())
        trained = REMOVED in row.metrics
        yield twin._asdict() | {
            "setting": setting.title,
            "removed": row.metrics[REMOVED].mean if trained else nan,
            "accuracy": row.model_accuracy if trained else nan,
            "ungated": nan if ungated is None else ungated,
            "reached": "level_not_reached" not in row.flags,
            "status": row.status,
        }


def _line(twins: pd.DataFrame) -> dict[str, Any]:
    points, ungated = twins.dropna(subset="accuracy"), twins["ungated"].iloc[0]
    if points["removed"].nunique() < 2:
        why = twins["status"].iloc[0] if points.empty else "one level, so no line"
        start = points["accuracy"].mean() if (points["removed"] == 0).all() else nan
        return absent(why) | {"at 0": start, "at 1": nan, "ungated": ungated}
    fit = stats.linregress(points["removed"], points["accuracy"])
    # NaN for two points, which leave no residual.
    margin = fit.stderr * stats.t.ppf(1 - LEVEL / 2, len(points) - 2)
    missed = ", ".join(f"{level:g}" for level in points["level"][~points["reached"]])
    return {
        "ours": fit.slope,
        "low": fit.slope - margin,
        "high": fit.slope + margin,
        "note": missed and f"not reached: {missed}",
        "at 0": fit.intercept,
        "at 1": fit.intercept + fit.slope,
        "ungated": ungated,
    }


def _findings(points: pd.DataFrame, lines: pd.DataFrame) -> Iterator[Finding]:
    by_setting = lines.groupby("setting", sort=False)
    yield Finding(
        "Accuracy falls as edges are removed, much further on MUTAG than on the citation graphs",
        "lines that fall, and their mean slope: "
        + "; ".join(
            f"{title} {(part['ours'] < 0).sum()} of {len(part)}, {part['ours'].mean():+.2f}"
            for title, part in by_setting
        ),
    )
    whole = points[points["level"] == 0].assign(better=points["accuracy"] > points["ungated"])
    yield Finding(
        "With no edge removed, the best distributions beat the ungated model on Cora and CiteSeer; "
        "on PubMed and MUTAG only hard_laplace does",
        "twins at level 0 that beat it: "
        + "; ".join(
            f"{title} {', '.join(part['distribution'][part['better']]) or 'none'}"
            for title, part in whole.groupby("setting", sort=False)
        ),
    )
    yield Finding(
        "Every level can be reached on the citation graphs, and only some on MUTAG",
        "twins within 0.02 of their level: "
        + "; ".join(
            f"{title} {part.sum()} of {len(part)}"
            for title, part in points.groupby("setting", sort=False)["reached"]
        ),
    )
    yield Finding(
        "On MUTAG some twins fall to an accuracy of about 0.3, with attention pooling alone",
        "the lowest accuracy: "
        + "; ".join(
            f"{title} {part.min():.2f}"
            for title, part in points.groupby("setting", sort=False)["accuracy"]
        ),
    )
    for title, part in by_setting:
        middles = part.set_index("distribution")[["at 0", "at 1"]].mean(axis=1)
        order = middles.sort_values(ascending=False, kind="stable")
        yield Finding(
            f"On {title}, {_ORDER[str(title)]}",
            "the lines at half removed: "
            + ", ".join(f"{name} {y:.3f}" for name, y in order.items()),
        )
