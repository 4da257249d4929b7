"""A model gets what the user's own call would give it, and nothing of theirs changes."""

import threading

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import degree, scatter, to_undirected

import gnnxbench
from gnnxbench import InputError, Unsupported
from tests import zoo
from tests.engine.test_binding import Written, between


class OnData(Written):
    def forward(self, data):
        return self.body(self, data)


class Passes(Written):
    def forward(self, *args, **kwargs):
        return self.a(*args, **kwargs)


def graph(nodes=20, **attributes):
    data = zoo.random_graph(nodes, 30, seed=nodes)
    generator = torch.Generator().manual_seed(0)
    data.edge_weight = torch.rand(data.num_edges, generator=generator) * 3
    data.edge_type = torch.randint(3, (data.num_edges,), generator=generator)
    return data.update(attributes)


IDS = torch.arange(20) % 4
# The body of `forward(data)`, the model's further parts, and the data's further attributes.
MODELS = {
    "an_attribute_named_features": (
        lambda m, d: m.a(d.x + d.features, d.edge_index),
        dict,
        {"features": torch.eye(20, 4)},
    ),
    "layers_on_subsets": (
        lambda m, d: m.b(
            m.a(d.x, d.edge_index[:, d.edge_type == 0]), d.edge_index[:, d.edge_type > 0]
        ),
        dict,
        {},
    ),
    "largest_weight": (
        lambda m, d: m.a(d.x, d.edge_index, d.edge_weight / d.edge_weight.max()),
        dict,
        {},
    ),
    "largest_degree": (
        lambda m, d: m.a(d.x, d.edge_index),
        lambda: {"a": gnn.ChebConv(4, 3, 2, normalization=None)},
        {},
    ),
    "one_hot": (lambda m, d: m.a(F.one_hot(d.x, 4).float(), d.edge_index), dict, {"x": IDS}),
    "rows_of_a_weight": (
        lambda m, d: m.a(m.table[d.x], d.edge_index),
        lambda: {"table": nn.Parameter(torch.randn(4, 4))},
        {"x": IDS},
    ),
    "embedded_degrees": (
        lambda m, d: m.a(
            m.own(d.x) + m.count(degree(d.edge_index[1], len(d.x)).long()), d.edge_index
        ),
        lambda: {"own": nn.Embedding(4, 4), "count": nn.Embedding(200, 4)},
        {"x": IDS},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_deleting_edges_gives_what_the_model_itself_does(name):
    body, parts, attributes = MODELS[name]
    model, data = zoo.seeded(lambda: OnData(body, **parts())), graph(**attributes)
    found = gnnxbench.explain(model, data, "gradients")
    drops = gnnxbench.score(model, data, found, "fidelity_plus:fraction=1").iloc[:, 0]
    whole = model(data).softmax(1)
    for item in (item for item in found if len(item.edges)):
        rest = data.edge_subgraph(~torch.isin(torch.arange(data.num_edges), item.edges))
        drop = (whole - model(rest).softmax(1))[item.target, item.predicted]
        assert drops[item.target] == pytest.approx(drop.item(), abs=1e-5)
        assert item.node_scores.any()
        if data.x.is_floating_point():
            x = data.x.clone().requires_grad_()
            (grad,) = torch.autograd.grad(
                model(data.clone().update({"x": x}))[item.target].max(), x
            )
            torch.testing.assert_close(item.to_pyg().node_mask[:, 0], grad.norm(dim=1))


def test_keyword_arguments_get_the_edge_weights():
    model, data = zoo.seeded(lambda: Passes(None)), graph()
    probe = next(gnnxbench.bind(model, data).binding.probes(torch.arange(20), 0))
    expected = model(data.x, data.edge_index, data.edge_weight)
    torch.testing.assert_close(probe.clean.outputs[0], expected)


def test_a_vector_for_each_graph_is_collated_as_in_pyg():
    def body(m, d):
        return gnn.global_add_pool(m.a(d.x, d.edge_index), d.batch) + d.u.view(-1, 6)

    model = zoo.seeded(lambda: OnData(body))
    graphs = [graph(n, u=torch.arange(6.0) * n) for n in (5, 6, 7)]
    probe = next(gnnxbench.bind(model, graphs).binding.probes(torch.arange(3), 0))
    torch.testing.assert_close(probe.clean.outputs[0], model(Batch.from_data_list(graphs)))


def test_a_hand_made_batch_is_refused():
    with pytest.raises(InputError, match="several graphs"):
        gnnxbench.bind(zoo.net(pool="sum"), graph(batch=torch.arange(20) // 10))


def test_a_model_may_symmetrise_edges_that_are_symmetric():
    model = zoo.seeded(lambda: Written(lambda m, x, e: m.a(x, to_undirected(e))))
    plain = zoo.seeded(lambda: Written(lambda m, x, e: m.a(x, e)))
    zoo.assert_same(
        *(gnnxbench.explain(m, zoo.fork(), "gradients:over=edges") for m in (model, plain))
    )


def test_parallel_edges_of_different_relations_are_never_mixed():
    data = Data(x=zoo.fork().x, edge_index=torch.tensor([[1, 1, 2], [0, 0, 0]]))
    data.edge_type = torch.tensor([0, 1, 0])
    with pytest.raises(Unsupported, match="repeated edges"):
        gnnxbench.explain(gnn.RGCNConv(4, 3, 2), data, "gradients:over=edges", [0])
    item = gnnxbench.explain(gnn.FastRGCNConv(4, 3, 2), data, "gradients:over=edges", [0])[0]
    assert len(item.edge_scores.unique()) == 3


def test_a_lambda_on_self_runs_the_copy():
    def make():
        model = between(lambda m, h: m.act(h), norm=nn.BatchNorm1d(6))
        model.act = lambda h: model.norm(h).relu()
        return model

    model = zoo.seeded(make).train()
    found = gnnxbench.explain(model, zoo.fork(), "gradients")
    assert model.norm.num_batches_tracked == 0
    zoo.assert_same(found, gnnxbench.explain(model.eval(), zoo.fork(), "gradients"))


def test_a_model_that_draws_leaves_the_global_state_alone():
    model = zoo.seeded(lambda: between(lambda m, h: h + 0 * torch.randn_like(h)))
    data, before = zoo.fork(), torch.get_rng_state()
    gnnxbench.explain(model, data, "gradients")
    first, again = (
        gnnxbench.explain(model, data, lambda *_: torch.rand(6), [t, 2])[1:] for t in (0, 1)
    )
    zoo.assert_same(first, again, 0)
    assert torch.equal(before, torch.get_rng_state())


def test_half_precision_runs_in_float32():
    model, data = zoo.net(ending="probs").bfloat16(), zoo.fork()
    data.x = data.x.bfloat16()
    bound = gnnxbench.bind(model, data)
    assert (bound.engine, bound.binding.head.return_type) == ("fused", "probs")
    assert model.head.weight.dtype == torch.bfloat16
    full = gnnxbench.explain(model.float(), data.update({"x": data.x.float()}), "gradients")
    zoo.assert_same(bound.explain("gradients"), full, 0)


def test_pooling_that_is_hidden_or_nested():
    def make(pool, **parts):
        return zoo.seeded(
            lambda: OnData(lambda m, d: pool(m, m.a(d.x, d.edge_index), d.batch), **parts)
        )

    for model in (
        make(lambda m, h, batch: scatter(h, batch)),
        make(lambda m, h, batch: m.both(h, batch), both=gnn.MultiAggregation(["sum", "max"])),
    ):
        with pytest.raises(Unsupported, match="pooling"):
            gnnxbench.explain(model, [zoo.fork()], "cam")


def test_thirteen_squeezed_classes_are_not_nodes():
    model = Written(lambda m, x, e: m.a(x, e).sum(0), a=gnn.GCNConv(4, 13))
    assert len(gnnxbench.explain(model, [zoo.fork()] * 2, "gradients")) == 2


def test_a_byte_mask_picks_targets():
    mask = (torch.arange(6) > 3).byte()
    assert gnnxbench.explain(zoo.net(), zoo.fork(), "random", mask).targets.tolist() == [4, 5]


def test_mistakes_in_the_call_are_named():
    model, data = zoo.net(), zoo.fork()
    with pytest.raises(InputError, match="name:steps=3"):
        gnnxbench.explain(model, data, "integrated_gradients", steps=3)
    with pytest.raises(InputError, match="must return a vector"):
        gnnxbench.explain(model, data, lambda *_: None)
    model.lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be copied"):
        gnnxbench.bind(model, data)
