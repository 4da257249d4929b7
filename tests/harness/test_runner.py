import json
import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import gnnxbench
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.base import Source
from gnnxbench.datasets.files import Files
from gnnxbench.engine import Scores
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.learned import Learned
from gnnxbench.harness import machine, plan
from gnnxbench.harness.store import Store
from gnnxbench.metrics import METRICS
from gnnxbench.models import MODELS
from gnnxbench.models.base import Architecture
from gnnxbench.models.training import train

MODEL = "gcn:epochs=10"
FIDELITY = "integrated_fidelity:samples=3,steps=4"


@dataclass(frozen=True, kw_only=True)
class Fixed(Explainer):
    score: str

    def __call__(self, probe):
        return Scores(nodes=torch.full((len(probe.field.nodes),), float(self.score)), edges=None)


@dataclass(frozen=True, kw_only=True)
class BrokenSource(Source):
    def load(self, files):
        raise KeyError("no such column")


@dataclass(frozen=True, kw_only=True)
class BrokenModel(Architecture):
    def conv(self, inputs, outputs):
        raise MemoryError("too wide")


@pytest.fixture
def run(tmp_path):
    small = {
        "datasets": "karate",
        "models": MODEL,
        "explainers": "gradients",
        "metrics": FIDELITY,
        "targets": 6,
        "devices": "cpu",
        "out": tmp_path,
    }
    return lambda **changes: gnnxbench.run(**small | changes)


def test_stored_scores_are_those_of_the_public_functions(run, tmp_path):
    board = run(explainers="smoothgrad", metrics=[FIDELITY, "fidelity_minus"], seeds=2)
    files = Files.from_environment()
    dataset = DATASETS.create("karate").load(files)
    split = {name: getattr(dataset, name) for name in ("train", "val", "test", "classes", "digest")}
    cells, expected = Store(tmp_path).cells(), []
    for cell in cells:
        architecture = MODELS.create("gcn", cell.task.model_options)
        trained = train(architecture, dataset.data, **split, seed=cell.seed, cache=files.cache)
        given = trained.module, trained.data
        found = gnnxbench.explain(*given, cell.explainer.spec, cell.task.target_ids, seed=cell.seed)
        table = gnnxbench.score(*given, found, [FIDELITY, "fidelity_minus"], seed=cell.seed)
        assert {one.metric.spec: one.values for one in cell.result.scores} == table.to_dict("list")
        kept = gnnxbench.stored(tmp_path, cell.explainer.spec, seed=cell.seed)
        assert kept.to_frame().equals(found.to_frame())
        assert (cell.weights.hash, cell.weights.accuracy) == (trained.digest, trained.accuracy)
        if cell.explainer.spec == "smoothgrad":
            expected += table["fidelity_minus"].tolist()

    assert len(cells) == 4
    assert len({cell.weights.hash for cell in cells}) == 2
    assert len({(cell.task.data_hash, *cell.task.target_ids) for cell in cells}) == 1
    row = board.set_index("explainer").loc["smoothgrad"]
    assert row["fidelity_minus"] == pytest.approx(np.mean(expected))
    assert (row["fidelity_minus_count"], row["seeds"], row["engine"]) == (12, [0, 1], "fused")


def test_scores_do_not_depend_on_order_or_on_the_global_random_state(run, tmp_path):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    explainers = ["gnnexplainer:epochs=3", "smoothgrad"]
    before = states()
    first = run(explainers=explainers, out=tmp_path / "a")
    assert states() == before
    torch.rand(3)
    second = run(explainers=explainers[::-1], out=tmp_path / "b")
    columns = [FIDELITY, f"{FIDELITY}_low", f"{FIDELITY}_rank"]
    first, second = (one.set_index("explainer").sort_index()[columns] for one in (first, second))
    assert first.equals(second)


def test_only_explaining_all_targets_is_timed_after_a_warm_up(run, monkeypatch):
    events = []

    @dataclass(frozen=True, kw_only=True)
    class Watched(Fixed):
        def __call__(self, probe):
            events.append(len(probe.field.targets))
            return super().__call__(probe)

    monkeypatch.setattr(machine, "perf_counter", lambda: events.append("clock") or 0.0)
    run(explainers=Watched(score="1"))
    assert events[-4:] == [1, "clock", 6, "clock"]


def test_whatever_goes_wrong_is_a_row_and_the_rest_goes_on(run, tmp_path):
    board = run(
        datasets=[BrokenSource(), "karate"],
        models=[BrokenModel(), MODEL],
        explainers=[Fixed(score="much"), "cam", "gradients"],
    )
    assert len(board) == 2 * 2 * 4
    outcomes = board.set_index(["dataset", "model", "explainer"]).sort_index()
    causes = outcomes["reason"].str.extract(r"(.*) \(test_runner\.py, line \d+\)$")[0]
    assert set(causes.loc["BrokenSource"]) == {"KeyError: 'no such column'"}
    assert set(causes.loc["karate", "BrokenModel"]) == {"MemoryError: too wide"}
    assert outcomes.loc[("karate", MODEL), "status"].to_dict() == {
        "Fixed:score=much": "failed",
        "cam": "unsupported",
        "gradients": "ok",
        "random": "ok",
    }
    for cell in Store(tmp_path).cells():
        assert (cell.status == "failed") == ("test_runner.py" in (cell.traceback or ""))


def test_useless_scores_are_flagged_and_never_replaced(run, tmp_path):
    board = run(explainers=[Fixed(score="1"), Fixed(score="nan")]).set_index("explainer")
    assert "constant_scores" in board.loc["Fixed:score=1", "flags"]
    assert "non_finite_scores" in board.loc["Fixed:score=nan", "flags"]
    assert not {"constant_scores", "non_finite_scores"} & set(board.loc["random", "flags"])
    assert board.loc["Fixed:score=nan", f"{FIDELITY}_count"] == 0
    assert np.isnan(board.loc["Fixed:score=nan", FIDELITY])
    for path in tmp_path.rglob("*.json"):
        json.loads(path.read_text(), parse_constant=pytest.fail)


def test_metrics_that_do_not_apply_are_left_out(run):
    board = run(
        datasets=["karate", "ba_2motifs"],
        models="gcn:epochs=1,starts=1",
        metrics=[FIDELITY, "auroc"],
    )
    for dataset, has, lacks in [("karate", FIDELITY, "auroc"), ("ba_2motifs", "auroc", FIDELITY)]:
        rows = board[board["dataset"] == dataset]
        assert rows[f"{has}_count"].tolist() == [6] * len(rows)
        assert rows[f"{lacks}_count"].isna().all()
        assert rows["inapplicable"].tolist() == [[lacks]] * len(rows)


def test_ground_truth_has_a_row_outside_the_ranking(run):
    board = run(datasets="tree_cycles", models="gcn:epochs=1,starts=1", metrics=["auroc", "sanity"])
    truth = board.set_index("explainer").loc["truth"]
    assert (truth["kind"], truth["auroc"], truth["inapplicable"]) == ("truth", 1, ["sanity"])
    assert sorted(board["auroc_rank"].dropna()) == [1, 2]


def test_exhibits_hold_the_ground_truth_of_a_few_targets(run, tmp_path):
    run(datasets="ba_2motifs", models="gcn:epochs=1,starts=1", metrics="auroc")
    graphs = DATASETS.create("ba_2motifs").load(Files.from_environment()).data
    store = Store(tmp_path)
    cell = store.cells()[0]
    shown = store.exhibits(cell)
    assert len(shown) == 3
    for target, facts in shown.items():
        assert target in cell.task.target_ids
        assert facts["true_edges"] == graphs[target].edge_mask.nonzero().flatten().tolist()


def test_fitting_is_timed_apart_and_sees_the_candidates(run, monkeypatch):
    now, seen = [0.0], []

    @dataclass(frozen=True, kw_only=True)
    class Slow(Learned):
        def learn(self, binding, targets, seed):
            now[0] += 7
            seen.append(sorted(targets.tolist()))
            return {}

        def __call__(self, probe):
            now[0] += len(probe.field.targets)
            return Scores(nodes=probe.field.nodes.float())

    monkeypatch.setattr(machine, "perf_counter", lambda: now[0])
    row = run(explainers={"slow": Slow()}).set_index("explainer").loc["slow"]
    assert (row["fit_seconds"], row["seconds_per_target"]) == (7, 1)
    assert seen == [DATASETS.create("karate").load(Files.from_environment()).candidates.tolist()]


def test_a_costly_explainer_runs_only_when_named_and_then_once(run, monkeypatch):
    kept = {name: EXPLAINERS.entries[name] for name in ("random", "occlusion")}
    monkeypatch.setattr(EXPLAINERS, "entries", kept)
    monkeypatch.setattr(plan, "COST_LIMIT", 10)
    row = run(explainers="all").set_index("explainer").loc["occlusion"]
    assert row["status"] == "skipped"
    assert "--explainer occlusion" in row["reason"]

    occlusion, sizes = EXPLAINERS.load("occlusion"), []
    explain = occlusion.__call__

    def counted(self, probe):
        sizes.append(len(probe.field.targets))
        return explain(self, probe)

    monkeypatch.setattr(occlusion, "__call__", counted)
    assert run(explainers=["all", "occlusion"])["status"].tolist() == ["ok", "ok"]
    assert sum(sizes) == 6


def test_prototypes_have_a_row_of_their_own(run, tmp_path):
    small = {"datasets": "ba_2motifs:graphs=40", "models": "gcn:widths=8-8,epochs=2,starts=1"}
    board = run(**small, explainers="page", metrics="sparsity", quick=True)
    assert board.set_index("explainer").loc["page", "kind"] == "prototypes"
    (result,) = (cell.result for cell in Store(tmp_path).cells() if cell.kind == "prototypes")
    assert result.prototypes
    assert set(result.overall) == {"accuracy", "density", "consistency", "faithfulness"}


def test_a_run_in_which_no_metric_applies_still_has_its_rows(run):
    assert run(metrics="auroc")["status"].tolist() == ["ok", "ok"]


def test_narrower_and_quicker_runs_lose_nothing(run):
    scores = ["explainer", FIDELITY, "sparsity"]
    full = run(explainers=["gradients", "grad_input"], metrics=[FIDELITY, "sparsity"])
    run(metrics="sparsity")
    run(targets=3)
    board = run(quick=True)
    kept = board[board["table"] == full["table"][0]]
    assert sorted(kept[scores].values.tolist()) == sorted(full[scores].values.tolist())
    assert board.groupby("table").size().sort_values().tolist() == [2, 2, 3]
    assert sum("quick" in flags for flags in board["flags"]) == 2


def test_objects_do_what_their_specs_do(run, tmp_path):
    specs = {
        "datasets": (DATASETS, "karate"),
        "models": (MODELS, "gcn:widths=8-8,dropout=0.1,epochs=3,weight_decay=0.01"),
        "explainers": (EXPLAINERS, "integrated_gradients:steps=3"),
        "metrics": (METRICS, "fidelity_plus:k=2"),
    }
    by_spec = run(**{axis: spec for axis, (_, spec) in specs.items()}, out=str(tmp_path / "a"))
    by_object = run(**{axis: names.create(spec) for axis, (names, spec) in specs.items()})
    columns = ["dataset", "model", "explainer", "fidelity_plus:k=2"]
    assert by_object[columns].equals(by_spec[columns])


def test_each_device_has_a_table_of_the_same_weights(run):
    board = run(devices=None)
    assert sorted(set(board["device"])) == machine.devices(["all"])
    assert board["table"].nunique() == board["device"].nunique()
    assert len({hashes[0] for hashes in board["weight_hashes"]}) == 1
