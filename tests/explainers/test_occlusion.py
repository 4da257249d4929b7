"""Occlusion against deleting each player from the whole graph in plain PyG."""

import pytest
import torch

import gnnxbench
from gnnxbench.explainers.occlusion import Occlusion
from tests import zoo
from tests.explainers import games

FORMS = [("edges", False), ("edges", True), ("nodes", False)]


@pytest.mark.parametrize(("over", "symmetric"), FORMS)
@pytest.mark.parametrize(("layer", "messy"), [("gcn", False), ("gcn", True), ("gat", True)])
@pytest.mark.parametrize("level", ["node", "graph"])
def test_each_deletion(level, layer, messy, over, symmetric):
    work, method = games.task(level, layer, 10, messy), Occlusion(over=over, symmetric=symmetric)
    found = gnnxbench.explain(work.model, work.data, method, work.targets)
    assert found.engine == "fused"
    for item in found:
        whole, players = (
            games.left(work, item, over, ()),
            games.players(work, item, over, symmetric),
        )
        expected = [whole - games.left(work, item, over, gone) for gone in players]
        assert games.scores(item, over) == pytest.approx(expected, abs=1e-5)
    for options in ({"fuse": False}, {"memory": 1}):
        again = gnnxbench.explain(work.model, work.data, method, work.targets, **options)
        zoo.assert_same(found, again)


@pytest.mark.parametrize("symmetric", [False, True])
def test_regression_reads_the_absolute_change(symmetric):
    model, data = zoo.net(out=1), zoo.fork()
    method = Occlusion(symmetric=symmetric)
    item = gnnxbench.explain(model, data, method, [2], mode="regression")[0]
    ends = data.edge_index.sort(0).values if symmetric else data.edge_index
    keeps = [(ends != ends[:, [column]]).any(0) for column in item.edges]
    left = torch.cat([model(data.x, data.edge_index[:, keep])[2] for keep in keeps])
    torch.testing.assert_close(item.edge_scores, (left - model(data.x, data.edge_index)[2]).abs())
