"""The metrics that remove nodes, or sample edges to remove, against plain PyG."""

import itertools
import math

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.explain import DummyExplainer, Explainer
from torch_geometric.explain.metric import unfaithfulness

import gnnxbench
from gnnxbench.metrics.rationale import (
    Comprehensiveness,
    ComprehensivenessAOPC,
    Sufficiency,
    SufficiencyAOPC,
)
from gnnxbench.metrics.robust import RobustFidelityMinus, RobustFidelityPlus
from gnnxbench.metrics.unfaithfulness import Unfaithfulness
from tests import zoo

BOTH_PROBES = pytest.mark.parametrize("fuse", [True, False], ids=["fused", "module"])


@torch.no_grad()
def without_nodes(model, data, item, nodes):
    """The predicted class's probability on the subgraph that the other nodes induce."""
    keep = ~torch.isin(torch.arange(data.num_nodes), nodes)
    rest = data.subgraph(keep)
    row = int(keep[: item.target].sum()) if item.task == "node" else 0
    return model(rest.x, rest.edge_index).softmax(1)[row, item.predicted].item()


@BOTH_PROBES
@pytest.mark.parametrize("pool", [None, "mean", "max", "attention"])
@pytest.mark.parametrize("layers", [("gcn", "gcn"), ("gat", "sage")], ids="-".join)
def test_rationale_metrics_equal_the_model_on_induced_subgraphs(layers, pool, fuse):
    model = zoo.net(layers, pool=pool)
    graphs = [zoo.random_graph(n, 2 * n, seed=n, messy=n == 30) for n in (7, 30, 45)]
    bound = gnnxbench.bind(model, graphs if pool else graphs[2], fuse=fuse)
    found = bound.explain("random", [2, 0, 1])
    metrics = [Comprehensiveness(), Sufficiency(k=3), ComprehensivenessAOPC(), SufficiencyAOPC()]
    for item, row in zip(found, bound.score(found, metrics).to_numpy(), strict=True):
        data = graphs[item.target if pool else 2]
        ranked = item.nodes[item.node_scores.argsort(descending=True)]
        ranked = ranked if pool else ranked[ranked != item.target]
        counts = [math.ceil(len(ranked) * percent / 100) for percent in (1, 5, 10, 20, 50)]
        whole = without_nodes(model, data, item, ranked[:0])
        cuts = [
            [ranked[: counts[3]]],
            [ranked[3:]],
            [ranked[:count] for count in counts],
            [ranked[count:] for count in counts],
        ]
        expected = [
            whole - sum(without_nodes(model, data, item, each) for each in cut) / len(cut)
            for cut in cuts
        ]
        assert row == pytest.approx(expected, abs=1e-5)


@BOTH_PROBES
def test_deleting_no_node_loses_nothing_and_an_empty_graph_is_undefined(fuse):
    single = Data(x=torch.ones(1, 4), edge_index=torch.zeros(2, 0, dtype=torch.long))
    bound = gnnxbench.bind(zoo.net(pool="mean"), [zoo.fork(), single], fuse=fuse)
    metrics = [Comprehensiveness(k=0), Sufficiency(k=99), Comprehensiveness(k=6), Sufficiency(k=0)]
    table = bound.score(bound.explain("random"), metrics)
    assert table.loc[0].tolist()[:2] == [0, 0]
    assert table.isna().to_numpy().tolist() == [[False, False, True, True], [True] * 4]


def test_a_target_node_outlasts_all_others_on_regression():
    model, data = zoo.net(out=1), zoo.fork()
    bound = gnnxbench.bind(model, data, mode="regression")
    table = bound.score(bound.explain("random"), [Comprehensiveness(k=99), Sufficiency(k=0)])
    change = (model(data.x, data.edge_index) - model(data.x, data.edge_index[:, :0])).abs()
    assert table.to_numpy() == pytest.approx(change.detach().expand(-1, 2).numpy(), abs=1e-6)


@BOTH_PROBES
@pytest.mark.parametrize("symmetric", [False, True])
def test_robust_fidelity_estimates_the_exact_expectation(symmetric, fuse):
    model, data, samples = zoo.net(), zoo.undirected([(0, 1), (1, 2), (0, 3), (3, 4)], 5), 4000
    model.head.weight.data *= 8
    bound = gnnxbench.bind(model, data, fuse=fuse)
    pair = data.edge_index.prod(0) + data.edge_index.sum(0)
    group = pair if symmetric else torch.arange(data.num_edges)
    found = bound.from_scores([0], edge_scores=[group])
    item, options = found[0], {"k": 2, "samples": samples, "symmetric": symmetric}
    metrics = [RobustFidelityPlus(**options), RobustFidelityMinus(alpha=0.7, **options)]
    ranked = group[item.edges].unique().flip(0)
    for value, exposed, chance in zip(
        bound.score(found, metrics).iloc[0], (ranked[:2], ranked[2:]), (0.1, 0.3), strict=True
    ):
        gone = torch.tensor([*itertools.product([False, True], repeat=len(exposed))])
        weights = torch.where(gone, chance, 1 - chance).prod(1)
        edges = [data.edge_index[:, ~torch.isin(group, exposed[each])] for each in gone]
        p = torch.stack([model(data.x, each).softmax(1)[0, item.predicted] for each in edges])
        drops = (p[0] - p).detach()
        mean = weights @ drops
        error = (weights @ (drops - mean).square() / samples).sqrt().item()
        assert value == pytest.approx(mean.item(), abs=4 * error)
        assert abs(mean) > 4 * error


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("task", ["node", "graph"])
def test_robust_fidelity_at_certainty_is_plain_fidelity(task, symmetric):
    bound = gnnxbench.bind(*zoo.tasks()[task])
    found, options = bound.explain("random"), {"samples": 2, "symmetric": symmetric}
    robust = [RobustFidelityPlus(alpha=1, **options), RobustFidelityMinus(alpha=0, **options)]
    plain = [f"fidelity_{side}:symmetric={symmetric}" for side in ("plus", "minus")]
    expected = bound.score(found, plain).to_numpy()
    assert bound.score(found, robust).to_numpy() == pytest.approx(expected, abs=1e-6, nan_ok=True)


@BOTH_PROBES
@pytest.mark.parametrize("ending", zoo.ENDINGS)
@pytest.mark.parametrize("over", ["nodes", "edges"])
def test_unfaithfulness_equals_pygs(over, ending, fuse):
    # Under a plain sum, PyG's mask of 0 on an edge is its deletion.
    model, data = zoo.net(("graph", "graph"), ending=ending), zoo.random_graph(20, 35)
    bound = gnnxbench.bind(model, data, fuse=fuse)
    found, kind = bound.explain("random", [0, 3, 7]), over[:-1]
    config = {"mode": "multiclass_classification", "task_level": "node"}
    config["return_type"] = {"log": "log_probs"}.get(ending, ending)
    theirs = Explainer(model, DummyExplainer(), "model", config, **{f"{kind}_mask_type": "object"})
    for item, value in zip(
        found, bound.score(found, Unfaithfulness(over=over)).iloc[:, 0], strict=True
    ):
        with torch.random.fork_rng():
            explanation = theirs(data.x, data.edge_index, index=item.target)
        ranked = getattr(item, over)[getattr(item, f"{kind}_scores").argsort(descending=True)]
        explanation[f"{kind}_mask"].fill_(1)[ranked[math.ceil(len(ranked) / 4) :]] = 0
        assert value == pytest.approx(unfaithfulness(theirs, explanation), abs=1e-5)


def test_unfaithfulness_reads_one_logit_as_two_classes():
    two, one, data = zoo.net(out=2), zoo.net(out=1), zoo.fork()
    one.load_state_dict(
        {k: v.diff(dim=0) if "head" in k else v for k, v in two.state_dict().items()}
    )
    found = gnnxbench.explain(two, data, "random")
    binary = {"mode": "binary_classification", "return_type": "raw"}
    expected = gnnxbench.score(two, data, found, Unfaithfulness()).to_numpy()
    got = gnnxbench.score(one, data, found, Unfaithfulness(), **binary).to_numpy()
    assert got == pytest.approx(expected, abs=1e-6)
    with pytest.raises(gnnxbench.Unsupported, match="classes"):
        gnnxbench.score(one, data, found, Unfaithfulness(), mode="regression")
