"""Users' own models, data, explainers and metrics in a run."""

import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.explain import GNNExplainer
from torch_geometric.nn import GCN, global_mean_pool

import gnnxbench
from gnnxbench import InputError
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.store import Store
from gnnxbench.metrics import METRICS

MINE = """
from dataclasses import dataclass
from pathlib import Path

import torch
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCN

from gnnxbench.engine import Scores
from gnnxbench.explainers.base import Explainer
from gnnxbench.models.architectures import GCN as Ours

data = KarateClub()[0]


def model(outputs: int = 4):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return GCN(34, 4, 2, outputs)


@dataclass(frozen=True, kw_only=True)
class Mine(Explainer):
    rate: float = 1.0

    def __call__(self, probe):
        return Scores(nodes=probe.field.nodes * self.rate * 1)


class Plain(Explainer):
    rate = 1.0
    __call__ = Mine.__call__


class ByHand(Explainer):
    __call__ = Mine.__call__

    def __init__(self, rate=1.0):
        self.rate = rate


@dataclass(frozen=True, kw_only=True)
class Trainable(Ours):
    def conv(self, inputs, outputs):
        return super().conv(inputs, outputs + 0)


def ids(model, data, target, power=1, flip=False, note="1"):
    from neighbour import SIGN

    assert isinstance(note, str)
    return SIGN * (-1 if flip else 1) * torch.arange(34.0) ** power


def top(model, data, explanation):
    return explanation.node_scores.max() + 0


class Unfinished(Explainer):
    pass


def weights():
    return model().state_dict()


def faulty(model, data, target):
    return torch.ones(2) @ torch.ones(3)
"""


@pytest.fixture
def data():
    karate = KarateClub()[0]
    karate.test_mask = ~karate.train_mask & (torch.arange(34) % 5 > 0)
    return karate


def trained(data, outputs=4):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = GCN(34, 8, 2, outputs, dropout=0.5)
        optimizer = torch.optim.Adam(model.parameters(), 0.05)
        for _ in range(40 * (outputs == 4)):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(data.x, data.edge_index), data.y).backward()
            optimizer.step()
    return model


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "neighbour", raising=False)
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "neighbour.py").write_text("SIGN = 1\n")
    small = {
        "datasets": "karate",
        "models": "gcn:epochs=3",
        "explainers": "gradients",
        "metrics": "fidelity_plus",
        "targets": 4,
        "devices": "cpu",
    }
    return lambda **changes: gnnxbench.run(**small | changes).set_index("explainer")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def stamps(tmp_path):
    return {cell.explainer.spec: cell.finished for cell in Store(tmp_path / "results").cells()}


def test_a_trained_model_is_measured_and_left_as_it_is(run, data, tmp_path):
    model = trained(data)
    before = deepcopy(model.state_dict())
    board = run(datasets=data, models=model, explainers=["smoothgrad", "kedge"], targets=8, seeds=2)
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    predicted = model.eval()(data.x, data.edge_index).argmax(1)
    row = board.loc["smoothgrad"]
    assert (row["dataset"], row["model"], row["seeds"]) == ("data", "GCN", [0, 1])
    assert row["model_accuracy"] == (predicted == data.y)[data.test_mask].double().mean()
    assert len(set(row["weight_hashes"])) == 1
    assert data.test_mask[row["target_ids"]].all()
    assert predicted[row["target_ids"]].bincount().tolist() == [2, 2, 2, 2]
    assert board.loc["kedge", "status"] == "unsupported"
    for seed in (0, 1):
        found = gnnxbench.explain(model, data, "smoothgrad", row["target_ids"], seed=seed)
        kept = gnnxbench.stored("results", "smoothgrad", seed=seed)
        assert kept.to_frame().equals(found.to_frame())

    first = stamps(tmp_path)
    run(datasets=data, models=model, explainers="smoothgrad", targets=8, seeds=2)
    assert stamps(tmp_path) == first
    model.convs[0].bias.data += 1e-3
    assert run(datasets=data, models=model, targets=8)["table"].nunique() == 2


def test_an_ambiguous_output_needs_its_mode(run, data):
    model = trained(data, outputs=1)
    with pytest.raises(InputError, match="one output column, which is ambiguous"):
        run(datasets=data, models=model)
    board = run(datasets=data, models=model, mode="regression")
    assert set(board["status"]) == {"ok"}
    assert board["model_accuracy"].isna().all()


class Pooling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = GCN(3, 4, 2, 2)

    def forward(self, x, edge_index, batch):
        return global_mean_pool(self.layers(x, edge_index), batch)


def test_one_task_of_several_is_measured_on_the_graphs_that_have_its_label(run):
    path = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    with torch.random.fork_rng():
        torch.manual_seed(1)
        model, labels = Pooling().eval(), torch.randint(2, (20, 1, 2)).float()
        labels[10, 0, 1] = torch.nan
        graphs = [Data(x=torch.randn(3, 3), edge_index=path, y=y) for y in labels]
    source = gnnxbench.as_source(graphs, name="paths", train=range(8), val=[8], test=range(9, 20))
    head = {"mode": "binary_classification", "return_type": "raw", "column": 1}
    row = run(datasets=source, models={"ours": model}, **head).loc["gradients"]
    right = [
        (model(graph.x, path, torch.zeros(3).long())[0, 1] > 0) == graph.y[0, 1]
        for graph in [graphs[9], *graphs[11:]]
    ]
    assert (row["dataset"], row["model"], row["model_options"]) == ("paths", "ours", head)
    assert row["model_accuracy"] == pytest.approx(sum(right) / 10)
    assert run(datasets=source, out="other").loc["gradients", "status"] == "unsupported"


@pytest.mark.parametrize("form", [tuple, lambda pair: {"edges": pair[0], "nodes": pair[1]}])
def test_frames_are_trained_on_and_every_seed_has_the_same_targets(run, data, form, tmp_path):
    names = [f"member {node}" for node in range(34)]
    edges = pd.DataFrame(data.edge_index.T, columns=["source", "target"]).map(names.__getitem__)
    nodes = pd.DataFrame({"id": names, "label": data.y, "age": range(34)})
    board = run(datasets=form([edges, nodes]), seeds=2)
    assert board["seeds"].tolist() == [[0, 1]] * 2
    task = Store(tmp_path / "results").cells()[0].task
    assert task.target_names == [names[target] for target in task.target_ids]


def degree(model, data, target, power=1):
    return data.edge_index[0].bincount().float() ** power


def size(model, data, explanation):
    return len(explanation.nodes)


def test_objects_are_named_after_what_they_are_or_by_a_dict(run):
    explainers = [
        degree,
        degree,
        partial(degree, power=-1),
        lambda *given: degree(*given),
        lambda *given: -degree(*given),
        GNNExplainer(epochs=2),
        EXPLAINERS.load("grad_input"),
        {"Ours": degree, "IG": "integrated_gradients:steps=2"},
    ]
    board = run(explainers=explainers, metrics=[size, {"Fid+": "fidelity_plus:k=3"}])
    assert set(board.index) == {
        *("random", "degree", "degree:power=-1", "lambda", "lambda (2)"),
        *("GNNExplainer:epochs=2", "grad_input", "Ours", "IG"),
    }
    assert set(board["status"]) == {"ok"}
    assert board["size"].nunique() == 1
    assert board.loc[["degree", "Ours", "lambda"], "Fid+"].nunique() == 1
    assert board.loc["lambda", "Fid+"] != board.loc["lambda (2)", "Fid+"]


def test_each_axis_takes_a_file_with_options(run):
    board = run(
        datasets="mine.py:data",
        models="mine.py:model:outputs=2,mode=regression,column=1",
        explainers=[
            "mine.py:Mine:rate=0.5",
            "mine.py:ByHand:rate=0.5",
            "mine.py:ids:power=2,flip=false,note=2",
            "torch_geometric.explain:GNNExplainer:epochs=2",
        ],
        metrics="mine.py:top",
    )
    assert set(board["status"]) == {"ok"}
    halved = gnnxbench.stored("results", "mine.py:Mine:rate=0.5")
    assert all(torch.equal(item.node_scores, item.nodes / 2) for item in halved)
    assert (
        gnnxbench.stored("results", "mine.py:ByHand:rate=0.5").to_frame().equals(halved.to_frame())
    )
    squares = [int(item.nodes.max()) ** 2 for item in halved]
    assert board.loc["mine.py:ids:power=2,flip=false,note=2", "mine.py:top"] == sum(squares) / 4


def test_an_edit_of_a_users_file_or_of_one_that_it_imports_runs_its_cells_again(run, tmp_path):
    def rerun():
        before = stamps(tmp_path)
        run(explainers=["gradients", "mine.py:Mine", "mine.py:ids"])
        return {spec for spec, stamp in stamps(tmp_path).items() if stamp != before.get(spec)}

    assert len(rerun()) == 4
    assert rerun() == set()
    edit(tmp_path / "mine.py", "self.rate * 1", "self.rate * 2")
    assert rerun() == {"mine.py:Mine", "mine.py:ids"}
    edit(tmp_path / "neighbour.py", "1", "-1")
    assert rerun() == {"mine.py:Mine", "mine.py:ids"}
    assert len(list(tmp_path.glob("results/explanations/karate-*"))) == 4


def test_a_row_never_mixes_the_code_before_and_after_an_edit(run, tmp_path):
    own = {"explainers": "mine.py:Mine", "metrics": "mine.py:top"}
    before = run(**own | {"metrics": ["mine.py:top", "sparsity"]}, seeds=2)
    edit(tmp_path / "mine.py", "import torch\n", "import torch  # a comment\n")
    assert run(**own).loc["mine.py:Mine", ["mine.py:top_count", "sparsity_count"]].tolist() == [
        8,
        8,
    ]
    edit(tmp_path / "mine.py", "self.rate * 1", "self.rate * 2")
    row = run(**own).loc["mine.py:Mine"]
    assert (row["seeds"], pd.isna(row["sparsity"])) == ([0], True)
    assert row["mine.py:top"] == 2 * before.loc["mine.py:Mine", "mine.py:top"]
    edit(tmp_path / "mine.py", "max() + 0", "max() + 9")
    assert run(**own).loc["random", "mine.py:top_count"] == 4


def test_an_edited_architecture_is_trained_again(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GNNXBENCH_CACHE", str(tmp_path / "cache"))
    counts = []
    for new in ("outputs + 0", "outputs + 0", "outputs * 1"):
        edit(tmp_path / "mine.py", "outputs + 0", new)
        assert set(run(models="mine.py:Trainable:epochs=2")["status"]) == {"ok"}
        counts.append(len(list(tmp_path.glob("cache/models/*.safetensors"))))
    assert counts == [1, 1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"explainers": "mine.py"}, r"as in mine\.py:name"),
        ({"explainers": "mine.py:mine"}, "Did you mean 'Mine'"),
        ({"explainers": "mine.py:Mine:rat=1"}, "Did you mean 'rate'"),
        ({"explainers": "mine.py:Plain:rate=2"}, "put @dataclass"),
        ({"explainers": "mine.py:ids:powr=1"}, "Did you mean 'power'"),
        ({"explainers": "mine.py:ids:flip=perhaps"}, "flip='perhaps'"),
        ({"explainers": "mine.py:ids:power"}, "key=value"),
        ({"explainers": "broken.py:f"}, r"raised ZeroDivisionError.*broken\.py, line 2"),
        ({"explainers": "broken:f"}, r"importing broken raised ZeroDivisionError"),
        ({"explainers": "gradient:over"}, "no module 'gradient'.*Did you mean 'gradients'"),
        ({"explainers": {"random": degree}}, "choose another name"),
        ({"explainers": [{"a": degree}, {"a": partial(degree, power=2)}]}, "two explainers"),
        ({"explainers": "mine.py:Mnie"}, "Did you mean 'Mine'"),
        ({"explainers": "mine.py:Mine,rate=2"}, r"as in mine\.py:Mine:rate=2"),
        ({"explainers": "gradients,random"}, "each name is a spec of its own"),
        ({"explainers": "mine.py:Unfinished"}, "Unfinished needs the method __call__"),
        ({"explainers": "script.py:f"}, r"script\.py, line 2\)\. Keep the script part"),
        ({"models": "mine.py:weights"}, "must return the model .* not OrderedDict"),
        ({"models": "best.pt"}, "function that builds the model"),
        ({"datasets": Path("edges.csv")}, "csv:edges=FILE"),
        ({"datasets": GCN(2, 2, 1)}, "GCN is a model, where the data belongs"),
        ({"metrics": "mine.py:Mine"}, "is no metric"),
        ({"models": "mine.py:GCN"}, "has no trained weights"),
        ({"models": "mine.py:model:outputs=-1"}, "calling model raised"),
        ({"models": "mine.py:model", "datasets": None}, "name a dataset"),
        ({"datasets": "mine.py:data:size=2"}, "already made"),
    ],
)
def test_mistakes_are_named_before_any_work(run, tmp_path, arguments, message):
    (tmp_path / "broken.py").write_text("x = 1\nx / 0\n")
    (tmp_path / "script.py").write_text("import argparse\nargparse.ArgumentParser().exit(2)\n")
    with pytest.raises(InputError, match=message):
        run(**arguments)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("jobs", [0, 1])
def test_a_failure_in_a_users_file_names_its_line(run, jobs):
    line = MINE.splitlines().index("    return torch.ones(2) @ torch.ones(3)") + 1
    reason = run(explainers="mine.py:faulty", jobs=jobs).loc["mine.py:faulty", "reason"]
    assert reason.startswith("RuntimeError")
    assert reason.endswith(f"(mine.py, line {line})")


def test_a_metric_that_raises_costs_neither_the_explanations_nor_the_others(run, tmp_path):
    clean = run(metrics=["mine.py:top", "fidelity_plus"], out="clean")
    edit(tmp_path / "mine.py", "max() + 0", "maxi() + 0")
    for _ in range(2):
        rows = run(metrics=["mine.py:top", "fidelity_plus"]).loc["gradients"].set_index("status")
        assert rows.loc["failed", "reason"].startswith("the metric mine.py:top: AttributeError")
        assert rows.loc["ok", "fidelity_plus"] == clean.loc["gradients", "fidelity_plus"]
    edit(tmp_path / "mine.py", "maxi()", "max()")
    row = run(metrics=["mine.py:top", "fidelity_plus"]).loc["gradients"]
    assert (row["status"], row["mine.py:top"]) == ("ok", clean.loc["gradients", "mine.py:top"])
    assert row["seconds_per_target"] == rows.loc["ok", "seconds_per_target"]  # not explained again


def test_a_metric_that_finds_itself_unsupported_does_not_apply(run):
    def picky(model, data, explanation):
        raise gnnxbench.Unsupported("only molecules")

    row = run(metrics=[picky, "fidelity_plus"]).loc["gradients"]
    assert (row["status"], row["inapplicable"]) == ("ok", ["picky"])


def test_after_retraining_the_first_row_is_the_new_models(run, data):
    first, second = trained(data), trained(data)
    second.convs[0].bias.data += 1
    boards = [run(datasets=data, models=model) for model in (first, second, first)]
    tables = [board["table"].unique().tolist() for board in boards]
    assert tables[1][1:] == tables[0]
    assert tables[2] == tables[1][::-1]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_from_a_spreadsheets_files_to_every_node_under_its_id(run, tmp_path):
    ids = ["007", "NA", "=SUM(A1)", "7", *"abcdefgh"]
    ring = list(zip(ids, ids[1:] + ids[:1], strict=True))
    tables = {
        "e.csv": ["SOURCE;TARGET", *map(";".join, ring)],
        "n.csv": ["ID;AGE;PLAN;LABEL"]
        + [f"{id};{k},5;{'xyz'[k % 3]};{('stays', 'goes')[k % 2]}" for k, id in enumerate(ids)],
    }
    for name, lines in tables.items():
        (tmp_path / name).write_text("\r\n".join(["Export;", ";", *lines]), "utf-8-sig")
    spec, model = "csv:edges=e.csv,nodes=n.csv", GCN(4, 4, 1, 2)
    features = "'AGE', 'PLAN=x', 'PLAN=y', 'PLAN=z'"

    with pytest.raises(InputError, match="no such column"):
        run(datasets=spec + ",label=lable", models=model)
    with pytest.raises(InputError, match=f"fails on this data.*{features}"):
        run(datasets=spec, models=GCN(2, 4, 1, 2))
    board = run(datasets=spec, models=model)
    assert set(board["status"]) == {"ok"}  # the slips left no rows
    notes = " ".join(board.loc["gradients", "notes"])
    assert features in notes
    assert "'goes', 'stays'" in notes

    with pytest.raises(InputError, match=r"gnnxbench\.load"):
        gnnxbench.explain(model, spec, "gradients")
    dataset = gnnxbench.load(spec)
    assert dataset.data.x[1].tolist() == [1.5, 0, 1, 0]
    frame = dataset.named(gnnxbench.explain(model, dataset, "gradients").to_frame())
    assert frame["target"].unique().tolist() == ids
    assert set(zip(frame["source"], frame["receiver"], strict=True)) == set(ring)
    again = run(datasets=dataset, models=model, out="again")
    assert again["fidelity_plus"].equals(board["fidelity_plus"])


def test_an_installed_package_registers_through_entry_points(run, tmp_path, monkeypatch):
    info = tmp_path / "site" / "plugged-1.2.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugged\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(
        "[gnnxbench.explainers]\nplugged = plugged:Mine\nrandom = plugged:Mine\n"
        "lost = plugged:Gone\n"
        "[gnnxbench.metrics]\ntop = plugged:top\n"
    )
    (info.parent / "plugged.py").write_text(MINE)
    monkeypatch.syspath_prepend(info.parent)
    for registry in (EXPLAINERS, METRICS):
        assert registry.entries
        monkeypatch.delitem(vars(registry), "entries")

    assert EXPLAINERS.entries["plugged"].summary == "From plugged 1.2"
    board = run(explainers="plugged:rate=0", metrics="top")
    assert board.loc["plugged:rate=0", "top"] == 0 < board.loc["random", "top"] < 1
    with pytest.warns(UserWarning, match="`all` leaves out lost"):
        assert "plugged" in [one.spec for one in Plan.make("karate").explainers]
