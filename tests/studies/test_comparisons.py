"""The comparisons, on cells with chosen scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gnnxbench.harness.cell import Choice
from gnnxbench.report.rows import rows, tables
from gnnxbench.studies import STUDIES
from gnnxbench.studies.base import agreement
from gnnxbench.studies.kedge_fidelity import TABLE_6
from gnnxbench.studies.thesis import DISTRIBUTIONS, SETTINGS
from tests.harness.cells import ENVIRONMENT, finished, scores, task, weights


def compare(spec, removed=lambda gate: gate.remove, accuracy=lambda gate: 0.8, score=None):
    """The quick comparison, had each twin and each explainer come out as these functions say."""
    study, cells = STUDIES.create(spec), {}
    for plan in study.plans(quick=True):
        for lineup in plan.lineups:
            name, gate = lineup.name(plan.model_specs[0]), lineup.gate
            model = {"model": name, "dataset": Choice(spec=plan.datasets[0].spec, options={})}
            if gate:
                model["task"] = task(gate_options=gate.choice.options)
                model["weights"] = weights(name, accuracy(gate.value), removed=removed(gate.value))
            for one in lineup.explainers:
                value = score(gate and gate.value, one.value) if score else 0.5
                metric = scores([value] * 3, plan.metric_specs[0])
                cells[name, one.spec] = finished(one.spec, metric, **model)
    found = tables(cells.values())
    return study.compare([row for one in found.items() for row in rows(*one, ENVIRONMENT)], True)


def test_table_6_is_whole():
    for setting in SETTINGS:
        assert np.shape(TABLE_6[setting.title]) == (len(setting.levels), len(DISTRIBUTIONS))
    twins = [
        lineup.gate
        for plan in STUDIES.create("kedge_fidelity").plans(quick=False)
        for lineup in plan.lineups[1:]
    ]
    # The thesis leaves six cells blank.
    assert len(twins) == 6 + sum(np.isfinite(table).sum() for table in TABLE_6.values())


def test_a_level_that_was_missed_has_no_value_and_each_twin_its_own_baseline():
    def removed(gate):
        return {0.2: 0.215, 0.5: 0.47}.get(gate.remove, gate.remove)

    def score(gate, explainer):
        return 0.9 if gate is None else 0.6 if hasattr(explainer, "gating") else gate.remove / 2

    values = compare("kedge_fidelity:dataset=cora", removed, score=score).values
    kuma = values[values["distribution"] == "hard_kuma"].set_index("level")
    assert kuma["published"].tolist() == [0.68, 0.66, 0.59, 0.54, 0.53]
    assert kuma["note"].tolist() == ["", "", "not reached: 0.47", "", ""]
    np.testing.assert_allclose(kuma["ours"], [0.6, 0.6, np.nan, 0.6, 0.6])
    np.testing.assert_allclose(kuma["random"], [0, 0.1, np.nan, 0.4, 0.5])


def test_agreement_counts_the_values_that_both_sides_have():
    values = pd.DataFrame(
        {"setting": "a", "published": [0.4, 0.5, 0.7, np.nan, 0.5], "low": 0.45, "high": 0.6}
    ).assign(ours=[0.5, 0.5, 0.5, 0.5, np.nan])
    assert agreement("a table", values).ours == "inside our interval: a 1 of 3"


def test_the_best_reduction_is_counted_where_they_differ():
    def score(gate, explainer):
        best = gate and {0: "sum", 0.15: "mean", 0.85: "mean", 1: "none"}[gate.remove]
        return 0.7 if getattr(explainer, "reduce", "") == best else 0.6

    _, finding, *_ = compare("kedge_fidelity:dataset=mutag", score=score).findings
    assert finding.ours.startswith("67% (35% to 90%): 8 of the 12 twins")
    assert finding.ours.endswith("the sum on 4, the max on 0")


def test_lines_are_fitted_where_the_twins_landed():
    x = {0: 0.0, 0.2: 0.35, 0.5: 0.5, 0.8: 0.8, 1: 0.9}
    y = {0: 0.8, 0.2: 0.76, 0.5: 0.7, 0.8: 0.69, 1: 0.6}
    found = compare("kedge_accuracy:dataset=cora", lambda g: x[g.remove], lambda g: y[g.remove])
    (slope, start), covariance = np.polyfit([*x.values()], [*y.values()], 1, cov=True)
    low, high = stats.t.interval(0.95, 3, slope, covariance[0, 0] ** 0.5)
    line = found.values.iloc[0]
    assert line[["ours", "low", "high", "at 0", "at 1", "ungated"]].tolist() == pytest.approx(
        [slope, low, high, start, start + slope, 0.9]
    )
    assert line["note"] == "not reached: 0.2, 1"
    *_, fitted, baseline = found.figures["kedge_accuracy"].axes[0].lines
    assert list(fitted.get_ydata()) == pytest.approx([start, start + slope])
    assert list(baseline.get_ydata()) == [0.9, 0.9]


def test_twins_that_all_land_alike_give_no_line():
    found = compare("kedge_accuracy:dataset=cora", removed=lambda gate: 0.0)
    assert found.values["ours"].isna().all()
    assert set(found.values["note"]) == {"one level, so no line"}
