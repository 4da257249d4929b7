"""The studies of published tables, on cells with chosen scores."""

import numpy as np
import pytest

from gnnxbench.harness.cell import Choice
from gnnxbench.report.rows import rows, tables
from gnnxbench.studies import STUDIES
from tests.harness.cells import ENVIRONMENT, finished, scores, stopped


def compare(spec, score=lambda experiment, method, metric: 0.5, seconds=lambda method: 0.3):
    """The comparison, had each method come out as these functions say. None is a failure."""
    study, cells = STUDIES.create(spec), []
    for one in study.experiments():
        shared = {"dataset": Choice(spec=one.dataset, options={}), "model": one.model}
        for method, explainer in one.explainers.items():
            values = {metric: score(one, method, metric) for metric in one.metrics}
            if None in values.values():
                cells.append(stopped(explainer, "failed", **shared))
                continue
            metrics = [scores([value] * 3, metric) for metric, value in values.items()]
            took = {"seconds": seconds(method)}
            cells.append(finished(explainer, *metrics, measured=took, **shared))
    found = [row for table in tables(cells).items() for row in rows(*table, ENVIRONMENT)]
    return study.compare(found, False)


@pytest.mark.parametrize(
    ("study", "count", "keys", "samples"),
    [
        (
            "attention_faithfulness",
            7 * 3 * 12 - 8,
            ["setting", "model", "erase", "metric", "method"],
            {
                ("Cora, 2 layers", "gat", "zero", "delta_ne", "GAtt"): 0.7112,
                ("Arxiv, 3 layers", "gatv2", "logit", "delta_pc", "AvgAtt"): -0.0252,
                ("Texas, 2 layers", "gatv2", "logit", "delta_p", "Random"): 0.5198,
                ("Texas, 2 layers", "gatv2", "zero", "delta_p", "Random"): np.nan,
            },
        ),
        (
            "attention_accuracy",
            40,
            ["setting", "method"],
            {("Infection, gat", "IG"): 0.9472, ("BA-Shapes, gatv2", "FDnX"): 0.9923},
        ),
        (
            "motif_accuracy",
            26,
            ["setting", "method"],
            {("Tree-Grid", "ATT"): 0.667, ("Mutagenicity", "Gradient"): 0.653},
        ),
        (
            "architectures",
            5 * 12 + 4 + 3,
            ["setting", "model", "method"],
            {("BA-Community", "mpnn", "IG"): 0.75, ("Tree-Grid", "gat", "Attention"): 0.49},
        ),
    ],
)
def test_each_published_value_has_its_line(study, count, keys, samples):
    published = compare(study).values.set_index(keys)["published"]
    assert published.index.is_unique
    assert published.count() == count
    np.testing.assert_equal([published[key] for key in samples], list(samples.values()))


def test_each_erasure_has_its_own_values_and_arxiv_none():
    def score(experiment, method, metric):
        return (
            0.2
            if method == "AvgAtt"
            else 0
            if method == "Random"
            else 0.1 + 0.7 * ("zero" in metric)
        )

    found = compare("attention_faithfulness:model=gatv2,layers=2", score)
    arxiv = found.values["setting"].str.startswith("Arxiv")
    assert set(found.values[arxiv]["note"]) == {"not run"}
    gatt = found.values[~arxiv].query("method == 'GAtt'").groupby("erase")["ours"]
    assert gatt.mean().to_dict() == pytest.approx({"logit": 0.1, "zero": 0.8})
    _, leads, _ = found.findings
    assert leads.ours == "it leads: gatv2 erase=logit 0 of 18; gatv2 erase=zero 18 of 18"
    assert compare("attention_faithfulness:dataset=arxiv").values["ours"].notna().all()


def test_a_method_that_failed_has_a_note_and_the_others_their_conventions():
    def score(experiment, method, metric):
        return None if method == "AvgAtt" else 0.1 * metric.count("=") + 0.1 * ("loops" in metric)

    lines = compare("attention_accuracy:dataset=infection,model=gat", score).values
    lines = lines.set_index("method")
    assert lines.loc["AvgAtt", "note"] == "failed"
    assert lines.loc["GAtt", ["ours", "no loops", "field"]].tolist() == pytest.approx([0.4, 0.3, 0])


def test_times_are_milliseconds_for_one_target():
    found = compare(
        "motif_accuracy:dataset=tree_cycles",
        lambda experiment, method, metric: 0.9 if experiment.model == "gat" else 0.5,
        lambda method: 0.6 if method == "GNNExplainer" else 0.03,
    )
    line = found.values.set_index("method").loc["GNNExplainer"]
    assert line[["published ms", "our ms"]].tolist() == pytest.approx([690.13, 200])
    assert [each.ours for each in found.findings[1:]] == [
        "the best: Tree-Cycles ATT",
        "Tree-Cycles 20 times",
    ]


def test_the_count_of_leaders_holds_for_the_published_values():
    values = compare("architectures").values.set_index(["setting", "model", "method"])
    leaders, _ = compare(
        "architectures",
        lambda one, method, _: values["published"][one.title, one.architecture, method],
    ).findings
    assert leaders.ours == "of 12 columns: GradCAM-last 8, IG 3, GradCAM-all 1"
