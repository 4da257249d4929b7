"""Swaps that are computed row by row equal the model's own forward pass."""

import pytest
import torch

import gnnxbench
from gnnxbench.engine import Edit, Swapped, updating
from gnnxbench.engine.updating import Updater
from gnnxbench.models import MODELS
from gnnxbench.models.gating import Gating, NodeGating
from gnnxbench.models.network import Parts
from tests.models.graphs import build, random_graph

NODES = 90


@pytest.fixture
def updated(monkeypatch):
    """Small fields are updated too. The list gets the share of rows that each step swapped."""
    monkeypatch.setattr(updating, "_LARGE", 0)
    shares, update = [], Updater._update

    def note(self, whole, pool, near):
        shares.append(float(near[0].mean()))
        update(self, whole, pool, near)

    monkeypatch.setattr(Updater, "_update", note)
    return shares


def probes(spec, gating=None):
    torch.manual_seed(0)
    graphs = [random_graph(nodes, 4) for nodes in (60, 2, 28)]
    network = build(MODELS.create(spec), 4, graphs=True)
    model = Parts(None, gating and gating.build(4), network).assemble().eval()
    bindings = (gnnxbench.bind(model, graphs, fuse=fuse).binding for fuse in (True, False))
    return [next(binding.probes(torch.arange(3), 0)) for binding in bindings]


def assert_same(pair, edit):
    ours, theirs = (probe(edit).outputs for probe in pair)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("gating", [None, Gating(), Gating(form="softmax"), NodeGating()])
@pytest.mark.parametrize(
    "spec",
    [
        "graphconv:widths=8-6,mlp=5-3,activation=leaky_relu",
        "gcn:widths=3-7-5,pool=max,concat=true,normalize=true",
        "gat:widths=8-6,heads=2,pool=attention",
        "gatv2:widths=6-6",
        "gin:widths=5-5,pool=sum",
        "sage:widths=7-3",
        "sgc:widths=5-5",
    ],
)
def test_nested_swaps_equal_the_module(spec, gating, updated):
    pair = probes(spec, gating)
    pool, order = pair[0].features.pool(0), torch.randperm(NODES)
    counts = torch.tensor([0, 1, 3, 3, 4, 2, 5])[:, None]  # one step swaps nothing, and one undoes
    for sample in range(2):
        rows = torch.arange(NODES)[None] + NODES * sample
        assert_same(pair, Edit(Swapped(pool, rows, order < counts)))
    assert [share < 0.04 for share in updated] == [False, *[True] * 6] * 2


def test_unrelated_swaps_stop_the_updates_until_nested_ones_return(updated):
    pair = probes("graphconv:widths=8-6")
    pool, rows = pair[0].features.pool(0), torch.randint(2048, (9, NODES))
    assert_same(pair, Edit(Swapped(pool, rows, torch.zeros(1, NODES, dtype=torch.bool))))
    assert len(updated) == 3
    nested = torch.arange(NODES) < torch.arange(1, 4)[:, None]
    assert_same(pair, Edit(Swapped(pool, rows[-1:], nested)))
    assert [share < 0.04 for share in updated[3:]] == [False, True, True]
    assert_same(pair, Edit(Swapped(pair[0].features.pool(1), rows[-1:], nested[-1:])))
    assert_same(pair, Edit(Swapped(pool, rows[-1:], nested), keep_nodes=~nested))
    assert len(updated) == 7
