"""Table 6 of Nauen (2021): the integrated fidelity of KEdge, by distribution and edges removed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import pandas as pd
from pydantic import PositiveInt
from scipy.stats import binomtest

from gnnxbench.harness.cell import BASELINE
from gnnxbench.harness.plan import Plan
from gnnxbench.report.schema import REMOVED, Row
from gnnxbench.studies import plots
from gnnxbench.studies.base import Comparison, Finding, absent, agreement, measured
from gnnxbench.studies.thesis import (
    DISTRIBUTIONS,
    TARGETS,
    Setting,
    ThesisStudy,
    Twin,
    fidelity,
    twins,
)

# A line for each of the setting's levels, and a column for each of DISTRIBUTIONS. NaN is a level
# that the thesis did not reach.
TABLE_6 = {
    "Cora": (
        (0.67, 0.68, 0.62, 0.67, 0.58, 0.68, 0.67, 0.65),
        (nan, 0.66, 0.57, nan, 0.55, 0.64, 0.65, 0.62),
        (nan, 0.59, 0.54, 0.56, 0.53, 0.59, 0.58, 0.57),
        (nan, 0.54, 0.53, 0.51, 0.52, 0.53, 0.53, 0.54),
        (nan, 0.53, 0.53, 0.54, 0.52, 0.53, 0.52, 0.53),
    ),
    "CiteSeer": (
        (0.61, 0.62, 0.55, 0.61, 0.53, 0.61, 0.59, 0.57),
        (nan, 0.59, 0.53, 0.59, 0.51, 0.57, 0.58, 0.56),
        (nan, 0.54, 0.51, 0.54, 0.50, 0.55, 0.55, 0.54),
        (nan, 0.52, 0.49, 0.51, 0.50, 0.53, 0.53, 0.51),
        (nan, 0.51, 0.49, 0.52, 0.50, 0.52, 0.52, 0.51),
    ),
    "PubMed": (
        (0.78, 0.77, 0.77, 0.78, 0.75, 0.78, 0.77, 0.74),
        (nan, 0.75, 0.76, 0.74, 0.73, 0.76, 0.74, 0.72),
        (nan, 0.70, 0.71, 0.68, 0.71, 0.72, 0.71, 0.69),
        (nan, 0.67, 0.67, 0.65, 0.68, 0.67, 0.68, 0.66),
        (nan, 0.65, 0.66, 0.66, 0.65, 0.66, 0.65, 0.65),
    ),
    "MUTAG + GAP": (
        (0.67, 0.87, 0.75, 0.90, 0.63, 0.87, 0.81, 1.0),
        (nan, 0.76, 0.89, 0.89, 0.7, 0.93, 0.73, 0.81),
        (nan, 0.77, 0.79, nan, nan, nan, 0.99, 0.67),
        (nan, 0.91, 0.88, 0.95, 1.0, 1.0, 0.92, 0.93),
    ),
    "MUTAG + GAT": (
        (0.77, 0.85, 0.86, 0.90, 0.76, 0.94, 0.83, 0.88),
        (nan, 0.79, 0.8, 0.84, 0.77, 0.78, 0.80, 0.75),
        (nan, 0.73, 0.83, 1.0, nan, nan, 0.79, 1.0),
        (nan, 0.94, 0.92, 0.93, 1.0, 0.97, 0.80, 0.93),
    ),
}
OTHER_REDUCTIONS = ("sum", "max")
# What the thesis recommends among the gradient methods, here on the same targets and noise.
RIVAL = "integrated_gradients"


@dataclass(frozen=True, kw_only=True)
class KEdgeFidelity(ThesisStudy):
    targets: PositiveInt = TARGETS
    samples: PositiveInt = 10
    steps: PositiveInt = 16

    caption = (
        "Integrated fidelity of a twin's gates, reduced to nodes by the mean; then by the sum and "
        "the max, and of random scores on that twin. A level counts as reached within 0.02."
    )

    def plans(self, quick: bool) -> list[Plan]:
        metric, plans = fidelity(self.samples, self.steps, quick), []
        for setting in self.settings:
            readers = [
                twin.spec(reduce)
                for twin in twins(setting, quick)
                for reduce in ("mean", *OTHER_REDUCTIONS)
            ]
            # Apart, or the rival would run on every twin too.
            for explainers in ([RIVAL], readers):
                plans.append(self.plan(setting, explainers, metric, self.targets, quick))
        return plans

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        metric = fidelity(self.samples, self.steps, quick)
        values = pd.DataFrame(
            _line(setting, twin, rows, metric)
            for setting in self.settings
            for twin in twins(setting, quick)
        )
        ungated = {
            setting.title: {
                name: measured(setting.row(rows, name), metric)["ours"]
                for name in (BASELINE, RIVAL)
            }
            for setting in self.settings
        }
        reached = values.dropna(subset="ours")
        if reached.empty:
            return Comparison(values, [])
        figure = plots.fidelity(reached, {title: one[BASELINE] for title, one in ungated.items()})
        return Comparison(values, list(_findings(reached, ungated)), {"kedge_fidelity": figure})


def _line(setting: Setting, twin: Twin, rows: Sequence[Row], metric: str) -> dict[str, Any]:
    level, column = setting.levels.index(twin.level), DISTRIBUTIONS.index(twin.distribution)
    line = {
        "setting": setting.title,
        "level": twin.level,
        "distribution": twin.distribution,
        "published": TABLE_6[setting.title][level][column],
    }
    row = setting.row(rows, twin.spec())
    others = {reduce: twin.spec(reduce) for reduce in OTHER_REDUCTIONS} | {BASELINE: BASELINE}
    if "level_not_reached" in row.flags:
        return (
            line
            | absent(f"not reached: {row.metrics[REMOVED].mean:.2f}")
            | dict.fromkeys(others, nan)
        )
    beside = {
        name: measured(setting.row(rows, spec, row.table), metric)["ours"]
        if row.status == "ok"
        else nan
        for name, spec in others.items()
    }
    return line | measured(row, metric) | beside


def _findings(reached: pd.DataFrame, ungated: dict[str, dict[str, float]]) -> Iterator[Finding]:
    yield agreement("Table 6", reached)
    scores = reached[["ours", *OTHER_REDUCTIONS]].dropna()
    # Where all gates are 0, so are all three reductions.
    differing = scores[scores.nunique(axis=1) > 1]
    if len(differing):
        wins = differing.eq(differing.max(axis=1), axis=0).sum()
        low, high = binomtest(int(wins["ours"]), len(differing)).proportion_ci()
        yield Finding(
            "The mean is the best reduction in 82% of all cases",
            f"{wins['ours'] / len(differing):.0%} ({low:.0%} to {high:.0%}): {wins['ours']} of the "
            f"{len(differing)} twins on which the reductions differ; "
            + ", ".join(f"the {name} on {wins[name]}" for name in OTHER_REDUCTIONS),
        )

    settings = reached.groupby("setting", sort=False)
    yield Finding(
        "Fidelity falls as edges are removed on the citation graphs; on MUTAG it falls, then rises",
        "mean by level: "
        + "; ".join(
            f"{title} " + " ".join(f"{mean:.2f}" for mean in part.groupby("level")["ours"].mean())
            for title, part in settings
        ),
    )
    whole = reached[reached["level"] == 0].groupby("setting", sort=False)["ours"]
    yield Finding(
        "KEdge is below the gradient methods on the citation graphs, and above them on MUTAG",
        f"KEdge with no edge removed, against {RIVAL} on the ungated model: "
        + "; ".join(
            f"{title} {part.min():.2f} to {part.max():.2f} against {ungated[title][RIVAL]:.2f}"
            for title, part in whole
        ),
    )
    yield Finding(
        "No baseline is given",
        "random on the ungated model, and KEdge's mean lead over random on the same twin: "
        + "; ".join(
            f"{title} {ungated[title][BASELINE]:.2f}, {(part['ours'] - part[BASELINE]).mean():+.3f}"
            for title, part in settings
        ),
    )
