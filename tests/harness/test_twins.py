from dataclasses import replace
from unittest.mock import Mock

import pytest

import gnnxbench
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.store import Store
from gnnxbench.models import MODELS
from gnnxbench.models.gating import Gating
from gnnxbench.models.training import train

MODEL = "gcn:epochs=10"
FIDELITY = "integrated_fidelity:samples=3,steps=4"
HALF, HALF_BY_MAX = "kedge:remove=0.5", "kedge:reduce=max,remove=.50"


@pytest.fixture(scope="module")
def karate():
    return DATASETS.create("karate").load(Files.from_environment())


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    explainers = [HALF, "gradients", "gnnexplainer:epochs=2", HALF_BY_MAX, "knode"]
    out = tmp_path_factory.mktemp("twins")
    return gnnxbench.run("karate", MODEL, explainers, FIDELITY, targets=6, devices="cpu", out=out)


def test_each_twin_is_a_table_with_its_own_baseline_and_gradients(board):
    assert board.groupby("model")["explainer"].agg(set).to_dict() == {
        MODEL: {"random", "gradients", "gnnexplainer:epochs=2"},
        f"{MODEL}+{HALF}": {"random", "gradients", HALF, HALF_BY_MAX},
        f"{MODEL}+knode": {"random", "gradients", "knode"},
    }
    assert set(board["status"]) == {"ok"}
    assert board.groupby("model")["table"].nunique().tolist() == [1, 1, 1]
    assert board["table"].nunique() == board["weight_hashes"].str[0].nunique() == 3
    assert board[board["model"] == MODEL]["removed"].isna().all()


def test_a_twins_rows_are_those_of_the_gated_model(board, karate):
    rows = board[board["model"] == f"{MODEL}+{HALF}"].set_index("explainer")
    split = {name: getattr(karate, name) for name in ("train", "val", "test", "classes", "digest")}
    twin = train(
        MODELS.create(MODEL, karate.model_options["gcn"]),
        karate.data,
        **split,
        seed=0,
        cache=Files.from_environment().cache,
        gating=Gating(remove=0.5),
    )
    gates = twin.module.gate(karate.data.x, karate.data.edge_index)
    for spec, row in rows.iterrows():
        found = gnnxbench.explain(twin.module, twin.data, spec, row["target_ids"])
        expected = gnnxbench.score(twin.module, twin.data, found, FIDELITY)[FIDELITY].mean()
        assert row[FIDELITY] == pytest.approx(expected)
        assert row["removed"] == pytest.approx(float((gates == 0).float().mean()))
        assert (row["model_accuracy"], row["gate_options"]["remove"]) == (twin.accuracy, 0.5)
        assert row["fit_seconds"] == (twin.seconds if spec.startswith("kedge") else 0)
    assert rows["removed_rank"].isna().all()


def test_a_twin_gets_less_work_unless_it_is_named(karate):
    options = {"integrated_fidelity": {"samples": 40, "steps": 3}}
    dataset = replace(karate, candidates=karate.candidates.new_tensor(range(500)), targets=300)
    dataset = replace(dataset, metric_options=options)

    def sizes(twin, metric="integrated_fidelity", **changes):
        plan = Plan.make(metrics=metric, **changes)
        (named,) = plan.metrics(dataset, twin=twin)
        return len(plan.targets(dataset, twin=twin)), named.value.samples, named.value.steps

    assert sizes(False) == (300, 40, 3)
    assert sizes(True) == (100, 10, 3)
    assert sizes(True, quick=True) == (20, 5, 3)
    assert sizes(True, "integrated_fidelity:samples=50", targets=200) == (200, 50, 3)


@pytest.mark.parametrize("models", [MODEL, None])
def test_a_twin_that_was_skipped_is_overtaken_once_its_data_loads(models, tmp_path, monkeypatch):
    def statuses():
        gnnxbench.run("karate", models, "kedge", "sparsity", targets=2, quick=True, out=tmp_path)
        return {cell.status for cell in Store(tmp_path).cells()}

    with monkeypatch.context() as patch:
        patch.setattr(DATASETS.load("karate"), "load", Mock(side_effect=Missing("no files")))
        assert statuses() == {"skipped"}
    assert statuses() == {"ok"}
