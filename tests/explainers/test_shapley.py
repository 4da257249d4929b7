"""Shapley values against their definition, on games and on plain PyG."""

import tracemalloc
from functools import cache
from itertools import chain, combinations
from math import comb

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

import gnnxbench
from bench import search_peers
from gnnxbench import InputError
from gnnxbench.explainers.coalitions import design, shapley_values
from gnnxbench.explainers.shapley import Shapley
from tests import zoo
from tests.explainers import games


def by_definition(players, value):
    value, n = cache(value), len(players)
    return {
        player: sum(
            (value(frozenset({*before, player})) - value(frozenset(before)))
            / (n * comb(n - 1, size))
            for size in range(n)
            for before in combinations(players - {player}, size)
        )
        for player in players
    }


def written_out(coalitions):
    """[K, I, n]: who is in each coalition."""
    return coalitions.taken[coalitions.seated.argsort(0)].T


def solve(value, n, samples, seed=0):
    return shapley_values(lambda c: value(written_out(c)), n, samples, np.random.default_rng(seed))


class GloveSales(nn.Module):
    """Node 0 sells what its neighbours send it, in pairs, for a dollar a glove."""

    def __init__(self):
        super().__init__()
        self.collect = gnn.SimpleConv()

    def forward(self, x, edge_index):
        gloves = self.collect(x, edge_index)
        return gloves - gloves.detach() % 2


@pytest.mark.parametrize("over", ["edges", "nodes"])
def test_the_glove_game(over):
    data = Data(x=torch.tensor([[0.0], [9], [3]]), edge_index=torch.tensor([[1, 2], [0, 0]]))
    item = gnnxbench.explain(GloveSales(), data, Shapley(over=over), [0], mode="regression")[0]
    assert games.scores(item, over)[-2:] == [9, 3]


@pytest.mark.parametrize(
    ("level", "layer", "over", "symmetric"),
    [
        ("node", "gcn", "edges", False),
        ("node", "gcn", "edges", True),
        ("node", "gcn", "nodes", False),
        ("node", "gat", "edges", False),
        ("graph", "gcn", "edges", False),
        ("graph", "sage", "edges", True),
        ("graph", "gin", "nodes", False),
    ],
)
def test_exact_values(level, layer, over, symmetric):
    work = games.task(level, layer, 4 if level == "graph" else 6, messy=True)
    method = Shapley(over=over, symmetric=symmetric, samples="all")
    target = [0]
    if level == "node":  # with a self-loop, a repeated edge, and the edge 3 -> 4 on the rim
        work.data.edge_index = torch.tensor(
            [[1, 0, 2, 2, 3, 4, 1, 3, 5], [0, 1, 0, 0, 1, 2, 1, 4, 3]]
        )
    found = gnnxbench.explain(work.model, work.data, method, target)
    players = games.players(work, found[0], over, symmetric)
    everyone = frozenset(players) - {()}
    assert len(everyone) > 2
    expected = by_definition(
        everyone, lambda kept: games.left(work, found[0], over, chain(*everyone - kept))
    )
    expected = [expected.get(player, 0) for player in players]
    assert games.scores(found[0], over) == pytest.approx(expected, abs=1e-5)
    zoo.assert_same(found, gnnxbench.explain(work.model, work.data, method, target, fuse=False))


@pytest.mark.parametrize("level", ["node", "graph"])
def test_sampled_values_solve_the_regression_on_plain_pyg(level):
    work, method = games.task(level, nodes=10), Shapley(samples=600)
    for fuse in (True, False):
        found = gnnxbench.explain(work.model, work.data, method, work.targets, fuse=fuse)
        assert max(len(item.edges) for item in found) > 12
        for item, probe in zip(found, games.probes(work), strict=True):
            expected = search_peers.shapley(work, probe, method).float()
            torch.testing.assert_close(item.edge_scores, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("samples", [2, 7, 40, 500])
@pytest.mark.parametrize(
    ("over", "symmetric"), [("edges", False), ("edges", True), ("nodes", False)]
)
def test_values_sum_to_full_less_empty(over, symmetric, samples):
    work, method = games.task("node"), Shapley(over=over, symmetric=symmetric, samples=samples)
    for item in gnnxbench.explain(work.model, work.data, method, work.targets):
        players = games.players(work, item, over, symmetric)
        gain = games.left(work, item, over, ()) - games.left(work, item, over, chain(*players))
        values = dict(zip(players, games.scores(item, over), strict=True))
        assert sum(values.values()) == pytest.approx(gain, abs=1e-5)


@pytest.mark.parametrize("n", [12, 13, 40, 150])
def test_pairing_makes_games_of_second_order_exact(n):
    joint = np.random.default_rng(n).normal(size=(n, n))
    found = solve(lambda z: ((z @ joint) * z).sum(-1), n, 4000)
    np.testing.assert_allclose(found, (joint.sum(0) + joint.sum(1)) / 2, atol=1e-5)


def test_estimates_approach_the_values():
    """Each of some teams earns 1 when it is complete, so each member gets an equal share."""
    teams = np.random.default_rng(0).random((30, 10)) < 0.15
    expected = (teams / np.maximum(teams.sum(0), 1)).sum(1)
    errors = [
        np.linalg.norm(solve(lambda z: (~z @ teams == 0).sum(-1), 30, samples) - expected)
        for samples in (1000, 100_000)
    ]
    assert errors[1] < errors[0] / 5 < np.linalg.norm(expected) / 10


@pytest.mark.parametrize(("n", "pairs"), [(3, 1), (4, 6), (14, 5000), (15, 5000), (200, 5000)])
def test_coalitions_follow_the_kernel(n, pairs):
    blocks = design(n, pairs, np.random.default_rng(0))
    assert 0.98 * pairs <= sum(written_out(block)[..., 0].size for block, _ in blocks) - 1 <= pairs
    mass = sum(
        np.bincount(block.taken.sum(0), weight * block.seated.shape[1], n // 2 + 1)
        for block, weight in blocks
    )
    sizes = np.arange(1, n)
    kernel = np.bincount(np.minimum(sizes, n - sizes), 1 / (sizes * (n - sizes)))
    np.testing.assert_allclose(
        mass.cumsum(), kernel.cumsum(), atol=blocks[1][1].mean() * pairs**0.5
    )
    if n > 4:
        assert (blocks[0][0].taken[:, 1 : n + 1] == np.eye(n)).all()


def test_a_hub_within_a_small_budget():
    data = zoo.undirected([(0, leaf) for leaf in range(1, 5001)], 5001)
    model, budget = zoo.net(["gcn"], (4, 4)), 32 * 2**20
    small, large = (gnnxbench.bind(model, data, memory=memory) for memory in (budget, "4GiB"))
    tracemalloc.start()  # it sees NumPy's arrays, and so the regression
    try:
        found = small.explain(Shapley(), [0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < budget / 2  # the coalitions would take 400 MB, and their Gram matrix 200 MB
    zoo.assert_same(found, large.explain(Shapley(), [0]), 1e-7)


@pytest.mark.parametrize(
    ("leaves", "samples", "cause"),
    [
        (60, "all", "1.2e.18 evaluations.*target 0.*cannot finish.*samples="),
        (60, 2**60, "cannot finish.*samples="),
        (2000, "all", "cannot finish.*samples="),
        (28, "all", "MiB.*samples=.*memory="),
    ],
)
def test_what_cannot_finish_is_refused(leaves, samples, cause, monkeypatch):
    data = zoo.undirected([(0, leaf + 1) for leaf in range(leaves)], leaves + 1)
    monkeypatch.setattr(Shapley, "__call__", lambda *_: pytest.fail("it started"))
    with pytest.raises(InputError, match=cause):
        gnnxbench.explain(
            zoo.net(["gcn"], (4, 4)), data, Shapley(samples=samples), [1, 0], memory=1
        )


def test_the_cost_counts_coalitions_times_activations():
    binding = gnnxbench.bind(zoo.net(), zoo.fork()).binding
    small, large = binding.floats(torch.tensor([0, 2])).tolist()
    assert Shapley(samples=98).cost(binding, torch.tensor([0, 2])) == 2**3 * small + 100 * large
