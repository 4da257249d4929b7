"""What all search methods must take: binary outputs, models that are not local, and hubs."""

import copy

import pytest
from torch_geometric import nn as gnn

import gnnxbench
from gnnxbench.explainers.occlusion import Occlusion
from gnnxbench.explainers.pgm_explainer import PGMExplainer
from gnnxbench.explainers.shapley import Shapley
from gnnxbench.explainers.subgraphx import SubgraphX
from gnnxbench.explainers.zorro import Zorro
from tests import zoo
from tests.explainers import games
from tests.test_cases import Largest

METHODS = pytest.mark.parametrize(
    "method",
    [
        Occlusion(over="nodes"),
        Shapley(samples=24, over="nodes"),
        SubgraphX(max_nodes=3, rollouts=2, candidates=2, samples=4, removal="delete"),
        Zorro(samples=10, candidates=2),
        PGMExplainer(samples=24),
    ],
    ids=lambda method: type(method).__name__,
)


@METHODS
@pytest.mark.parametrize("level", ["node", "graph"])
def test_one_binary_output_is_as_two_classes(level, method):
    work = games.task(level, nodes=8, out=2)
    binary = copy.deepcopy(work.model)
    for parameter in binary.head.parameters():
        parameter.data = parameter.diff(dim=0)
    head = {"mode": "binary_classification", "return_type": "raw"}
    zoo.assert_same(
        gnnxbench.explain(binary, work.data, method, work.targets, **head),
        gnnxbench.explain(work.model, work.data, method, work.targets),
    )


@METHODS
@pytest.mark.parametrize("level", ["node", "graph"])
def test_a_model_that_normalises_over_its_whole_input(level, method):
    work = games.task(level, nodes=8)
    work.model.steps[0] = gnn.GraphNorm(8)
    found = gnnxbench.explain(work.model, work.data, method, [0, 2])
    assert found.engine == "module"
    assert found.finite.all()
    zoo.assert_same(found[1:], gnnxbench.explain(work.model, work.data, method, [2]))


@pytest.mark.parametrize(
    "method",
    [Occlusion(), PGMExplainer(samples=1000), Zorro(samples=2, fidelity=0)],
    ids=lambda method: type(method).__name__,
)
def test_a_hub_within_a_small_budget(method):
    data, budget = zoo.undirected([(0, leaf) for leaf in range(1, 2001)], 2001), 16 * 2**20
    bound = gnnxbench.bind(zoo.net(["gcn"], (4, 4)), data, memory=budget)
    with Largest() as largest:
        assert bound.explain(method, [0]).finite.all()
    assert largest.size < budget / 8  # all variants at once would take 16 MB or more
