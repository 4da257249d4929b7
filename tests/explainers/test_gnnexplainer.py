import copy

import pytest
import torch
from torch_geometric.explain import Explainer, GNNExplainer

import gnnxbench
from tests import zoo

RETURN_TYPES = {"raw": "raw", "probs": "probs", "log": "log_probs"}


def follow(model, data, start, target, node_mask=None, **config):
    """PyG's GNNExplainer on the whole graph, from the masks in `start`."""

    class FromStart(GNNExplainer):
        def _initialize_masks(self, x, edge_index):
            super()._initialize_masks(x, edge_index)
            self.edge_mask.data[start.edges] = start.edge_scores.logit()
            if node_mask:
                self.node_mask.data[start.nodes] = node_mask[1]

    explainer = Explainer(
        copy.deepcopy(model),
        FromStart(epochs=40),
        "model",
        {"task_level": "node" if target is not None else "graph", **config},
        node_mask_type=node_mask and node_mask[0],
        edge_mask_type="object",
    )
    with torch.random.fork_rng():
        return explainer(data.x, data.edge_index, index=target)


@pytest.mark.parametrize("ending", RETURN_TYPES)
@pytest.mark.parametrize("layer", zoo.FAMILIES)
def test_follows_pyg_from_the_same_start(layer, ending):
    model, data = zoo.net([layer] * 2, ending=ending), zoo.random_graph(20, 30)
    bound = gnnxbench.bind(model, data)
    starts, found = (bound.explain(f"gnnexplainer:epochs={n}", [2, 9]) for n in (0, 40))
    config = {"mode": "multiclass_classification", "return_type": RETURN_TYPES[ending]}
    for start, item in zip(starts, found, strict=True):
        theirs = follow(model, data, start, item.target, **config)
        torch.testing.assert_close(item.to_pyg().edge_mask, theirs.edge_mask, atol=1e-4, rtol=0)
        assert (item.edge_scores - start.edge_scores).abs().max() > 0.05


@pytest.mark.parametrize("mode", ["binary_classification", "regression"])
def test_follows_pyg_on_one_output_column(mode):
    model, data = zoo.net(pool="mean", out=1), zoo.random_graph(12, 20)
    bound = gnnxbench.bind(model, [data], mode=mode, return_type="raw")
    start, item = (bound.explain(f"gnnexplainer:epochs={n}")[0] for n in (0, 40))
    theirs = follow(model, data, start, None, mode=mode, return_type="raw")
    torch.testing.assert_close(item.edge_scores, theirs.edge_mask, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["object", "attributes"])
def test_feature_masks_follow_pyg(kind):
    model, data = zoo.net(), zoo.random_graph(20, 30)
    data.x[::3, 1] = 0  # these entries have no gradient
    bound = gnnxbench.bind(model, data)
    start, item = (
        bound.explain(f"gnnexplainer:epochs={n},node_mask={kind}", [2])[0] for n in (0, 40)
    )
    probe = next(bound.binding.probes(torch.tensor([2]), 0))
    normal = probe.draws("gnnexplainer", "nodes").normal(slice(0, 4 if kind != "object" else 1))
    logits = 0.1 * normal.T[probe.field.node_order]
    config = {"mode": "multiclass_classification", "return_type": "raw"}
    theirs = follow(model, data, start, 2, (kind, logits), **config)
    torch.testing.assert_close(item.edge_scores, theirs.edge_mask[item.edges], atol=1e-4, rtol=0)
    expected = theirs.node_mask.norm(dim=1)[item.nodes]
    torch.testing.assert_close(item.node_scores, expected, atol=1e-4, rtol=0)


def test_the_start_has_variance_two_over_the_size_of_the_field():
    data = zoo.undirected([(0, leaf) for leaf in range(1, 800)], 5000)
    start = gnnxbench.explain(zoo.net(), data, "gnnexplainer:epochs=0", [0])[0]
    assert start.edge_scores.logit().var().item() == pytest.approx(2 / 800, rel=0.15)
