"""Table 5 of Nauen (2021): the integrated fidelity of gradient methods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
from pydantic import PositiveInt

from gnnxbench.harness.cell import BASELINE
from gnnxbench.harness.plan import Plan
from gnnxbench.report.schema import Row
from gnnxbench.studies.base import Comparison, Finding, agreement, measured
from gnnxbench.studies.thesis import SETTINGS, Setting, ThesisStudy, fidelity

# One column for each of SETTINGS.
TABLE_5 = {
    "gradients": (0.815, 0.727, 0.906, 0.56, 0.74),
    "grad_input": (0.830, 0.736, 0.911, 0.61, 0.76),
    "smoothgrad": (0.830, 0.734, 0.905, 0.59, 0.75),
    "integrated_gradients": (0.833, 0.739, 0.912, 0.60, 0.76),
    "cam": (None, None, None, 0.55, None),
    "gradcam:form=pooled": (None, None, None, None, 0.72),
}


def published(setting: Setting) -> dict[str, float]:
    column = SETTINGS.index(setting)
    return {name: value for name, line in TABLE_5.items() if (value := line[column]) is not None}


@dataclass(frozen=True, kw_only=True)
class GradientFidelity(ThesisStudy):
    # Every test node, and every molecule: the mean of 100 nodes can be 0.05 off.
    targets: PositiveInt = 1000
    samples: PositiveInt = 25
    steps: PositiveInt = 32

    caption = "Integrated fidelity. The thesis has no row for random scores."

    def plans(self, quick: bool) -> list[Plan]:
        metric = fidelity(self.samples, self.steps, quick)
        return [
            self.plan(setting, list(published(setting)), metric, self.targets, quick)
            for setting in self.settings
        ]

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        metric = fidelity(self.samples, self.steps, quick)
        values = pd.DataFrame(
            {"setting": setting.title, "explainer": name, "published": value}
            | measured(setting.row(rows, name), metric)
            for setting in self.settings
            for name, value in (published(setting) | {BASELINE: float("nan")}).items()
        )
        return Comparison(values, list(_findings(values.dropna(subset=["published", "ours"]))))


def _findings(both: pd.DataFrame) -> Iterator[Finding]:
    if both.empty:
        return
    yield agreement("Table 5", both)
    ranked = both.sort_values("ours", ascending=False, kind="stable").groupby("setting")
    yield Finding(
        "Integrated gradients are among the best everywhere, followed by GradInput",
        "the best two: "
        + "; ".join(
            f"{setting} {', '.join(ranked.get_group(setting)['explainer'][:2])}"
            for setting in both["setting"].unique()
        ),
    )
