import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

import gnnxbench
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Missing
from gnnxbench.harness import code
from gnnxbench.harness.bound import Bound
from gnnxbench.harness.store import Store


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs, and returns the names of the explainers that had to work."""
    worked, explain = set(), Bound.explain

    def watched(self, explainer, *args, **kwargs):
        worked.add(type(explainer).__name__)
        return explain(self, explainer, *args, **kwargs)

    def run(**changes):
        small = {
            "datasets": "karate",
            "models": "gcn:epochs=3",
            "explainers": ["gradients", "cam"],
            "metrics": ["sparsity", "fidelity_plus", "auroc"],
            "targets": 4,
        }
        worked.clear()
        gnnxbench.run(**small | changes, devices="cpu", out=tmp_path)
        return worked

    monkeypatch.setattr(Bound, "explain", watched)
    return run


ALL = {"Random", "Gradients"}


def test_the_same_work_is_not_done_again(run, tmp_path):
    assert run() == ALL
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    assert run() == set()
    assert run(metrics="sparsity") == set()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.json")} == before
    assert run(explainers=["gradients", "grad_input"]) == {"GradInput"}


@pytest.mark.parametrize(
    "changes",
    [
        {"targets": 5},
        {"seeds": 2},
        {"quick": True},
        {"models": "gcn:epochs=4"},
    ],
    ids=str,
)
def test_other_work_is_done(run, changes):
    run()
    assert run(**changes) == ALL


def test_scores_of_other_code_are_kept_but_not_reused(run, monkeypatch, tmp_path):
    run()
    monkeypatch.setattr(code, "installed", lambda: "upgraded")
    assert run(metrics="sparsity") == ALL
    assert {len(cell.result.scores) for cell in Store(tmp_path).cells() if cell.result} == {2}
    assert run(metrics="sparsity") == set()
    before = Store(tmp_path).cells()
    run(metrics="fidelity_plus")
    assert all(
        old.code != new.code for old, new in zip(before, Store(tmp_path).cells(), strict=True)
    )


def test_a_new_metric_scores_the_stored_explanations(run, tmp_path):
    def scored():
        cells = [cell for cell in Store(tmp_path).cells() if cell.result]
        return {cell.explainer.spec: cell.result for cell in cells}

    run()
    before = scored()
    assert run(metrics="fidelity_minus") == set()
    after = scored()
    for name, result in after.items():
        assert (result.seconds, result.scores[:2]) == (before[name].seconds, before[name].scores)
    shutil.rmtree(tmp_path / "cells")
    run(metrics="fidelity_minus")
    assert all(after[name].scores[2:] == fresh.scores for name, fresh in scored().items())


@pytest.mark.parametrize(
    ("pattern", "again"), [("fields-*", {"Random"}), ("*-gradients-*", {"Gradients"})]
)
def test_damaged_explanations_are_made_again(run, tmp_path, pattern, again):
    run()
    (path,) = tmp_path.glob(f"explanations/{pattern}")
    whole = path.read_bytes()
    path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(gnnxbench.InputError, match="holds no explanations"):
        gnnxbench.stored(tmp_path, "gradients")
    assert run(metrics="fidelity_minus") == again
    assert path.read_bytes() == whole


def test_a_damaged_cell_is_set_aside_and_run_again(run, tmp_path):
    run()
    (path,) = tmp_path.glob("cells/*-gradients-*")
    path.write_text(cut := path.read_text()[:200])
    with pytest.warns(UserWarning, match="set aside"):
        assert run() == {"Gradients"}
    assert path.with_suffix(".damaged").read_text() == cut


def test_a_damaged_model_is_trained_again_to_the_same_weights(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GNNXBENCH_CACHE", str(tmp_path / "cache"))
    run()
    (path,) = tmp_path.glob("cache/models/*.safetensors")
    path.write_bytes(path.read_bytes()[:99])
    assert run() == set()
    assert path.stat().st_size > 99


def test_a_stored_run_of_this_format_opens_whole():
    store = Store(Path(__file__).with_name("stored_v2"))
    cells = store.cells()
    kinds = {cell.explainer.spec: (cell.kind, cell.status) for cell in cells}
    assert kinds == {
        "random": ("explainer", "ok"),
        "gradients": ("explainer", "ok"),
        "cam": ("explainer", "unsupported"),
        "truth": ("truth", "ok"),
    }
    for cell in cells:
        assert cell.format_version == 2
        assert sorted(store.exhibits(cell)) == cell.task.target_ids
        if cell.result:
            assert store.explanations(cell).targets.tolist() == cell.task.target_ids
            assert [one.pooled for one in cell.result.scores] == [False, True]
    for item in gnnxbench.stored(store.folder, "truth"):
        true = item.edges[item.edge_scores > 0].tolist()
        assert true == store.exhibits(cells[0])[item.target]["true_edges"]


def test_a_failure_is_tried_again(run, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(Bound, "explain", None)
        run()
    assert run() == {"Random", "Gradients"}
    assert {cell.status for cell in Store(tmp_path).cells()} == {"ok", "unsupported"}


@pytest.mark.parametrize("models", ["gcn", None])
def test_a_resumed_cell_overtakes_a_later_setback(run, models, monkeypatch, tmp_path):
    run(models=models, quick=True)
    with monkeypatch.context() as patch:
        patch.setattr(DATASETS.load("karate"), "load", Mock(side_effect=Missing("no files")))
        run(models=models, quick=True)
    assert "skipped" in {cell.status for cell in Store(tmp_path).cells()}
    assert run(models=models, quick=True) == set()
    assert {cell.status for cell in Store(tmp_path).cells()} == {"ok", "unsupported"}
