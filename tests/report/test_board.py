import json

import numpy as np
import pytest
from scipy import stats

from gnnxbench import InputError
from gnnxbench.harness.store import Store
from gnnxbench.report.board import Board
from gnnxbench.report.frame import to_frame
from tests.harness.cells import ENVIRONMENT, finished, scores, stopped, task, weights
from tests.report.folders import changed


@pytest.fixture
def board(tmp_path):
    store = Store(tmp_path)
    store.create()
    return Board(store)


def rows_of(board, *cells):
    for cell in cells:
        board.store.put(cell)
    return board.read().rows


def twin(remove, removed):
    return {"task": task(gate_options={"remove": remove}), "weights": weights(removed=removed)}


def standings(rows, metric="auroc"):
    return {row.explainer: (row.metrics[metric].rank, row.metrics[metric].tied) for row in rows}


def test_ties_are_paired_and_not_read_from_intervals(board):
    random = np.random.default_rng(0)
    base, noise = random.random(100), random.normal(0, 0.3, 100)
    rows = rows_of(
        board,
        finished("random", scores(base - 0.5)),
        finished("always_behind", scores(base - 0.001)),
        finished("noisy", scores(base - 0.01 + noise - noise.mean())),
        finished("best", scores(base)),
        finished("twin", scores(base)),
    )
    assert list(standings(rows).items()) == [
        ("best", (1, True)),
        ("twin", (1, True)),
        ("always_behind", (3, False)),
        ("noisy", (4, True)),
        ("random", (5, False)),
    ]
    assert rows[2].metrics["auroc"].high > rows[0].metrics["auroc"].mean


def test_holm_keeps_a_tie_that_one_test_alone_would_break(board):
    noise = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    behind = scores(noise - 0.23)  # 2.3 standard errors: p is 0.02
    rows = rows_of(board, finished("best", scores([0] * 100)), finished("behind", behind))
    assert standings(rows)["behind"] == (2, False)
    rows = rows_of(board, *(finished(f"near{i}", scores(noise - 0.01)) for i in range(5)))
    assert standings(rows)["behind"] == (7, True)


def test_lower_can_be_better(board):
    cells = [
        finished(name, scores([value] * 10, higher_is_better=False))
        for name, value in [("high", 0.9), ("low", 0.1)]
    ]
    assert standings(rows_of(board, *cells)) == {"low": (1, True), "high": (2, False)}


def test_seeds_pool_into_one_row(board):
    (row,) = rows_of(
        board,
        finished("cam", scores([1, None, 1]), seed=1, weights=weights("b", 0.7)),
        finished("cam", scores([0, 0, 0]), measured={"seconds": 0.9, "peak_bytes": 5000}),
    )
    assert (row.seeds, row.weight_hashes, row.targets) == ([0, 1], ["w0", "b"], 3)
    summary = row.metrics["auroc"]
    assert (summary.low, summary.mean, summary.high, summary.count) == (0, 0.4, 1, 5)
    assert (row.model_accuracy, row.seconds_per_target) == pytest.approx((0.8, 0.2))
    assert (row.peak_bytes, row.flags) == (5000, [])


def test_nothing_defined_is_null_and_unranked(board):
    rows = rows_of(board, finished("empty", scores([None] * 3)), finished("random"))
    summary = rows[1].metrics["auroc"]
    assert (summary.count, summary.mean, summary.low, summary.rank) == (0, None, None, None)
    board.write(ENVIRONMENT)
    json.loads(board.path.read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "gat"},
        {"device": "cuda"},
        {"task": task(quick=True)},
        {"task": task(target_ids=[4, 5, 6])},
        {"task": task(model_options={"widths": "8"})},
        {"weights": weights("trained elsewhere")},
    ],
    ids=str,
)
def test_other_work_is_neither_pooled_nor_ranked_together(board, changes):
    rows = rows_of(board, finished("cam"), finished("cam", scores([1, 1, 1]), **changes))
    assert len({row.table for row in rows}) == 2
    assert [(row.metrics["auroc"].rank, row.metrics["auroc"].count) for row in rows] == [(1, 3)] * 2


def test_one_metric_name_with_other_options_is_another_column(board):
    rows = rows_of(
        board, finished("a", scores([0, 0, 0], k=1)), finished("b", scores([1, 1, 1], k=2))
    )
    assert [[one.rank for one in row.metrics.values()] for row in rows] == [[1], [1]]
    assert rows[0].metrics.keys() != rows[1].metrics.keys()


def test_a_row_with_fewer_seeds_is_flagged_and_unranked(board):
    rows = rows_of(
        board,
        finished("random"),
        finished("random", seed=1),
        finished("lucky", scores([1, 1, 1])),
        stopped("lucky", "failed", seed=1, task=task(), weights=weights("w1")),
    )
    assert [(row.explainer, row.status, row.seeds, row.flags) for row in rows] == [
        ("random", "ok", [0, 1], []),
        ("lucky", "ok", [0], ["fewer_seeds"]),
        ("lucky", "failed", [1], []),
    ]
    assert standings(rows[:2]) == {"random": (1, True), "lucky": (None, None)}


def test_a_metric_with_fewer_seeds_than_its_row_is_flagged(board):
    both = scores([0, 0, 0]), scores([0, 0, 0], "sparsity")
    (row,) = rows_of(board, finished("cam", *both), finished("cam", both[0], seed=1))
    assert row.flags == ["fewer_seeds"]


@pytest.mark.parametrize(
    ("changes", "flags"),
    [
        ({}, []),
        ({"task": task(quick=True)}, ["quick"]),
        ({"weights": weights(accuracy=0.5)}, ["majority_class"]),
        ({"weights": weights(accuracy=0.4, roc_auc=0.7)}, []),
        ({"weights": weights(roc_auc=0.5)}, ["majority_class"]),
        ({"weights": weights(removed=0, collapsed=True)}, ["collapsed_gate"]),
        (twin(remove=0.5, removed=0.485), []),
        (twin(remove=None, removed=0.9), []),
        (twin(remove=0.5, removed=0.47), ["level_not_reached"]),
        (twin(remove=0.0, removed=0.03), ["level_not_reached"]),
        ({"measured": {"constant_targets": 3}}, ["constant_scores"]),
        ({"measured": {"non_finite_targets": 1}}, ["non_finite_scores"]),
        ({"measured": {"shared_machine": True}}, ["shared_machine"]),
        ({"weights": weights(accuracy=None)}, []),
    ],
)
def test_flags(board, changes, flags):
    assert rows_of(board, finished("cam", **changes))[0].flags == flags


@pytest.mark.parametrize(
    ("value", "higher_is_better", "best", "saturated"),
    [
        (0.995, True, 1, True),
        (0.95, True, 1, False),
        (-0.2, False, 0, True),
        (0.2, False, 0, False),
        (1, True, None, False),
    ],
)
def test_a_metric_that_random_saturates_flags_its_table(
    board, value, higher_is_better, best, saturated
):
    rows = rows_of(
        board,
        finished("random", scores([value] * 3, "m", higher_is_better, best)),
        finished("perfect", scores([best or 0] * 3, "m", higher_is_better, best)),
    )
    assert [row.flags for row in rows] == [["saturated:m"] * saturated] * 2


@pytest.mark.parametrize(("constant", "flags"), [(5, []), (6, ["constant_scores"])])
def test_a_few_constant_explanations_are_counted_and_not_flagged(board, constant, flags):
    cell = finished("cam", scores([0.5] * 20), measured={"constant_targets": constant})
    (row,) = rows_of(board, cell)
    assert (row.flags, row.constant_targets) == (flags, constant)


def test_what_describes_the_model_is_a_mean_over_seeds_and_unranked(board):
    (row,) = rows_of(
        board,
        finished("kedge", weights=weights("a", removed=0.2, roc_auc=0.7)),
        finished("kedge", weights=weights("b", removed=0.4, roc_auc=0.8), seed=1),
    )
    removed = row.metrics["removed"]
    assert (removed.low, removed.mean, removed.high) == pytest.approx((0.2, 0.3, 0.4))
    assert (removed.count, removed.rank, removed.tied, row.model_roc_auc) == (2, None, None, 0.75)


def test_a_row_timed_on_another_machine_is_flagged(board):
    assert rows_of(board, finished("old"))[0].flags == []
    faster = ENVIRONMENT.model_copy(update={"threads": 64})
    rows = rows_of(board, finished("new", environment=faster))
    assert {row.explainer: row.flags for row in rows} == {"old": ["other_environment"], "new": []}
    assert board.read().environment == faster


def test_a_pooled_mean_is_exact_and_its_interval_stays_in_range(board):
    def pooled(shares):
        return changed(scores(shares), pooled=True, worst=0)

    (row,) = rows_of(
        board,
        finished("a", pooled([3, -1, 2, 0])),
        finished("a", pooled([None, None, 2.5, -1.5]), seed=1),
    )
    summary = row.metrics["auroc"]
    assert (summary.low, summary.mean, summary.high) == (0, pytest.approx(0.75), 1)
    assert (summary.pooled, summary.count) == (True, 6)
    assert summary.deviation == pytest.approx(np.std([1, 0.5], ddof=1))


def test_rounding_breaks_no_tie(board):
    rows = rows_of(board, finished("a", scores([0.3] * 9)), finished("b", scores([0.1 + 0.2] * 9)))
    assert standings(rows) == {"a": (1, True), "b": (1, True)}


def test_truth_and_prototypes_change_no_rank_and_no_tie(board):
    values = np.random.default_rng(0).random((3, 30))
    before = rows_of(board, finished("a", scores(values[0])), finished("b", scores(values[1])))
    overall = [{"density": 0.2, "accuracy": None}, {"density": 0.4, "accuracy": None}]
    *after, truth, page = rows_of(
        board,
        *(
            finished("page", scores(values[0]), seed=seed, kind="prototypes", measured=measured)
            for seed, measured in enumerate({"scores": [], "overall": one} for one in overall)
        ),
        *(finished("truth", scores(values[2] + 1), kind="truth", seed=seed) for seed in (0, 1)),
    )
    assert after == before
    summary = truth.metrics["auroc"]
    assert summary.mean == pytest.approx(values[2].mean() + 1)
    assert (summary.rank, summary.tied, summary.p_value, truth.seconds_per_target) == (None,) * 4
    assert page.metrics["density"].mean == pytest.approx(0.3)
    assert (page.metrics["density"].rank, page.metrics["accuracy"].count) == (None, 0)


def test_a_curve_is_the_mean_of_the_seeds(board):
    curves = enumerate([[0, 0.5, 1], [0.5, 1, 1]])
    cells = [finished("a", changed(scores([0] * 3), curve=c), seed=seed) for seed, c in curves]
    assert rows_of(board, *cells)[0].metrics["auroc"].curve == [0.25, 0.75, 1]


def test_frame_has_a_line_for_each_row(board):
    rows_of(board, finished("cam"), stopped("cam", "skipped", "no files", model="gat"))
    frame = to_frame(board.read())
    assert frame["status"].tolist() == ["ok", "skipped"]
    assert frame.loc[0, ["auroc", "auroc_count", "auroc_rank"]].tolist() == [0.5, 3, 1]
    assert frame.loc[1, ["auroc", "auroc_low", "auroc_tied"]].isna().all()
    assert frame[frame["auroc_tied"]]["model"].tolist() == ["gcn"]


def test_a_newer_leaderboard_is_refused_and_a_damaged_one_rebuilt(board):
    board.path.write_text('{"schema_version": 2}')
    with pytest.raises(InputError, match="newer gnnxbench"):
        board.check()
    board.path.write_text('{"schema_ver')
    board.check()
    board.write(ENVIRONMENT)
    assert json.loads(board.path.read_text())["rows"] == []
