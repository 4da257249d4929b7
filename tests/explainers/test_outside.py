"""Functions and PyG's algorithms as explainers."""

import copy
import logging
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import explain as pyg
from torch_geometric import nn as gnn

import gnnxbench
from gnnxbench import Unsupported
from gnnxbench.explainers.outside import adopt
from tests import zoo
from tests.test_cases import input_case, snapshot

pytestmark = pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")

ALGORITHMS = {
    "gnnexplainer": lambda: pyg.GNNExplainer(epochs=3),
    "captum": lambda: pyg.CaptumExplainer("IntegratedGradients", n_steps=3),
    "attention": pyg.AttentionExplainer,
    "dummy": pyg.DummyExplainer,
    "pgexplainer": lambda: pyg.PGExplainer(epochs=1),
    "graphmask": lambda: pyg.GraphMaskExplainer(2, epochs=2, log=False),
}
SIGNED = "gradients:over=edges,reduce=sum"


def built(make, seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return make()


def saliency():
    return pyg.CaptumExplainer("Saliency", abs=False)


def configured(model, algorithm, level="node", kind="model", **options):
    config = {"mode": "multiclass_classification", "task_level": level, "return_type": "raw"}
    return pyg.Explainer(model, algorithm, kind, config, **options)


def generators():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


@pytest.mark.parametrize("task", ["node", "graph"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_algorithm_is_seeded_by_target_and_leaves_no_trace(name, task):
    layers = ["graph"] * 2 if name == "graphmask" else ["gat"] * 2
    model = zoo.net(layers, [4] * 3, pool="mean" if task == "graph" else None).train()
    data, algorithm = zoo.tasks()[task][1], built(ALGORITHMS[name])
    before = snapshot(model), repr(vars(algorithm)), generators()
    together = gnnxbench.explain(model, data, algorithm, [1, 2], seed=3)
    assert (snapshot(model), repr(vars(algorithm)), generators()) == before
    assert together.finite.all()
    assert not together.constant.all()
    again = built(ALGORITHMS[name], seed=1)
    zoo.assert_same(together[1:], gnnxbench.explain(model, data, again, [2], seed=3), 0)
    other = gnnxbench.explain(model, data, algorithm, [2], seed=4)[0].edge_scores
    assert torch.equal(other, together[1].edge_scores) == (name in ("captum", "attention"))


@pytest.mark.parametrize("level", ["node", "graph"])
def test_a_configured_explainer_gives_its_own_masks(level):
    model = zoo.net(pool="sum" if level == "graph" else None)
    data, target = zoo.random_graph(12, 20), 0 if level == "graph" else 3
    options = {"node_mask_type": "attributes", "edge_mask_type": "object"}
    options["threshold_config"] = {"threshold_type": "topk", "value": 4}
    algorithm = pyg.CaptumExplainer("Saliency")
    explainer = configured(copy.deepcopy(model), algorithm, level, **options)
    item = gnnxbench.explain(model, data, explainer, [target])[0]
    theirs = explainer(data.x, data.edge_index, index=target)
    torch.testing.assert_close(item.edge_scores, theirs.edge_mask[item.edges])
    torch.testing.assert_close(item.node_scores, theirs.node_mask.norm(dim=1)[item.nodes])
    assert item.edge_scores.count_nonzero() == 4


@pytest.mark.parametrize("loops", [[], [4, 2], [2, 4, 2], [5, 4, 3, 2, 1, 0]], ids=str)
def test_masks_land_on_their_columns_among_self_loops(loops):
    model, data = zoo.net(["gat"], (4, 6)), zoo.fork()
    data.edge_index = torch.cat([torch.tensor([loops, loops]).long(), data.edge_index], 1)
    _, (edges, alpha) = model.convs[0](data.x, data.edge_index, return_attention_weights=True)
    attention = dict(zip(map(tuple, edges.T.tolist()), alpha[:, 0].tolist(), strict=True))
    item = gnnxbench.explain(model, data, pyg.AttentionExplainer(), [2])[0]
    expected = [attention[tuple(edge)] for edge in item.ends.tolist()]
    assert item.edge_scores.tolist() == pytest.approx(expected, abs=1e-6)

    theirs, ours = (gnnxbench.explain(model, data, each, [2])[0] for each in (saliency(), SIGNED))
    proper = item.ends[:, 0] != item.ends[:, 1]
    torch.testing.assert_close(theirs.edge_scores[proper], ours.edge_scores[proper])


class TakesData(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gnn.GraphConv(4, 3)

    def forward(self, data):
        return gnn.global_add_pool(self.conv(data.x, data.edge_index).tanh(), data.batch)


@pytest.mark.parametrize("kind", ["weights", "attributes", "ids", "float64", "data", "basic"])
def test_any_model_is_shown_as_pyg_expects_it(kind):
    if kind == "data":
        model, data = zoo.seeded(TakesData), zoo.tasks()["graph"][1]
    elif kind == "basic":  # it takes `batch` fifth, and Captum passes arguments by position
        model, data = zoo.seeded(lambda: gnn.GCN(4, 6, 2, 3)), zoo.fork()
    else:
        model, data = input_case(kind)
    bound = gnnxbench.bind(model, data)
    for theirs, ours in zip(
        bound.explain(saliency(), [1, 2]), bound.explain(SIGNED, [1, 2]), strict=True
    ):
        assert theirs.edge_scores.tolist() == pytest.approx(ours.edge_scores.tolist(), abs=1e-5)


@pytest.mark.parametrize("mode", ["binary_classification", "regression"])
def test_one_column_of_a_binary_or_regression_model(mode):
    bound = gnnxbench.bind(zoo.net(), zoo.fork(), mode=mode, return_type="raw", column=1)
    ratio = (
        bound.explain(saliency(), [2])[0].edge_scores / bound.explain(SIGNED, [2])[0].edge_scores
    )
    logit = zoo.net()(zoo.fork().x, zoo.fork().edge_index)[2, 1].detach()
    slope = 1 if mode == "regression" else float(logit.sigmoid() * (-logit).sigmoid())
    assert ratio.tolist() == pytest.approx([slope] * len(ratio), rel=1e-3)
    for name in ("gnnexplainer", "pgexplainer"):
        assert bound.explain(built(ALGORITHMS[name]), [2]).finite.all()


def test_pgexplainer_is_fitted_unless_it_comes_trained():
    model, data = zoo.net(), zoo.fork()
    with torch.random.fork_rng():
        trained = pyg.PGExplainer(epochs=1)
        explainer = configured(
            copy.deepcopy(model), trained, kind="phenomenon", edge_mask_type="object"
        )
        fits = [gnnxbench.fit(model, data, pyg.PGExplainer(epochs)) for epochs in (1, 4)]
        y = model(data.x, data.edge_index).argmax(1)
        trained.train(0, explainer.model, data.x, data.edge_index, target=y, index=2)
    item = gnnxbench.explain(model, data, explainer, [2])[0]
    theirs = explainer(data.x, data.edge_index, target=y, index=2)
    torch.testing.assert_close(item.edge_scores, theirs.edge_mask[item.edges])
    # Both start alike, and the size penalty closes the mask.
    brief, longer = (gnnxbench.explain(model, data, each, [2])[0].edge_scores for each in fits)
    assert longer.sum() < brief.sum()
    assert all(not torch.equal(fits[0].weights[key], each) for key, each in fits[1].weights.items())


class NodesOnly(pyg.ExplainerAlgorithm):
    def forward(self, model, x, edge_index, **kwargs):
        return pyg.Explanation(node_mask=x[:, :1] * model.head.out_features)

    def supports(self):
        logging.error("edges?")
        return (
            self.explainer_config.edge_mask_type is None
            and self.model_config.task_level.value == "node"
        )


def test_a_bare_algorithm_gets_the_masks_that_it_supports(caplog):
    item = gnnxbench.explain(zoo.net(), zoo.fork(), NodesOnly(), [2])[0]
    torch.testing.assert_close(item.node_scores, 3 * zoo.fork().x[:, 0])
    assert not caplog.records


def test_what_cannot_work_is_unsupported():
    features = configured(zoo.net(), pyg.DummyExplainer(), node_mask_type="common_attributes")
    for (model, data), algorithm, cause in [
        (zoo.tasks()["graph"], NodesOnly(), "NodesOnly.*graph-level"),
        (zoo.tasks()["node"], pyg.AttentionExplainer(), "attention"),
        (zoo.tasks()["node"], features, "edge_mask_type"),
    ]:
        with pytest.raises(Unsupported, match=cause):
            gnnxbench.explain(model, data, algorithm, [0])


def test_the_recorded_options_tell_configurations_apart():
    algorithms = [pyg.GNNExplainer(), pyg.GNNExplainer(5), pyg.GNNExplainer(edge_size=1.0)]
    algorithms += [
        saliency(),
        pyg.CaptumExplainer("Saliency"),
        pyg.CaptumExplainer("Deconvolution"),
    ]
    algorithms.append(configured(None, pyg.GNNExplainer(), node_mask_type="object"))
    assert len({str(adopt(each).recorded) for each in algorithms}) == 7


@pytest.mark.parametrize("task", ["node", "graph"])
def test_a_function_gets_seeded_copies_without_the_truth(task):
    def mine(model, data, target):
        graph = data[target] if isinstance(data, list) else data
        assert not any("edge_mask" in each for each in (data if task == "graph" else [data]))
        assert graph.x.grad is None
        model(graph.x.requires_grad_(), graph.edge_index).sum().backward()
        graph.x.data.zero_()
        return torch.rand(graph.num_edges) + np.random.rand() + random.random()

    model, data = zoo.tasks()[task]
    before = generators()
    together = gnnxbench.explain(model, data, mine, [1, 2])
    assert generators() == before
    zoo.assert_same(together[1:], gnnxbench.explain(model, data, mine, [2]), 0)
    for graph in data if task == "graph" else [data]:
        assert graph.x.all()
        assert not graph.x.requires_grad
        assert "edge_mask" in graph


@pytest.mark.parametrize("name", ["gnnexplainer", "captum", "attention", "dummy", "pgexplainer"])
def test_an_isolated_target_and_a_graph_without_edges(name):
    data = zoo.undirected([(0, 1), (1, 2)], 4)
    bare = data.edge_subgraph(torch.zeros(4, dtype=torch.bool))
    for pool, given, targets in ((None, data, [3, 1]), ("sum", [bare, data], [0, 1])):
        found = gnnxbench.explain(
            zoo.net(["gat"] * 2, pool=pool), given, built(ALGORITHMS[name]), targets
        )
        assert found.finite.all()
        assert [len(item.edges) for item in found] == [0, 4]
