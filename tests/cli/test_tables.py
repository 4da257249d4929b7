import io

import pytest
from rich.console import Console

from gnnxbench.cli.tables import render
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS
from gnnxbench.report.rows import rows
from tests.harness.cells import ENVIRONMENT, finished, scores, stopped, task, weights


def shown(cells, width, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    render(rows("table", cells, ENVIRONMENT), Console(file=file, width=width))
    file.seek(0)
    return file.read()


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("width", [60, 80, 120, 200])
def test_every_figure_is_whole_at_any_width(width, encoding):
    means = {
        explainer: [(101 + 10 * row + column) / 1000 for column in range(len(METRICS.entries))]
        for row, explainer in enumerate(EXPLAINERS)
    }
    cells = [
        finished(explainer, *(scores([v] * 3, m) for m, v in zip(METRICS, values, strict=True)))
        for explainer, values in means.items()
    ]
    lines = shown(cells, width, encoding).splitlines()
    assert max(map(len, lines)) <= width
    for explainer, values in means.items():
        own = " ".join(line for line in lines if explainer in line.split())
        assert all(f"{value:.3f}" in own for value in values)


def test_rows_are_ranked_and_the_best_is_marked():
    random, cam = scores([0.1, 0.5, 0.9] * 3), scores([0.6, 1.0, 1.4] * 3)
    text = shown([finished("random", random), finished("cam", cam)], 80)
    title, *_, first, second = text.strip().splitlines()
    assert title == "cora / gcn / cpu: accuracy 0.900, 9 targets, 1 seed, fused engine"
    assert first.split()[:3] == ["1", "cam", "1.000*"]
    assert second.split()[:3] == ["2", "random", "0.500"]


def test_what_describes_the_model_is_in_the_title_alone():
    text = shown([finished("kedge", weights=weights(removed=0.25, roc_auc=0.7))], 120)
    assert "accuracy 0.900, ROC-AUC 0.700, removed 0.250, 3 targets" in text
    assert text.count("removed") == 1


def test_names_and_reasons_are_not_markup():
    reached = {"model": "[/x]", "task": task(), "weights": weights()}
    cells = [
        finished("[bold]a:smile:", scores([0, 0, 1], "[red]m"), **reached),
        stopped("b", "failed", "shape [/2, 3] :smile:", **reached),
    ]
    text = shown(cells, 80)
    for typed in ["[/x]", "[bold]a:smile:", "[red]m", "b: failed: shape [/2, 3] :smile:"]:
        assert typed in text


def test_a_reason_that_all_rows_share_is_given_once():
    text = shown([stopped(name, "skipped", "no files", model=None) for name in EXPLAINERS], 80)
    assert text.strip().splitlines() == ["cora / cpu", "  skipped: no files"]


def test_caveats_name_the_rows_that_they_concern():
    odd = finished("odd", scores([0, None, 0]), measured={"non_finite_targets": 1})
    assert shown([finished("random"), odd], 80).strip().splitlines()[-2:] == [
        "  odd: flag non_finite_scores (1 of 3)",
        "  odd: defined values, of 3: auroc 2",
    ]


def test_truth_has_no_rank_and_prototypes_are_a_note():
    measured = {"scores": [], "overall": {"density": 0.25, "accuracy": None}}
    cells = [
        finished("page", kind="prototypes", measured=measured),
        finished("truth", scores([1, 1, 1]), kind="truth"),
        finished("random"),
    ]
    *_, first, truth, page = shown(cells, 80).strip().splitlines()
    assert first.split()[:3] == ["1", "random", "0.500*"]
    assert truth.split() == ["-", "truth", "1.000", "1.00..1.00", "-"]
    assert page == "  page: model-level prototypes, density 0.250, accuracy -"
