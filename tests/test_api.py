import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.explain import Explanation

import gnnxbench
from gnnxbench import Explanations, InputError
from gnnxbench.engine import Edit, Scores
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.gradient import IntegratedGradients
from gnnxbench.metrics.deletion import FidelityPlus
from tests import zoo


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("integrated_gradient", "Did you mean 'integrated_gradients'"),
        ("integrated_gradients:step=3", "Did you mean 'steps'"),
        ("integrated_gradients:steps=0", "steps='0'.*greater than 0"),
        ("integrated_gradients:steps", "key=value"),
        ("integrated_gradients:steps=2,steps=3", "twice"),
        ("gnnexplainer:lr=nan", "finite"),
        ("gradients:over=both", "'features' or 'edges'"),
        (IntegratedGradients, "configured object"),
        (FidelityPlus(), "no explainer"),
    ],
)
def test_bad_specs_name_their_fault(spec, cause):
    with pytest.raises(InputError, match=cause):
        gnnxbench.explain(zoo.net(), zoo.fork(), spec)


def test_objects_and_specs_are_the_same_and_name_their_columns():
    bound = gnnxbench.bind(zoo.net(), zoo.fork())
    found = bound.explain(IntegratedGradients(steps=3), [4, 1])
    zoo.assert_same(found, bound.explain(" integrated_gradients: steps = 3 ", [4, 1]), 0)
    table = bound.score(found, [FidelityPlus(k=2, symmetric=True), "fidelity_plus:symmetric=1,k=2"])
    assert table.index.tolist() == [4, 1]
    assert table.columns[0] == "fidelity_plus:k=2,symmetric=true"
    assert table.iloc[:, 0].equals(table["fidelity_plus:symmetric=1,k=2"])


@pytest.mark.parametrize(
    "targets",
    [
        (1, 4),
        range(1, 5, 3),
        np.array([1, 4], np.int32),
        pd.Series([1, 4]),
        torch.arange(6) % 3 == 1,
    ],
)
def test_targets_come_in_any_container(targets):
    assert gnnxbench.explain(zoo.net(), zoo.fork(), "random", targets).targets.tolist() == [1, 4]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_does_not_matter(mode):
    expected = gnnxbench.explain(zoo.net(), zoo.fork(), "gnnexplainer:epochs=3")
    with mode():
        found = gnnxbench.explain(zoo.net(), zoo.fork(), "gnnexplainer:epochs=3")
    zoo.assert_same(found, expected, 0)


@pytest.mark.parametrize("task", ["node", "graph"])
def test_saved_explanations_come_back_whole(task, tmp_path):
    model, data = zoo.tasks()[task]
    found = gnnxbench.explain(model, data, "gradients", [2, 0])
    found.save(tmp_path / "found.safetensors")
    loaded = Explanations.load(tmp_path / "found.safetensors")
    zoo.assert_same(loaded, found, 0)
    assert (loaded.engine, loaded.task) == ("fused", task)
    scores = [gnnxbench.score(model, data, each, "fidelity_plus") for each in (found, loaded)]
    assert scores[0].equals(scores[1])
    (tmp_path / "found.safetensors").write_text("text")
    with pytest.raises(InputError, match="no file of saved explanations"):
        Explanations.load(tmp_path / "found.safetensors")


def test_a_file_of_format_1_opens():
    item = Explanations.load(Path(__file__).parent / "core" / "format_1.safetensors")[1]
    assert (item.target, item.nodes.tolist(), item.edges.tolist()) == (0, [0, 1, 2], [0, 1, 3])
    assert (item.node_scores.tolist(), item.edge_scores.tolist()) == ([6, 7, 8], [6.5, 6.5, 7.5])


def test_explanations_of_other_fields_are_refused():
    found = gnnxbench.explain(zoo.net(["gcn"], (4, 6)), zoo.fork(), "random")
    with pytest.raises(InputError, match="other fields"):
        gnnxbench.score(zoo.net(), zoo.fork(), found, "fidelity_plus")


def test_frames_pyg_objects_and_pictures():
    model, data = zoo.net(), zoo.fork()
    found = gnnxbench.explain(model, data, "random", [2, 0])
    frame = found.to_frame(top=2)
    assert frame["target"].tolist() == [2, 2, 0, 0]
    assert frame["score"].tolist()[:2] == found[0].edge_scores.topk(2).values.tolist()
    ends = data.edge_index[:, frame["edge"].tolist()]
    assert frame[["source", "receiver"]].to_numpy().tolist() == ends.T.tolist()
    assert len(found.to_frame(over="nodes")) == 9

    theirs = found[1].to_pyg()
    assert theirs.validate()
    assert theirs.get_explanation_subgraph().num_edges == 3
    again = Explanations.from_scores(model, data, [0], [theirs.node_mask], [theirs.edge_mask])
    zoo.assert_same(again, found[1:], 0)

    matplotlib.use("agg")
    assert len(found[0].plot(top=4).patches) == 4


@pytest.mark.parametrize("kind", ["nodes", "edges", "pyg"])
def test_a_plain_function_is_an_explainer(kind):
    def mine(model, data, target):
        model.head.weight.data.zero_()
        scores = torch.arange(6 if kind == "nodes" else 10) + 100.0 * target
        return Explanation(edge_mask=scores) if kind == "pyg" else scores

    model = zoo.net()
    item = gnnxbench.explain(model, zoo.fork(), mine, [2, 4])[1]
    ids, scores = (
        (item.nodes, item.node_scores) if kind == "nodes" else (item.edges, item.edge_scores)
    )
    assert scores.tolist() == (ids + 400).tolist()
    assert model.head.weight.any()


def test_a_class_on_the_probe_is_an_explainer():
    @dataclass(frozen=True)
    class Slope(Explainer):
        def __call__(self, probe):
            scale = torch.ones(1, len(probe.field.edges), requires_grad=True)
            probe(Edit(scale=scale)).value.sum().backward()
            return Scores(edges=scale.grad[0])

    bound = gnnxbench.bind(zoo.net(), zoo.fork())
    zoo.assert_same(bound.explain(Slope()), bound.explain("gradients:over=edges,reduce=sum"))


def test_the_cpu_path_runs_without_triton_and_without_warnings():
    program = (
        "import sys; sys.modules['triton'] = None\n"
        "import gnnxbench, warnings; from tests import zoo; warnings.simplefilter('error')\n"
        "bound = gnnxbench.bind(zoo.net(['gat', 'gcn']), zoo.fork())\n"
        "print(len(bound.score(bound.explain('gnnexplainer'), 'integrated_fidelity')))"
    )
    root = Path(__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True) == "6\n"


@pytest.mark.parametrize(
    ("returned", "cause"),
    [(torch.ones(3), "Scores"), (Scores(edges=torch.ones(99)), "99"), (Scores(), "Scores")],
    ids=["a_bare_tensor", "the_wrong_size", "nothing"],
)
def test_a_class_that_returns_the_wrong_thing_is_told_so(returned, cause):
    class Wrong(Explainer):
        def __call__(self, probe):
            return returned

    with pytest.raises(gnnxbench.InputError, match=cause):
        gnnxbench.explain(zoo.net(), zoo.fork(), Wrong(), [0])
