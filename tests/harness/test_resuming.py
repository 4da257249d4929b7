from dataclasses import dataclass

import pytest

import gnnxbench
from gnnxbench.datasets import DATASETS
from gnnxbench.explainers.random import Random
from gnnxbench.harness import code
from gnnxbench.harness.bound import Bound
from gnnxbench.harness.store import Store


@dataclass(frozen=True, kw_only=True)
class Own(Random):
    """A user may edit this between two runs."""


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


ALL = {"Random", "Gradients", "CAM"}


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
        {"metrics": "fidelity_plus:k=1"},
    ],
    ids=str,
)
def test_other_work_is_done(run, changes):
    run()
    assert run(**changes) == ALL


def test_scores_of_other_code_are_kept_but_not_reused(run, monkeypatch, tmp_path):
    run()
    monkeypatch.setattr(code, "_installed", lambda: "upgraded")
    assert run(metrics="sparsity") == ALL
    assert {len(cell.result.scores) for cell in Store(tmp_path).cells() if cell.result} == {2}
    assert run(metrics="sparsity") == set()
    assert run(metrics="fidelity_plus") == ALL


def test_a_users_own_explainer_always_runs(run):
    run(explainers=Own())
    assert run(explainers=Own()) == {"Own"}


def test_a_failure_is_tried_again(run, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(Bound, "score", None)
        run()
    assert run() == {"Random", "Gradients"}
    assert {cell.status for cell in Store(tmp_path).cells()} == {"ok", "unsupported"}


@pytest.mark.parametrize("models", ["gcn", None])
def test_a_resumed_cell_overtakes_a_later_setback(run, models, monkeypatch, tmp_path):
    run(models=models, quick=True)
    monkeypatch.delenv("GNNXBENCH_DATA", raising=False)
    with monkeypatch.context() as patch:
        patch.setitem(DATASETS.entries, "karate", DATASETS.entries["cora"])
        run(models=models, quick=True)
    assert "skipped" in {cell.status for cell in Store(tmp_path).cells()}
    assert run(models=models, quick=True) == set()
    assert {cell.status for cell in Store(tmp_path).cells()} == {"ok", "unsupported"}


def test_the_hash_follows_the_sources_that_decide_scores(tmp_path):
    def after(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return code.hash_sources(tmp_path)

    first = after("metrics/noise.py", "a")
    assert after("cli/tables.py", "a") == after("metrics/noise.pyc", "a") == first
    assert len({first, after("metrics/noise.py", "b"), after("engine/new.py", "")}) == 3
