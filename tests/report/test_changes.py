from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from gnnxbench.report.changes import changes, t_test
from tests.harness.cells import ENVIRONMENT, finished, scores, stopped, task, weights
from tests.report.folders import call, changed, folder_of, named

BASE = np.random.default_rng(0).random(100)
NOISE = np.random.default_rng(1).normal(0, 0.01, 100)


def cell(values=BASE, name="a", **more):
    return finished(name, scores(values, k=1), **more)


def verdicts(before, after):
    return [shift.verdict for shift in changes(before, after, 0.001, 3).shifts]


@pytest.fixture
def compare(tmp_path):
    def compare(before, after, *options):
        folders = folder_of(tmp_path / "a", *before), folder_of(tmp_path / "b", *after)
        return call("compare", *folders, *options)

    return compare


def test_the_test_is_scipys():
    for differences in np.random.default_rng(0).normal(0.3, 1, (20, 12)):
        assert t_test(differences) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    assert (t_test(np.zeros(5)), t_test(np.ones(1)), t_test(np.ones(5))) == (1, 1, 0)


def test_a_stored_run_of_version_1_equals_itself():
    stored = Path(__file__).parent / "stored_v1"
    result = call("compare", stored, stored)
    assert result.exit_code == 0
    assert result.stdout.endswith("No regression. 10 scores compared.\n")
    assert "different work" not in result.stdout


@pytest.mark.parametrize(("shift", "status", "verdict"), [(-0.01, 1, "worse"), (0.01, 0, "better")])
def test_pairing_finds_a_change_far_below_the_spread(compare, shift, status, verdict):
    result = compare([cell()], [cell(BASE + shift + NOISE)])
    assert result.exit_code == status
    line = next(line.split() for line in result.stdout.splitlines() if verdict in line)
    assert line[5:10] == [
        "a",
        "auroc",
        *(f"{x:.3f}" for x in [BASE.mean(), (BASE + shift + NOISE).mean()]),
        f"{shift + NOISE.mean():+.3f}",
    ]


def test_lower_can_be_better():
    before, after = ([finished("a", scores(v, higher_is_better=False))] for v in (BASE, BASE + 0.1))
    assert (verdicts(before, after), verdicts(after, before)) == (["worse"], ["better"])


def test_rounding_is_no_change(compare):
    assert compare([cell()], [cell(BASE - 1e-6)]).exit_code == 0
    assert compare([], [], "--tolerance", "0").exit_code == 1


def test_among_many_comparisons_noise_passes_and_one_real_change_does_not():
    random = np.random.default_rng(0)
    noisy = BASE + random.normal(0, 0.1, (1000, 100))
    assert (stats.ttest_1samp(noisy - BASE, 0, axis=1).pvalue < 0.05).sum() > 25
    noisy[7] -= 0.1
    before = [cell(name=f"e{index}") for index in range(1000)]
    after = [cell(values, f"e{index}") for index, values in enumerate(noisy)]
    assert [shift.place.explainer for shift in changes(before, after, 0.001, 3).shifts] == ["e7"]


def test_targets_are_paired_by_their_ids(compare):
    fewer = cell(BASE[:49:-1], task=task(target_ids=range(99, 49, -1)))
    result = compare([cell()], [fewer])
    assert result.exit_code == 0
    assert "other targets" in result.stdout
    assert "beyond noise" not in result.stdout


def test_with_other_weights_only_seeds_can_show_a_regression():
    def run(*drops):
        return [
            cell(BASE - drop + NOISE * (drop != 0), seed=seed, weights=weights(f"{seed} {drop}"))
            for seed, drop in enumerate(drops)
        ]

    assert verdicts(run(0), run(0.1)) == ["unsure"]
    assert verdicts(run(0, 0, 0), run(0.3, -0.1, 0.1)) == ["unsure"]
    assert verdicts(run(0, 0, 0), run(0.1, 0.11, 0.09)) == ["worse"]


@pytest.mark.parametrize(
    ("other", "remark"),
    [
        (cell(BASE - 1, task=task(100, data_hash="other")), "other data"),
        (cell(BASE - 1, task=task(100, quick=True)), "only one is --quick"),
        (cell(BASE - 1, seed=1), "no seed in common"),
        (cell(BASE - 1, task=task(target_ids=range(100, 200))), "no target in common"),
        (cell(BASE - 1, dataset=named("karate")), "only the second has results"),
        (finished("a", scores(BASE - 1, k=3)), "other options of auroc"),
        (finished("a", scores(BASE - 1, "jaccard")), "only the first has auroc"),
        (stopped("a", "skipped"), "only the first has results"),
    ],
)
def test_other_work_is_named_and_not_compared(compare, other, remark):
    result = compare([cell()], [other])
    assert result.exit_code == 2
    assert "different work" in result.stdout
    assert remark in result.stdout
    assert "No regression" not in result.stdout
    assert compare([cell(name="b", model="gat")], [cell(name="b", model="gat")]).exit_code == 0


def test_a_changed_default_is_named_and_compared(compare):
    before = changed(cell(), explainer=named("a", epochs=100))
    result = compare([before], [changed(cell(BASE - 0.1), explainer=named("a", epochs=1))])
    assert result.exit_code == 1
    assert "other explainer options" in result.stdout


def test_an_option_that_a_later_version_added_is_no_other_work():
    found = changes([cell()], [finished("a", scores(BASE, k=1, added=False))], 0.001, 3)
    assert (found.compared, found.differences) == (1, {})


def test_a_folder_with_two_tables_is_paired_table_by_table():
    quick = cell(BASE - 0.5, task=task(100, quick=True))
    found = changes([cell(), quick], [quick, cell()], 0.001, 3)
    assert (found.compared, found.shifts, found.differences) == (2, [], {})


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (stopped("a", "failed", "[bold]it broke"), "failed: [bold]it broke"),
        (stopped("a", "failed", model=None), "failed: it broke"),
        (stopped("a", "unsupported"), "unsupported"),
        (cell([None, None, *BASE[2:]]), "2 values of auroc are now undefined"),
    ],
)
def test_a_lost_result_is_a_regression(compare, after, message):
    result = compare([cell()], [after])
    assert result.exit_code == 1
    assert message in result.stdout


def test_what_failed_before_is_no_regression(compare):
    cells = [cell(), stopped("a", "failed", seed=1), stopped("b", "failed")]
    assert compare(cells, cells).exit_code == 0


@pytest.mark.parametrize(
    ("seconds", "measured", "threads", "status"),
    [
        ((1, 4), {}, 2, 1),
        ((1, 1), {"fit_seconds": 3}, 2, 1),
        ((0.01, 0.04), {}, 2, 0),
        ((1, 4), {"shared_machine": True}, 2, 0),
        ((1, 4), {}, 1, 0),
    ],
)
def test_only_a_clear_slowdown_is_a_regression(compare, seconds, measured, threads, status):
    machine = changed(ENVIRONMENT, threads=threads)
    after = cell(measured={"seconds": seconds[1]} | measured, environment=machine)
    result = compare([cell(measured={"seconds": seconds[0]})], [after])
    assert result.exit_code == status
    assert "4.00x" in result.stdout
    assert compare([], [], "--slowdown", "5").exit_code == 0
