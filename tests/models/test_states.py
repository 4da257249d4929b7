"""MPNN and GraphNets equal their formulas, and the engine can mask them."""

import pytest
import torch
from torch_geometric.data import Data

import gnnxbench
from gnnxbench.models import MODELS
from tests.models.graphs import build, random_graph

NAMES = ["mpnn", "graphnets"]


def literal(network, data, scale):
    """Node states by concatenation and dense sums, with each edge's contribution scaled."""

    def update(mlp, *parts):
        return mlp.rest(mlp.first(torch.cat(parts, dim=1)))

    (source, receiver), h = data.edge_index, data.x
    into = torch.eye(len(h))[:, receiver] * scale
    e, u = torch.empty(len(source), 0), torch.empty(1, 0)
    for conv in network.convs:
        e = update(conv.edge, e, h[receiver], h[source], u.expand(len(e), -1))
        h = update(conv.node, into @ e, h, u.expand(len(h), -1))
        if conv.graph is not None:
            u = update(conv.graph, (scale @ e)[None], h.sum(0)[None], u)
    return h


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("graphs", [False, True], ids=["nodes", "graphs"])
@pytest.mark.parametrize("name", NAMES)
def test_edge_gradients_equal_those_of_the_formula(name, graphs, seed):
    torch.manual_seed(seed)
    data = random_graph(14, 4)
    network = build(MODELS.create(f"{name}:widths=5-7-6"), 4, graphs=graphs)
    scale = torch.ones(data.num_edges, requires_grad=True)
    states, target = literal(network, data, scale), int(data.edge_index[1, 0])
    logits = network.head(states.mean(0) if graphs else states[target])
    (expected,) = torch.autograd.grad(logits.max(), scale)

    given = Data(x=data.x, edge_index=data.edge_index)
    given, target = ([random_graph(5, 4), given], 1) if graphs else (given, target)
    found = gnnxbench.explain(network, given, "gradients:over=edges,reduce=sum", [0, target])
    assert found.engine == "module"
    assert found[1].predicted == logits.argmax()
    torch.testing.assert_close(found[1].edge_scores, expected[found[1].edges], atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_only_the_global_state_reaches_an_unconnected_node(name):
    torch.manual_seed(0)
    data = random_graph(10, 4)
    network = build(MODELS.create(name), 4, graphs=False)
    (gradient,) = torch.autograd.grad(
        network(data.x.requires_grad_(), data.edge_index)[0, 0], data.x
    )
    assert gradient[-1].any() == (name == "graphnets")


@pytest.mark.parametrize("name", NAMES)
def test_a_graph_without_edges_runs(name):
    network = build(MODELS.create(name), 4, graphs=True)
    assert network(torch.ones(3, 4), torch.empty(2, 0, dtype=torch.long)).isfinite().all()
