"""Our explainers inside PyG's `Explainer`."""

import pytest
import torch
from torch_geometric import explain as pyg
from torch_geometric.data import Batch
from torch_geometric.explain.metric import fidelity, unfaithfulness

import gnnxbench
from gnnxbench.harness.algorithm import Algorithm
from tests import zoo

BOTH = {"node_mask_type": "object", "edge_mask_type": "object"}
SIGNED = "gradients:over=edges,reduce=sum"


def explainer(model, algorithm, level="node", kind="model", head=None, **masks):
    config = {"mode": "multiclass_classification", "task_level": level, "return_type": "raw"}
    masks = masks or {"edge_mask_type": "object"}
    return pyg.Explainer(model, algorithm, kind, config | (head or {}), **masks)


def test_edge_gradients_equal_captums_with_edge_weights():
    model, data = zoo.net(), zoo.random_graph(20, 35)
    weights = torch.rand(data.num_edges, generator=torch.Generator().manual_seed(0))
    # Captum passes keywords by position, so `batch` has to come first.
    keywords = {"batch": torch.zeros(20, dtype=torch.long), "edge_weight": weights}
    ours, theirs = (
        explainer(model, each)(data.x, data.edge_index, index=3, **keywords)
        for each in (Algorithm(SIGNED), pyg.CaptumExplainer("Saliency", abs=False))
    )
    torch.testing.assert_close(ours.edge_mask, theirs.edge_mask.float())
    assert "node_mask" not in ours


def test_several_nodes_get_the_highest_of_their_scores():
    model, data = zoo.net(), zoo.random_graph(20, 35)
    ours = explainer(model, Algorithm("random", seed=5), **BOTH)
    both = ours(data.x, data.edge_index, index=torch.tensor([3, 7]))
    first, second = (e.to_pyg() for e in gnnxbench.explain(model, data, "random", [3, 7], seed=5))
    for key in ("node_mask", "edge_mask"):
        assert torch.equal(both[key], first[key].maximum(second[key]))


@pytest.mark.parametrize("index", [None, 1])
def test_a_batch_of_graphs_with_its_edges_in_any_order(index):
    model, graphs = zoo.tasks()["graph"]
    batch = Batch.from_data_list(graphs)
    order = torch.randperm(batch.num_edges, generator=torch.Generator().manual_seed(0))
    ours = explainer(model, Algorithm(SIGNED), "graph", **BOTH)
    masks = ours(batch.x, batch.edge_index[:, order], batch=batch.batch, index=index)
    alone = [ours(each.x, each.edge_index) for each in graphs]
    for key, place in (("node_mask", slice(None)), ("edge_mask", order)):
        expected = torch.cat([each[key] * (index in (None, k)) for k, each in enumerate(alone)])
        torch.testing.assert_close(masks[key], expected[place])


def test_pygs_thresholds_and_metrics_take_the_masks():
    model, data = zoo.net(("graph", "graph")), zoo.random_graph(20, 35)
    model.head.weight.data *= 8
    threshold = {"threshold_type": "topk_hard", "value": 3}
    ours = explainer(
        model,
        Algorithm("gradients:over=edges"),
        edge_mask_type="object",
        threshold_config=threshold,
    )
    masks = ours(data.x, data.edge_index, index=3)
    found = gnnxbench.explain(model, data, "gradients:over=edges", [3])
    top = found[0].edges[found[0].edge_scores.topk(3).indices]
    assert masks.edge_mask.nonzero().flatten().tolist() == sorted(top.tolist())
    keep = masks.edge_mask.bool()
    whole, without, only = (
        model(data.x, data.edge_index[:, each])[3].detach() for each in (slice(None), ~keep, keep)
    )
    flips = tuple(float(each.argmax() != whole.argmax()) for each in (without, only))
    assert fidelity(ours, masks) == flips
    divergence = (only.softmax(0) * (only.log_softmax(0) - whole.log_softmax(0))).sum()
    assert unfaithfulness(ours, masks) == pytest.approx(1 - float((-divergence).exp()), abs=1e-5)
    assert masks.get_explanation_subgraph().num_edges == 3


@pytest.mark.parametrize("mode", ["binary_classification", "regression"])
def test_the_model_config_says_what_the_output_means(mode):
    model, data = zoo.net(out=1), zoo.fork()
    masks = explainer(model, Algorithm(SIGNED), head={"mode": mode})(
        data.x, data.edge_index, index=2
    )
    found = gnnxbench.explain(model, data, SIGNED, [2], mode=mode, return_type="raw")
    assert torch.equal(masks.edge_mask, found[0].to_pyg().edge_mask)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "phenomenon"}, "explanation_type"),
        ({"level": "edge"}, "links"),
        ({"node_mask_type": "attributes"}, "node_mask_type"),
    ],
)
def test_other_settings_are_refused_with_their_cause(options, cause, caplog):
    with pytest.raises(ValueError, match="does not support"):
        explainer(zoo.net(), Algorithm("gradients"), **options)
    assert cause in caplog.text


def test_a_wrong_task_level_is_named():
    data = zoo.fork()
    with pytest.raises(gnnxbench.InputError, match="task_level"):
        explainer(zoo.net(), Algorithm("gradients"), "graph")(data.x, data.edge_index)
