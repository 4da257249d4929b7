"""Zorro against a direct version on plain PyG."""

from dataclasses import replace

import pytest
import torch

import gnnxbench
from bench import peers, search_peers
from gnnxbench import Unsupported
from gnnxbench.explainers.zorro import Zorro
from tests import zoo
from tests.explainers import games


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize(("layer", "join"), [("gcn", None), ("gat", None), ("graph_max", "concat")])
@pytest.mark.parametrize("level", ["node", "graph"])
def test_the_same_search_on_plain_pyg(level, layer, join, features):
    work = games.task(level, layer, 10, sparse=True, join=join)
    work = replace(work, targets=list(range(10))) if level == "node" else work
    method = Zorro(samples=30, candidates=3, fidelity=0.95, features=features)
    found = gnnxbench.explain(work.model, work.data, method, work.targets)
    assert found.engine == "fused"
    for item, probe in zip(found, games.probes(work), strict=True):
        expected = search_peers.zorro(work, probe, method, peers.union)
        torch.testing.assert_close(item.node_scores, expected)
    assert max(item.node_scores.count_nonzero() for item in found) > 1
    for options in ({"fuse": False}, {"memory": 200_000}):
        again = gnnxbench.explain(work.model, work.data, method, work.targets, **options)
        zoo.assert_same(found, again)


def test_it_needs_classes_and_features_that_differ():
    with pytest.raises(Unsupported, match="needs classes"):
        gnnxbench.explain(zoo.net(out=1), zoo.fork(), Zorro(), mode="regression")
    with pytest.raises(Unsupported, match="same features"):
        gnnxbench.explain(zoo.net(), zoo.fork().update({"x": torch.ones(6, 4)}), Zorro())
