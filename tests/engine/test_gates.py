"""Gated models: the fused probe recomputes their gates as the module does."""

import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

import gnnxbench
from gnnxbench import Gated, KEdge, KNode
from gnnxbench.engine import Edit, Swapped
from gnnxbench.engine.gates import gated_edges
from tests import zoo
from tests.engine.test_binding import TakesData, Written
from tests.engine.test_equivalence import probes

GATES = {
    "kuma": lambda: KEdge(4),
    "hard": lambda: KEdge(4, "hard_normal", hard=True),
    "softmax": lambda: KEdge(4, "hard_gumbel", form="softmax"),
    "network": lambda: KEdge(4, "hard_beta", form="network"),
    "nodes": lambda: KNode(4, "hard_normal"),
}


def same_under_edits(model, data):
    fused, module = probes(model.double(), data, torch.tensor([0, 1, 0]))
    assert fused.field.depth == module.field.depth
    generator = torch.Generator().manual_seed(0)
    n, e, r = len(fused.field.nodes), len(fused.field.edges), len(fused.field.rim.edges)
    x = (fused.x + torch.randn(2, n, 4, generator=generator)).requires_grad_()
    scale = (torch.rand(2, e, generator=generator).double() + 0.5).requires_grad_()
    keep = torch.rand(2, e + r, generator=generator) < 0.8
    for edit in (Edit(x), Edit(x, scale), Edit(x, scale, keep)):
        found = []
        for probe in (fused, module):
            value = probe(edit).value
            grads = torch.autograd.grad(value.sum(), [x, scale], materialize_grads=True)
            found.append([value, *grads])
        torch.testing.assert_close(*found)

    fused.chunk, pool, row = 1, fused.features.pool(0), torch.arange(n)[None]

    def nested(variants):
        return Edit(Swapped(pool, row, row % 12 < fused.numbers(variants)[:, None]))

    torch.testing.assert_close(fused.sweep(12, nested), module.sweep(12, nested))


def graph(seed=0, messy=True):
    data = zoo.random_graph(30, 60, seed=seed, messy=messy)
    return data.update({"x": data.x.double()})


@pytest.mark.parametrize("pool", [None, "mean"])
@pytest.mark.parametrize("gate", ["kuma", "nodes"])
@pytest.mark.parametrize("layer", zoo.LAYERS)
def test_each_layer_behind_a_gate(layer, gate, pool):
    model = zoo.gated(zoo.net([layer] * 2, pool=pool), GATES[gate])
    same_under_edits(model, [graph(0), graph(1)] if pool else graph())


@pytest.mark.parametrize("gate", GATES)
def test_each_gate_with_edge_weights(gate):
    data = graph(messy=False)
    data.edge_weight = 1 + data.edge_index.sum(0).double() % 3
    same_under_edits(zoo.gated(zoo.net(["gcn", "graph"]), GATES[gate]), data)


def test_a_gate_as_edge_weight_and_a_model_that_takes_data():
    def body(model, x, edge_index):
        gates = model.gate(x, edge_index)
        return model.b(model.a(x, edge_index, gates).relu(), edge_index, gates)

    same_under_edits(zoo.seeded(lambda: Written(body, gate=KEdge(4))), graph())
    same_under_edits(zoo.gated(zoo.seeded(lambda: TakesData(False))), graph())


@pytest.mark.parametrize("layer", [name for name in zoo.LAYERS if name not in zoo.MAXIMA])
def test_a_gate_of_zero_deletes_its_edge(layer):
    model, data = zoo.net([layer] * 2), zoo.random_graph(20, 40)
    keep = data.edge_index[0] * 3 % 7 > data.edge_index[1] % 3
    with gated_edges(model.modules(), data.edge_index, keep.float()):
        gated = model(data.x, data.edge_index)
    weight = torch.ones(int(keep.sum()))
    torch.testing.assert_close(gated, model(data.x, data.edge_index[:, keep], None, weight))


@pytest.mark.parametrize(("layer", "hops"), [("gcn", 3), ("gat", 2), ("graph", 2)])
def test_the_field_holds_every_node_with_a_gradient(layer, hops):
    model = zoo.gated(zoo.net([layer] * 2, step="elu"), lambda: KEdge(4, "kuma"))
    data = zoo.undirected([(k, k + 1) for k in range(7)], 8)
    item = gnnxbench.explain(model, data, "gradients", [0])[0]
    (grad,) = torch.autograd.grad(model(data.x.requires_grad_(), data.edge_index)[0].max(), data.x)
    assert (
        item.nodes.tolist() == grad.norm(dim=1).nonzero().flatten().tolist() == [*range(hops + 1)]
    )
    torch.testing.assert_close(item.node_scores, grad.norm(dim=1)[item.nodes])


@pytest.mark.parametrize("fuse", [True, False])
def test_explainers_read_the_models_own_gates(fuse):
    data = zoo.random_graph(20, 30)
    model = zoo.gated(zoo.net(pool="sum"))
    gates = model.gate(data.x, data.edge_index)
    touching = (data.edge_index[:, :, None] == torch.arange(20)).any(0).T
    nodes = {
        "sum": (touching * gates).sum(1) / 2,
        "mean": (touching * gates).sum(1) / touching.sum(1).clamp_min(1),
        "max": (touching * gates).amax(1),
    }
    for reduce, expected in nodes.items():
        item = gnnxbench.explain(model, [data], f"kedge:reduce={reduce}", fuse=fuse)[0]
        torch.testing.assert_close([item.edge_scores, item.node_scores], [gates, expected])
        item = gnnxbench.explain(
            zoo.gated(zoo.net()), data, f"kedge:reduce={reduce}", [3], fuse=fuse
        )[0]
        torch.testing.assert_close(item.edge_scores, gates[item.edges])
        torch.testing.assert_close(item.node_scores, expected[item.nodes])
    with pytest.raises(gnnxbench.InputError, match="this model's gate has hard_kuma"):
        gnnxbench.explain(model, [data], "kedge:distribution=hard_beta", fuse=fuse)
    with pytest.raises(gnnxbench.Unsupported, match="one KNode layer, but it has 0"):
        gnnxbench.explain(model, [data], "knode", fuse=fuse)

    model = zoo.gated(zoo.net(), lambda: KNode(4))
    item = gnnxbench.explain(model, data, "knode", [3], fuse=fuse)[0]
    torch.testing.assert_close(item.node_scores, model.gate(data.x)[item.nodes])


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("pool", ["attention", "attention_wide"])
def test_pool_attention_gives_the_pooling_weights(pool, fuse):
    model, graphs = zoo.net(["gcn"], (4, 6), pool=pool), [zoo.random_graph(n, n) for n in (4, 9)]
    for item, data in zip(
        gnnxbench.explain(model, graphs, "pool_attention", fuse=fuse), graphs, strict=True
    ):
        logits = (model.pool.gate_mlp or model.pool.gate_nn)(
            model.convs[0](data.x, data.edge_index).relu()
        )
        torch.testing.assert_close(item.node_scores, logits.softmax(0).mean(1))
    with pytest.raises(gnnxbench.Unsupported, match="AttentionalAggregation"):
        gnnxbench.explain(zoo.net(pool="mean"), graphs, "pool_attention", fuse=fuse)


def test_a_gate_after_an_embedding_is_fused():
    class Molecules(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.gated = nn.Embedding(5, 4), Gated(KEdge(4), gnn.GIN(4, 6, 2, 3))

        def forward(self, x, edge_index):
            return self.gated(self.embed(x), edge_index)

    same_under_edits(
        zoo.seeded(Molecules), Data(x=torch.arange(30) % 5, edge_index=graph().edge_index)
    )
