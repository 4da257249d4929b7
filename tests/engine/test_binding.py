"""Models as people write them: which probe they get, and that it computes what they do."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import degree

import gnnxbench
from gnnxbench.engine import Edit
from tests import zoo


class Written(nn.Module):
    """Two layers, with any `forward`."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in {"a": gnn.GCNConv(4, 6), "b": gnn.GCNConv(6, 3), **parts}.items():
            setattr(self, name, part)

    def forward(self, x, edge_index):
        return self.body(self, x, edge_index)


def between(step, **parts):
    return Written(lambda m, x, e: m.b(step(m, m.a(x, e)), e), **parts)


class TakesData(nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.net, self.pool = gnn.GCN(4, 6, 2, 3), pool

    def forward(self, data):
        h = self.net(data.x, data.edge_index)
        return gnn.global_add_pool(h, data.batch, data.num_graphs) if self.pool else h


class OutDegree(gnn.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x / degree(edge_index[0], len(x)).add(1)[:, None])


class Subclass(gnn.GCNConv):
    def message(self, x_j, edge_weight):
        return super().message(x_j, edge_weight).tanh()


def hooked():
    model = between(lambda m, h: h.relu())
    model.a.register_message_forward_hook(lambda layer, inputs, message: message.tanh())
    return model


def replaced_message():
    model = between(lambda m, h: h.relu())
    model.a.message = lambda x_j, edge_weight: x_j
    return model


def sequential():
    layers = [(gnn.GCNConv(4, 6), "x, edge_index -> x"), nn.ReLU(inplace=True), nn.Linear(6, 3)]
    return gnn.Sequential("x, edge_index", layers)


def reverse_flow():
    flow = {"flow": "target_to_source"}
    return between(lambda m, h: h.relu(), a=gnn.GCNConv(4, 6, **flow), b=gnn.SAGEConv(6, 3, **flow))


def own_rows():
    return between(lambda m, h: h + m.rows, rows=nn.Parameter(torch.randn(30, 6)))


# The model, and what its engine_reason must name. None is fused.
NODE_MODELS = {
    "pyg_gcn": (lambda: gnn.GCN(4, 6, 2, 3, norm="batch_norm", jk="cat"), None),
    "pyg_gat": (lambda: gnn.GAT(4, 6, 2, 3, heads=2, act="elu", dropout=0.5), None),
    "pyg_gin": (lambda: gnn.GIN(4, 6, 2, 3, jk="max"), None),
    "pyg_sage": (lambda: gnn.GraphSAGE(4, 6, 3, 3), None),
    "sequential": (sequential, None),
    "takes_data": (lambda: TakesData(False), None),
    "cached": (lambda: between(lambda m, h: h, a=gnn.SGConv(4, 6, 2, cached=True)), None),
    "reverse_flow": (reverse_flow, None),
    "arithmetic": (lambda: between(lambda m, h: (1 - 0.5 * h.view(len(h), -1)) / 2 + h**2), None),
    "columns": (lambda: between(lambda m, h: torch.cat([h[:, 3:], -h[:, :3]], 1)), None),
    "parallel": (lambda: Written(lambda m, x, e: m.a(x, e) * m.b(x, e), b=gnn.GATConv(4, 6)), None),
    "appnp": (lambda: Written(lambda m, x, e: m.p(m.a(x, e), e), p=gnn.APPNP(2, 0.1)), "APPNP"),
    "subclass": (lambda: between(lambda m, h: h, a=Subclass(4, 6)), "Subclass"),
    "hook": (hooked, "hook"),
    "replaced_message": (replaced_message, "differs"),
    "out_degree": (
        lambda: Written(lambda m, x, e: m.b(m.a(x, e), e), a=OutDegree(), b=OutDegree()),
        "OutDegree",
    ),
    "aggr": (lambda: between(lambda m, h: h, a=gnn.SAGEConv(4, 6, "std")), "aggr"),
    "graph_norm": (lambda: between(lambda m, h: m.n(h), n=gnn.GraphNorm(6)), "not fused"),
    "softmax_over_nodes": (lambda: between(lambda m, h: h.softmax(0)), "softmax"),
    "branch": (lambda: between(lambda m, h: h if h.isfinite().all() else -h), "control flow"),
    "by_size": (lambda: between(lambda m, h: -h if h.size(0) == 30 else h), "size"),
    "over_size": (lambda: between(lambda m, h: h / h.size(0)), "differs"),
    "own_rows": (own_rows, "size"),
}


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("name", NODE_MODELS)
def test_node_models_give_their_own_outputs_and_gradients(name, messy):
    make, cause = NODE_MODELS[name]
    model, data = zoo.seeded(make), zoo.random_graph(30, 70 if messy else 35, messy=messy)

    def forward(module, x, edge_index):
        graph = Data(x=x, edge_index=edge_index)
        return module(graph) if name == "takes_data" else module(x, edge_index)

    untouched = copy.deepcopy(model)
    forward(model, data.x, data.edge_index)  # fills the caches
    bound = gnnxbench.bind(model, data)
    assert bound.engine == ("fused" if cause is None else "module"), bound.engine_reason
    assert (cause or "") in bound.engine_reason

    x = data.x.clone().requires_grad_()
    outputs = forward(copy.deepcopy(untouched), x, data.edge_index)
    found = bound.explain("gradients:reduce=sum", [3, 11, 20])
    drops = bound.score(found, "fidelity_plus:fraction=1").iloc[:, 0]
    for item in found:
        assert item.predicted == outputs[item.target].argmax()
        (grad,) = torch.autograd.grad(outputs[item.target, item.predicted], x, retain_graph=True)
        torch.testing.assert_close(item.node_scores, grad.sum(1)[item.nodes], atol=1e-5, rtol=1e-4)
        if name not in ("graph_norm", "softmax_over_nodes"):
            assert set(grad.abs().sum(1).nonzero().flatten().tolist()) <= set(item.nodes.tolist())
        assert torch.equal(item.ends.T, data.edge_index[:, item.edges])
        if len(item.edges):
            rest = data.edge_index[:, ~torch.isin(torch.arange(data.num_edges), item.edges)]
            without = forward(copy.deepcopy(untouched), data.x, rest)
            drop = (outputs.softmax(1) - without.softmax(1))[item.target, item.predicted]
            assert drops[item.target] == pytest.approx(drop.item(), abs=1e-5)


class Pooled(Written):
    def forward(self, x, edge_index, batch):
        return self.body(self, self.a(x, edge_index).relu(), batch)


def pooled(pool, **parts):
    return Pooled(lambda m, h, batch: m.head(pool(m, h, batch)), head=nn.Linear(6, 3), **parts)


def unbatched(pool):
    return Written(lambda m, x, e: m.head(pool(m.a(x, e).relu())), head=nn.Linear(6, 3))


GRAPH_MODELS = {
    "takes_data": (lambda: TakesData(True), "fused"),
    "mean_of_rows": (lambda: unbatched(lambda h: h.mean(0)), "fused"),
    "max_of_rows": (lambda: unbatched(lambda h: h.max(dim=0, keepdim=True)[0]), "fused"),
    "no_batch": (lambda: unbatched(lambda h: gnn.global_add_pool(h, None)), "fused"),
    "std_of_rows": (lambda: unbatched(lambda h: h.std(0, keepdim=True)), "module"),
    "graph_norm": (
        lambda: pooled(lambda m, h, b: gnn.global_max_pool(m.n(h, b), b), n=gnn.GraphNorm(6)),
        "module",
    ),
    "mixing_norm": (
        lambda: pooled(lambda m, h, b: gnn.global_max_pool(m.n(h), b), n=gnn.GraphNorm(6)),
        "module",
    ),
    "by_size": (
        lambda: pooled(lambda m, h, b: gnn.global_max_pool(h if len(h) > 4 else -h, b)),
        "module",
    ),
    "over_size": (lambda: pooled(lambda m, h, b: gnn.global_add_pool(h, b) / len(h)), "module"),
    "softmax_pool": (
        lambda: pooled(lambda m, h, b: m.p(h, b), p=gnn.SoftmaxAggregation()),
        "module",
    ),
}


@pytest.mark.parametrize("name", GRAPH_MODELS)
def test_graph_models_see_each_graph_alone(name):
    make, engine = GRAPH_MODELS[name]
    model, graphs = zoo.seeded(make), [zoo.random_graph(n, 2 * n, seed=n) for n in (5, 3, 13)]
    bound = gnnxbench.bind(model, graphs)
    assert bound.engine == engine, bound.engine_reason
    for item, data in zip(bound.explain("grad_input:reduce=sum"), graphs, strict=True):
        batch = Batch.from_data_list([data])
        x = batch.x.requires_grad_()
        extra = [batch.batch] if isinstance(model, Pooled) else []
        output = model(batch) if name == "takes_data" else model(x, batch.edge_index, *extra)
        (grad,) = torch.autograd.grad(output.max(), x)
        torch.testing.assert_close(item.node_scores, (grad * x).sum(1), atol=1e-5, rtol=1e-4)
    zoo.assert_same(
        bound.explain("cam" if name != "std_of_rows" else "gradients"),
        gnnxbench.explain(
            model,
            Batch.from_data_list(graphs),
            "cam" if name != "std_of_rows" else "gradients",
            fuse=False,
        ),
    )


def test_a_sequential_that_pools_is_fused():
    layers = [(gnn.GCNConv(4, 3), "x, edge_index -> x"), (gnn.global_add_pool, "x, batch -> x")]
    model, data = gnn.Sequential("x, edge_index, batch", layers), zoo.fork()
    found = gnnxbench.explain(model, [data], "grad_input:reduce=sum")
    assert found.engine == "fused"
    torch.testing.assert_close(
        found[0].node_scores.sum(), model(data.x, data.edge_index, None).max()
    )


def test_a_pooling_model_on_one_graph_has_one_target():
    model, data = zoo.net(pool="sum"), zoo.fork()
    zoo.assert_same(gnnxbench.explain(model, data, "cam"), gnnxbench.explain(model, [data], "cam"))


@pytest.mark.parametrize("fuse", [True, False])
def test_unconnected_nodes_change_nothing(fuse):
    model, data = zoo.net(), zoo.random_graph(20, 30)
    larger = Data(x=torch.cat([data.x, data.x[:9]]), edge_index=data.edge_index)
    for spec in ("integrated_gradients:steps=5", "smoothgrad:samples=5", "gnnexplainer:epochs=5"):
        zoo.assert_same(
            *(gnnxbench.explain(model, g, spec, [1, 4], fuse=fuse) for g in (data, larger))
        )


def test_dropout_that_stays_on_is_named():
    model = zoo.seeded(lambda: between(lambda m, h: F.dropout(h, 0.5)))
    with pytest.raises(gnnxbench.InputError, match="random in evaluation mode"):
        gnnxbench.bind(model, zoo.fork())


def test_a_model_that_writes_into_its_input_leaves_the_data_alone():
    data = zoo.fork()
    before = data.x.clone()
    model = zoo.seeded(lambda: Written(lambda m, x, e: m.a(x.mul_(2), e)))
    found = [gnnxbench.explain(model, data, "grad_input", fuse=fuse) for fuse in (True, False)]
    zoo.assert_same(*found)
    assert torch.equal(data.x, before)


def test_a_model_never_sees_ground_truth():
    class Peeks(TakesData):
        def forward(self, data):
            assert "edge_mask" not in data
            return super().forward(data)

    assert len(gnnxbench.explain(Peeks(False), zoo.with_truth(zoo.fork()), "gradients")) == 6


def test_edits_of_the_wrong_shape_are_refused():
    probe = next(gnnxbench.bind(zoo.net(), zoo.fork()).binding.probes(torch.tensor([0]), 0))
    with pytest.raises(gnnxbench.InputError, match=r"Edit.scale must have shape \[1, 3\]"):
        probe(Edit(scale=torch.ones(1, 10)))
    with pytest.raises(gnnxbench.InputError, match="boolean"):
        probe(Edit(keep=torch.ones(1, 3)))
