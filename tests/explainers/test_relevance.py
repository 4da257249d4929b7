"""Guided backpropagation against Captum; relevance against its rules, written term by term."""

import pytest
import torch
import torch.nn.functional as F
from captum.attr import GuidedBackprop
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

import gnnxbench
from gnnxbench.engine.features import Features
from tests import zoo
from tests.engine.test_binding import Written

PROBES = pytest.mark.parametrize("fuse", [True, False], ids=["fused", "module"])
RULES = ["lrp:rule=epsilon,epsilon=0", "lrp:rule=gamma", "lrp:rule=zplus", "deep_taylor:"]


class Two(nn.Module):
    def __init__(self, layer, first, second):
        super().__init__()
        self.a, self.b = zoo.LAYERS[layer](4, 8), zoo.LAYERS[layer](8, 6)
        self.first, self.second, self.head = first, second, nn.Linear(6, 3)

    def forward(self, x, edge_index):
        return self.head(self.second(self.b(self.first(self.a(x, edge_index)), edge_index)))


def in_place(x):
    x.relu_()
    return x


@PROBES
@pytest.mark.filterwarnings("ignore:Setting backward hooks")
@pytest.mark.parametrize("functions", [(F.relu, torch.relu), (in_place, nn.ReLU(inplace=True))])
@pytest.mark.parametrize("layer", ["gcn", "gin", "sage", "gat", "gatv2"])
def test_guided_backprop_equals_captums(layer, functions, fuse):
    data, modules = zoo.random_graph(12, 20), zoo.seeded(lambda: Two(layer, nn.ReLU(), nn.ReLU()))
    written = zoo.seeded(lambda: Two(layer, *functions))
    bound = gnnxbench.bind(written, data, fuse=fuse)
    found, plain = (
        bound.explain(f"{name}:reduce=sum") for name in ("guided_backprop", "gradients")
    )
    assert not torch.allclose(found[0].node_scores, plain[0].node_scores)

    class One(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = modules

        def forward(self, x, target):
            return self.model(x[0], data.edge_index)[target, None]

    for item in found:
        x = data.x[None].clone().requires_grad_()
        expected = GuidedBackprop(One()).attribute(x, item.predicted, (item.target,))[0]
        torch.testing.assert_close(item.node_scores, expected.sum(1)[item.nodes])


def without_biases(model):
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.zero_()
    return model


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"step": "elu", "ending": "log"},
        {"step": "batch_norm", "pool": "attention", "ending": "probs"},
        {"join": "concat", "pool": "max"},
    ],
    ids=str,
)
@pytest.mark.parametrize("layer", ["gcn", "graph", "sage_pool", "gin", "gat_heads", "supergat"])
def test_relevance_sums_to_the_logit_on_both_probes(layer, options, signed):
    model, data = without_biases(zoo.net([layer] * 2, **options)).double(), zoo.random_graph(12, 30)
    data.x = data.x.double() if signed else data.x.double().abs()
    raw = without_biases(zoo.net([layer] * 2, **options | {"ending": "raw"})).double()
    logits = raw(data.x, data.edge_index).amax(1)
    given = [data] if "pool" in options else data
    fused, module = (gnnxbench.bind(model, given, fuse=fuse) for fuse in (True, False))
    for rule in RULES:
        found = fused.explain(f"{rule},reduce=sum")
        zoo.assert_same(found, module.explain(f"{rule},reduce=sum"))
        zoo.assert_same(*(each.explain(f"{rule},over=edges") for each in (fused, module)))
        if options.get("step") != "batch_norm":  # its shift comes from no input
            totals = torch.stack([item.node_scores.sum() for item in found])
            torch.testing.assert_close(totals, logits)


@PROBES
@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("rule", ["lrp:rule=epsilon,epsilon=0.1", *RULES[1:]])
def test_each_rule_term_by_term(rule, signed, fuse):
    model, data = zoo.net().double(), zoo.random_graph(10, 14)
    data.x = data.x.double() if signed else data.x.double().abs()
    edges, weights = gcn_norm(data.edge_index, num_nodes=10, dtype=torch.float64)
    mix = to_dense_adj(edges, edge_attr=weights)[0].T
    layers = [(mix, c.lin.weight, c.bias) for c in model.convs]
    layers.append((torch.eye(10).double(), model.head.weight, model.head.bias))
    states = [data.x]
    for a, w, b in layers:
        states.append((a @ states[-1] @ w.T + b).relu())
    output = model(data.x, data.edge_index)

    for item in gnnxbench.explain(model, data, rule, [0, 3], fuse=fuse):
        relevance = torch.zeros_like(output)
        relevance[item.target, item.predicted] = output[item.target, item.predicted]
        for k, (a, w, b) in reversed([*enumerate(layers)]):
            terms = torch.einsum("kj,ja,ba->kbja", a, states[k], w)
            sign = (terms.sum((2, 3)) + b).sign()
            own, own_bias = terms * (terms.sign() == sign[..., None, None]), b * (b.sign() == sign)
            if "epsilon" in rule:
                rest = b + 0.1 * sign
            elif "gamma" in rule:
                terms, rest = terms + (3 - 1.5 * k) * own, b + (3 - 1.5 * k) * own_bias
            elif "taylor" in rule and signed and not k:
                terms, rest = torch.einsum("kj,ba->kbja", a, w.square()), 0
            else:
                terms, rest = own, 0
            share = (relevance / (terms.sum((2, 3)) + rest)).nan_to_num(0, 0, 0)
            relevance = torch.einsum("kb,kbja->ja", share, terms)
        torch.testing.assert_close(item.node_scores, relevance.norm(dim=1)[item.nodes])


@PROBES
def test_each_layers_edges_carry_all_the_relevance(fuse):
    model, data = without_biases(zoo.net(["gcn_plain"] * 2)), zoo.random_graph(12, 30)
    found = gnnxbench.explain(model, data, "lrp:over=edges,reduce=sum", fuse=fuse)
    totals = torch.stack([item.edge_scores.sum() for item in found])
    torch.testing.assert_close(totals, 2 * model(data.x, data.edge_index).amax(1))


@PROBES
def test_a_binary_output_and_sparse_features(fuse):
    model = zoo.seeded(lambda: gnn.GAT(200, 8, 2, 1, bias=False))
    data = zoo.random_graph(12, 30, width=200)
    data.x = (data.x - 2).relu()
    assert Features(data.x).sparse
    options = {"mode": "binary_classification", "return_type": "raw", "fuse": fuse}
    found = gnnxbench.explain(model, data, "lrp:rule=zplus,reduce=sum", **options)
    totals = torch.stack([item.node_scores.sum() for item in found])
    torch.testing.assert_close(totals, model(data.x, data.edge_index)[:, 0].abs())
    assert all((item.node_scores > -1e-6).all() for item in found)


@PROBES
@pytest.mark.parametrize("rule", RULES[1:])
def test_only_the_winners_of_a_maximum_get_relevance(rule, fuse):
    data = zoo.undirected([(0, leaf) for leaf in range(1, 20)], 20)
    nodes = zoo.net(["graph_max"], (4, 6), step="elu")
    item = gnnxbench.explain(nodes, data, rule, [0], fuse=fuse)[0]
    assert item.node_scores.nonzero().flatten().tolist() == [
        0,
        *(data.x[1:].argmax(0) + 1).unique(),
    ]
    data.edge_index = data.edge_index[:, :1]
    graphs = zoo.net(["graph"], (4, 3), step="none", pool="max")
    winners = {*graphs.convs[0](data.x, data.edge_index).argmax(0).tolist(), 0}
    item = gnnxbench.explain(graphs, [data], rule, fuse=fuse)[0]
    assert set() < {*item.node_scores.nonzero().flatten().tolist()} <= winners


@pytest.mark.parametrize(
    "make",
    [
        lambda: gnn.ChebConv(4, 3, 2, bias=False),
        lambda: gnn.LEConv(4, 3, bias=False),
        lambda: gnn.EdgeConv(nn.Linear(8, 3, bias=False)),
    ],
    ids=["negative_coefficients", "subtraction", "both_and_a_maximum"],
)
def test_the_positive_rule_in_layers_with_negative_terms(make):
    model, data = zoo.seeded(make), zoo.random_graph(12, 30)
    data.x = data.x.abs()
    logits = model(data.x, data.edge_index).amax(1)
    for item in gnnxbench.explain(model, data, "lrp:rule=zplus,reduce=sum"):
        assert item.node_scores.sum() == pytest.approx(logits[item.target].item(), abs=1e-5)
        assert (item.node_scores * logits[item.target] > -1e-6).all()


def test_relevance_passes_a_norm_that_divides():
    def body(m, x, e):
        return m.b(m.a(x, e)).relu().sum(0, keepdim=True)

    model = zoo.seeded(lambda: Written(body, a=gnn.GCNConv(4, 3, bias=False), b=gnn.PairNorm()))
    data = zoo.random_graph(12, 30)
    item = gnnxbench.explain(model, [data], "lrp:reduce=sum")[0]
    assert item.node_scores.sum() == pytest.approx(
        model(data.x, data.edge_index).max().item(), 1e-4
    )


@PROBES
@pytest.mark.parametrize("ending", [lambda z: z.sigmoid().squeeze(-1), lambda z: z.sigmoid()[:, 0]])
def test_relevance_starts_from_the_logit_behind_a_reshaped_probability(ending, fuse):
    model = zoo.seeded(
        lambda: Written(lambda m, x, e: ending(m.a(x, e)), a=gnn.GCNConv(4, 1, bias=False))
    )
    data, head = zoo.random_graph(12, 30), {"mode": "binary_classification", "return_type": "probs"}
    found = gnnxbench.explain(model, data, "lrp:reduce=sum", fuse=fuse, **head)
    totals = torch.stack([item.node_scores.sum() for item in found])
    torch.testing.assert_close(totals, model.a(data.x, data.edge_index)[:, 0].abs())
