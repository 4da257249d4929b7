"""Against dense matrices from PyG's own attention weights, and the authors' released models."""

import os
from functools import reduce
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.utils import add_self_loops, softmax

import gnnxbench
from tests import zoo
from tests.engine.test_binding import Written

PROBES = pytest.mark.parametrize("fuse", [True, False], ids=["fused", "module"])
N = 14


def case(layer, depth=3, **options):
    return zoo.net([layer] * depth, (4, 6, 8, 4)[: depth + 1], **options), zoo.random_graph(N, 16)


def watched(model, data):
    """The output, and each layer's edges with their [messages, heads] coefficients."""
    seen = []

    def note(layer, inputs, message):
        x_j = inputs[0]["x_j"]
        alpha = ((message * x_j).sum(-1) / x_j.square().sum(-1)).detach().requires_grad_()
        seen[-1].append(alpha)
        return x_j * (alpha - alpha.detach())[..., None] + message

    hooks = [c.register_message_forward_hook(note) for c in model.convs]
    hooks += [
        c.register_propagate_forward_pre_hook(lambda _, given: seen.append([given[0]]))
        for c in model.convs
    ]
    output = model(data.x, data.edge_index)
    for hook in hooks:
        hook.remove()
    return output, seen


def dense(edges, values):
    return torch.zeros(N, N).index_put_((edges[1], edges[0]), values.detach(), accumulate=True)


def matrices(model, data):
    return [dense(edges, alpha.mean(1)) for edges, alpha in watched(model, data)[1]]


def product(factors):
    return reduce(torch.matmul, factors[::-1], torch.eye(N))


@PROBES
@pytest.mark.parametrize("layer", ["gat", "gat_heads", "gat_mean", "gatv2", "supergat", "super_sd"])
def test_gatt_and_the_mean_equal_dense_products(layer, fuse):
    model, data = case(layer)
    layers, bound = matrices(model, data), gnnxbench.bind(model, data, fuse=fuse)
    assert bound.engine == ("fused" if fuse else "module")
    for item, mean in zip(bound.explain("gatt"), bound.explain("avg_attention"), strict=True):
        phi = sum(product(layers[k + 1 :])[item.target, :, None] * a for k, a in enumerate(layers))
        for found, expected in ((item, phi), (mean, sum(layers) / 3)):
            source, receiver = found.ends.T
            torch.testing.assert_close(found.edge_scores, expected[receiver, source])
            torch.testing.assert_close(found.loop_scores, expected.diagonal()[found.nodes])


@PROBES
@pytest.mark.parametrize("pool", [None, "mean"])
def test_gatt_sums_to_the_depth_with_the_users_own_loops(pool, fuse):
    model, data = zoo.net(["gat"] * 3, (4, 6, 6, 6), pool=pool), zoo.random_graph(9, 40, messy=True)
    for item in gnnxbench.explain(model, [data] if pool else data, "gatt", fuse=fuse):
        assert item.edge_scores.sum() + item.loop_scores.sum() == pytest.approx(3)
        looped = item.ends[item.ends[:, 0] == item.ends[:, 1], 0]
        assert not item.loop_scores[torch.isin(item.nodes, looped)].any()


@PROBES
def test_rollout_and_flow(fuse):
    model, data = case("gat_heads")
    halves = [(a + torch.eye(N)) / 2 for a in matrices(model, data)]
    network = nx.DiGraph()
    for level, a in enumerate(halves):
        for j, i in a.nonzero().tolist():
            network.add_edge((level + 1, j), (level, i), capacity=round(a[j, i].item() * 1e9))
    for memory in ("1GiB", 5000):
        bound = gnnxbench.bind(model, data, fuse=fuse, memory=memory)
        for item in bound.explain("attention_rollout"):
            torch.testing.assert_close(item.node_scores, product(halves)[item.target, item.nodes])
        for item in bound.explain("attention_flow", [0, 5]):
            ends = [((3, item.target), (0, i)) for i in item.nodes.tolist()]
            flows = torch.tensor([nx.maximum_flow_value(network, *pair) for pair in ends])
            torch.testing.assert_close(item.node_scores, flows / flows.sum())


@PROBES
@pytest.mark.parametrize("layer", ["gat_heads", "gatv2"])
def test_chefer_equals_its_formula(layer, fuse):
    model, data = case(layer)
    output, seen = watched(model, data)
    for item in gnnxbench.explain(model, data, "chefer", [0, 5, 9], fuse=fuse):
        grads = torch.autograd.grad(output[item.target].max(), [a for _, a in seen], None, True)
        factors = [
            torch.eye(N) + dense(edges, (alpha * grad).relu().mean(1))
            for (edges, alpha), grad in zip(seen, grads, strict=True)
        ]
        torch.testing.assert_close(item.node_scores, product(factors)[item.target, item.nodes])


@PROBES
def test_chefers_lrp_form_on_one_layer(fuse):
    model, data = case("gat", 1, step="none")
    output, [(edges, alpha)] = watched(model, data)
    item = gnnxbench.explain(model, data, "chefer:form=lrp", [5], fuse=fuse)[0]
    (grad,) = torch.autograd.grad(output[5].max(), alpha)
    paths = model.head.weight[item.predicted, :, None] * model.convs[0].lin.weight
    terms = (output[5].max().sign() * data.x[edges[0], None] * paths).relu().sum((1, 2))
    terms = terms * alpha[:, 0] * (edges[1] == 5)
    relevance = output[5].max() * terms / terms.sum()
    expected = torch.eye(N) + dense(edges, (relevance * grad[:, 0]).relu())
    torch.testing.assert_close(item.node_scores, expected[5, item.nodes])


def test_attention_in_a_layer_that_is_not_fused():
    model = zoo.seeded(
        lambda: gnn.Sequential(
            "x, edge_index", [(gnn.TransformerConv(4, 3, 2), "x, edge_index -> x")]
        )
    )
    data = zoo.fork()
    _, (_, alpha) = model[0](data.x, data.edge_index, return_attention_weights=True)
    item = gnnxbench.explain(model, data, "gatt", [2])[0]
    torch.testing.assert_close(item.edge_scores, alpha.mean(1)[item.edges])


@PROBES
@pytest.mark.parametrize(("layers", "cause"), [("gcn gcn", "this model"), ("gat gcn", "layer 2")])
def test_a_model_without_attention_is_unsupported(layers, cause, fuse):
    with pytest.raises(gnnxbench.Unsupported, match=f"{cause} has none"):
        gnnxbench.explain(zoo.net(layers.split()), zoo.fork(), "gatt", fuse=fuse)


class Released(nn.Module):
    def __init__(self, state):
        super().__init__()
        shapes = [state[f"convs.{k}.lin.weight"].shape[::-1] for k in range(3)]
        self.convs = nn.ModuleList(gnn.GATConv(*s, bias="convs.0.bias" in state) for s in shapes)
        self.load_state_dict(state)

    def forward(self, x, edge_index):
        for conv in self.convs[:-1]:
            x = F.elu(conv(x, edge_index))
        return self.convs[-1](x, edge_index)


@pytest.mark.parametrize(
    ("name", "published"), [("ba_shapes", (0.9591, 0.7977)), ("infection", (0.9976, 0.8786))]
)
def test_the_published_accuracy_on_the_released_models(name, published):
    path = Path(os.environ.get("GNNXBENCH_DATA", "")) / "GAtt" / f"{name}_3layer.npz"
    if not path.exists():
        pytest.skip("the released graphs and weights are not in GNNXBENCH_DATA")
    file = {key: torch.from_numpy(value) for key, value in np.load(path).items()}
    state = {key[8:]: value for key, value in file.items() if key.startswith("weights/")}
    data = Data(x=file["x"].float(), edge_index=file["edge_index"].long())
    if name == "ba_shapes":
        data.node_mask = file["node_truth"]
    else:
        column = {tuple(ends): k for k, ends in enumerate(data.edge_index.T.tolist())}
        paths = [[node for node in path if node >= 0] for path in file["paths"].tolist()]
        pairs = [(p[-1], column[ends]) for p in paths for ends in pairwise(p)]
        data.edge_truth = torch.tensor(pairs).T
    bound = gnnxbench.bind(Released(state), data)
    metric = "auroc:pooled=true,own=false,candidates=induced_loops"
    for explainer, value in zip(("gatt", "avg_attention"), published, strict=True):
        table = bound.score(bound.explain(explainer, file["targets"]), metric)
        assert table[metric].mean() == pytest.approx(value, abs=0.001)


class Own(gnn.MessagePassing):
    """It passes logits as `alpha`, flattens its heads, doubles loops and returns a list."""

    def __init__(self):
        super().__init__(node_dim=0)
        self.lin = nn.Linear(4, 4)

    def forward(self, x, edge_index):
        edge_index, x = add_self_loops(edge_index, num_nodes=len(x))[0], self.lin(x)
        return [edge_index[0], self.propagate(edge_index, x=x, alpha=x[edge_index[0], :2])]

    def message(self, x_j, alpha, index, size_i):
        return (x_j.view(-1, 2, 2) * softmax(alpha, index, None, size_i)[..., None]).flatten(1)


def test_a_layer_of_ones_own():
    model = zoo.seeded(lambda: Written(lambda m, x, e: m.b(m.a(x, e)[1], e)[1], a=Own(), b=Own()))
    bound = gnnxbench.bind(model, zoo.random_graph(9, 30, messy=True))
    for item in bound.explain("gatt"):
        assert item.edge_scores.sum() + item.loop_scores.sum() == pytest.approx(2)
    for spec in ("chefer", "graphmask:epochs=1", "pgexplainer:epochs=1"):
        assert bound.explain(spec).finite.all()


@PROBES
def test_layers_side_by_side_are_unsupported(fuse):
    def body(m, x, e):
        return (m.a(x, e) + m.b(x, e)).mean(0, keepdim=True)

    model = zoo.seeded(lambda: Written(body, a=gnn.GATConv(4, 3), b=gnn.GATConv(4, 3)))
    with pytest.raises(gnnxbench.Unsupported, match="side by side"):
        gnnxbench.explain(model, [zoo.fork()], "gatt", fuse=fuse)
