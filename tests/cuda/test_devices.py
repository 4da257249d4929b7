"""Every explainer and metric keeps to the model's device, and gives there what the CPU gives."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch_geometric import explain as pyg

import gnnxbench
from gnnx_kernels import hard
from gnnxbench.engine.features import Features
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS
from tests import zoo
from tests.cuda import cases
from tests.kernels.hard_oracle import grid
from tests.test_cases import BOTH_PROBES, input_case

BOTH_TASKS = pytest.mark.parametrize("kind", ["node", "graph"])
TARGETS = [0, 2]
# One for each kind of edit and of gradient.
PASSES = ["integrated_gradients:steps=2", "smoothgrad:samples=2", "gnnexplainer:epochs=2", "lrp"]
EDITS = ["integrated_fidelity:samples=2,steps=2", "fidelity_plus", "comprehensiveness"]


def same_explanations(host, device, spec):
    found = device.explain(spec, TARGETS)
    zoo.assert_same(found, host.explain(spec, TARGETS), 1e-4)
    assert all(tensor.is_cpu for tensor in found.tensors.values())
    return found


def same_scores(host, device, found, metrics):
    expected = host.score(found, metrics)
    np.testing.assert_allclose(device.score(found, metrics), expected, atol=1e-5)


@BOTH_PROBES
@pytest.mark.parametrize("name", cases.EXPLAINING)
def test_explainers(gpu, name, fuse):
    spec, ran = cases.spec(EXPLAINERS, name), []
    for kind in ("node", "graph"):
        model, data = cases.task(kind)
        host, device = cases.on_both(zoo.fit_for(spec, model), data, fuse=fuse)
        try:
            EXPLAINERS.create(spec).check(host.binding)
        except gnnxbench.Unsupported:
            continue
        ran.append(same_explanations(host, device, spec))
    assert ran


@BOTH_PROBES
@BOTH_TASKS
def test_metrics(gpu, kind, fuse):
    host, device = cases.on_both(*cases.task(kind, ("gat", "gat")), fuse=fuse)
    metrics = [cases.spec(METRICS, name) for name in cases.MEASURING]
    same_scores(host, device, host.explain("gradients:over=edges", TARGETS), metrics)


@pytest.mark.parametrize(
    ("layers", "options"),
    [
        (("gcn_improved", "sg_twice"), {"step": "batch_norm"}),
        (("graph_mean", "sage_pool"), {"join": "concat", "pool": "max"}),
        (("gin_eps", "sage_unit"), {"ending": "probs", "pool": "mean"}),
        (("gatv2", "supergat"), {"step": "prelu", "pool": "sum"}),
    ],
)
def test_other_layers(gpu, layers, options):
    data = cases.task("graph" if "pool" in options else "node")[1]
    host, device = cases.on_both(zoo.net(layers, **options), data)
    found = [same_explanations(host, device, spec) for spec in PASSES]
    same_scores(host, device, found[0], [*EDITS, "delta_pc:erase=delete"])


def bag_of_words():
    data = zoo.random_graph(9, 14, width=128)
    data.x = (data.x > 2).float()
    assert Features(data.x).sparse
    return zoo.net(widths=(128, 8, 6)), data


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "kind", ["words", "weights", "attributes", "float64", "int32", "ids", "sparse_weights"]
)
def test_other_inputs(gpu, kind):
    host, device = cases.on_both(*bag_of_words() if kind == "words" else input_case(kind))
    found = [same_explanations(host, device, spec) for spec in PASSES[:3]]
    same_scores(host, device, found[0], EDITS)


@BOTH_TASKS
def test_data_targets_and_scores_that_are_on_the_gpu(gpu, kind):
    model, data = cases.task(kind)
    there = data.clone().cuda() if kind == "node" else [graph.clone().cuda() for graph in data]
    host, targets = gnnxbench.bind(model, data), torch.tensor(TARGETS).cuda()
    expected = host.explain("gradients", TARGETS)
    graphs = [there] * 2 if kind == "node" else [there[k] for k in TARGETS]
    for module in (model, deepcopy(model).cuda()):
        bound = gnnxbench.bind(module, there)
        zoo.assert_same(bound.explain("gradients", targets), expected, 1e-4)
        zoo.assert_same(bound.truth(targets), host.truth(TARGETS))
        found = bound.from_scores(targets, [graph.x[:, 0] for graph in graphs])
        same_scores(host, bound, found, ["auroc", "fidelity_plus"])
        same_scores(host, bound, expected, ["stability:samples=1", "sanity:samples=1"])


def feature_norms(model, data, target):
    graph = data[target] if isinstance(data, list) else data
    return graph.x.norm(dim=1) * model(graph.x, graph.edge_index).sum()


def mean_score(model, data, explanation):
    return explanation.node_scores.mean()


@BOTH_TASKS
def test_users_functions_and_pyg_algorithms(gpu, kind):
    host, device = cases.on_both(*cases.task(kind, ("graph", "graph")))
    same_scores(host, device, same_explanations(host, device, feature_norms), [mean_score])
    # It draws its masks on the device, so they differ from the CPU's.
    assert device.explain(pyg.GNNExplainer(epochs=2), TARGETS).finite.all()


@pytest.mark.parametrize("name", ["pgexplainer", "graphmask", "dnx"])
def test_what_is_fitted_on_one_device_serves_the_other(gpu, name, tmp_path):
    host, device = cases.on_both(*cases.task("node"))
    device.fit(cases.spec(EXPLAINERS, name)).save(tmp_path / "fitted")
    same_explanations(host, device, gnnxbench.Learned.load(tmp_path / "fitted"))


def test_fitting_on_the_cpu_leaves_an_unused_gpus_generator_alone(fake, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    before = torch.cuda.get_rng_state()
    gnnxbench.fit(*cases.task("node"), "pgexplainer:epochs=1")
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize("name", [name for name in EXPLAINERS if EXPLAINERS.load(name).model_level])
def test_prototypes(gpu, name):
    graphs = [zoo.random_graph(5, 9, seed=seed) for seed in range(7)]
    bounds = cases.on_both(zoo.net(pool="mean", out=2), graphs)
    expected, found = (bound.fit(f"{name}:restarts=1,nodes=3").weights for bound in bounds)
    assert expected
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", hard.LAWS)
def test_the_test_time_gate_over_the_whole_range(gpu, name):
    """On a GPU it takes another path, which does not wait."""

    def gate_and_slopes(device):
        a, b = (each.requires_grad_() for each in grid(name, dtype=torch.float64, device=device))
        gate = hard.gate(name, a, b)
        return gate, *torch.autograd.grad(gate.sum(), (a, b))

    found, expected = gate_and_slopes("cuda"), gate_and_slopes("cpu")
    torch.testing.assert_close(found, expected, check_device=False)
