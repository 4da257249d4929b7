"""Inputs that break other explainers. Each test runs over the whole registry where it applies."""

import copy
import random
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch_geometric import nn as gnn
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToSparseTensor

import gnnxbench
from gnnxbench import Explanations, InputError, Unsupported
from gnnxbench.engine import Edit, Probe, draws, evaluation
from gnnxbench.engine.head import Head
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.attention import Attending
from gnnxbench.metrics import METRICS
from tests import zoo
from tests.engine.test_binding import Written
from tests.zoo import fit_for

# Every explainer at its defaults but for length, and the options that take another path.
SHORT = {
    "gnnexplainer": ":epochs=8",
    "smoothgrad": ":samples=8",
    "integrated_gradients": ":steps=8",
    "pgexplainer": ":epochs=2",
    "graphmask": ":epochs=1",
    "dnx": ":epochs=3,steps=3",
    "fastdnx": ":epochs=3",
    "shapley": ":samples=32",
    "subgraphx": ":max_nodes=2,rollouts=2,candidates=2,samples=4",
    "zorro": ":samples=8,candidates=2",
    "pgm_explainer": ":samples=16",
}
SPECS = [
    *(name + SHORT.get(name, "") for name in EXPLAINERS if not EXPLAINERS.load(name).model_level),
    "integrated_gradients:steps=8,over=edges",
    "smoothgrad:samples=8,over=edges",
    "gradcam:form=pooled",
    "chefer:form=lrp",
    "gnnexplainer:epochs=8,node_mask=attributes",
]
NODE_SPECS = [
    spec for spec in SPECS if zoo.explain_or_none(fit_for(spec, zoo.net()), zoo.fork(), spec, [0])
]
STOCHASTIC = (
    *("random", "smoothgrad", "gnnexplainer", "pgexplainer", "graphmask"),
    *("shapley", "subgraphx", "zorro", "pgm_explainer"),
)
# Every metric but those that rerun the explainer or need documents, for a model without attention.
MEASURES = [
    name + {"delta": ":erase=delete", "erase": ":over=edges"}.get(name[:5], "")
    for name in METRICS
    if METRICS.load(name).by_default
]
EDGE_FIDELITIES = ["fidelity_plus", "fidelity_minus", "characterization"]
FIDELITIES = ["integrated_fidelity", "rdt_fidelity", *EDGE_FIDELITIES]
RANKING = [name for name in MEASURES if not name.startswith(("delta", "sparsity"))]
BOTH_PROBES = pytest.mark.parametrize("fuse", [True, False], ids=["fused", "module"])


def same_scores(first, second):
    np.testing.assert_allclose(first.to_numpy(), second.to_numpy(), atol=1e-5)


@BOTH_PROBES
@pytest.mark.parametrize("spec", NODE_SPECS)
def test_01_targets_do_not_affect_each_other(spec, fuse):
    model, data = zoo.tasks()["node"]
    model = fit_for(spec, model)
    bound = gnnxbench.bind(model, data, fuse=fuse)
    alone = {target: bound.explain(spec, [target]) for target in (0, 2)}
    for memory in ("1GiB", 20_000, 1):
        bound = gnnxbench.bind(model, data, fuse=fuse, memory=memory)
        for targets in ([0, 2], [2, 0], [2, 2, 0, 2]):
            zoo.assert_same(bound.explain(spec, targets), [alone[each][0] for each in targets])


@pytest.mark.parametrize("task", ["node", "graph"])
@pytest.mark.parametrize("metric", MEASURES)
def test_01_nor_do_their_scores(metric, task):
    model, data = zoo.tasks()[task]
    found = gnnxbench.explain(model, data, "random", [2, 0, 2])
    together = gnnxbench.score(model, data, found, metric)
    same_scores(together, gnnxbench.score(model, data, found, metric, memory=30_000))
    if not METRICS.create(metric).pooled:
        same_scores(together.iloc[1:2], gnnxbench.score(model, data, found[1:2], metric))


@BOTH_PROBES
@pytest.mark.parametrize("spec", SPECS)
def test_02_graphs_of_unequal_size(spec, fuse):
    model, graphs = zoo.tasks()["graph"]
    model = fit_for(spec, model)
    alone = [gnnxbench.explain(model, graphs, spec, [each], fuse=fuse)[0] for each in range(3)]
    zoo.assert_same(gnnxbench.explain(model, graphs, spec, fuse=fuse), alone)
    assert [item.nodes.tolist() for item in alone] == [[*range(n)] for n in (2, 7, 30)]


@BOTH_PROBES
@pytest.mark.parametrize("spec", NODE_SPECS)
def test_03_the_field_is_exact(spec, fuse):
    model, data = zoo.net(), zoo.fork()
    whole = fit_for(spec, model)
    bound = gnnxbench.bind(whole, data, fuse=fuse)
    outputs = next(bound.binding.probes(torch.tensor([0]), 0)).clean.outputs
    torch.testing.assert_close(outputs[0, 0], whole(data.x, data.edge_index)[0])
    model.convs[0].bias.data.fill_(-100)  # every first ReLU is dead
    item = gnnxbench.explain(whole, data, spec, [0], fuse=fuse)[0]
    nodes, edges = [0, 1, 2], [[0, 1], [1, 0], [2, 1]]
    if spec == "kedge":  # the gates into node 2 are in its degree
        nodes, edges = [*nodes, 3, 5], sorted([*edges, [1, 2], [3, 2], [5, 2]])
    assert item.nodes.tolist() == nodes
    assert data.edge_index[:, item.edges].T.tolist() == edges


def snapshot(model):
    hooks = [
        {key: repr(value) for key, value in vars(module).items()} for module in model.modules()
    ]
    return hooks, [(p.requires_grad, p.grad, p.tolist()) for p in model.parameters()]


@BOTH_PROBES
@pytest.mark.parametrize("layers", [("graph", "gcn"), ("gat", "supergat")])
def test_04_an_interrupted_explainer_leaves_no_trace(layers, fuse, monkeypatch):
    model, graphs = zoo.net(layers, pool="attention"), zoo.tasks()["graph"][1]
    model.convs[1].cached = True
    model = zoo.with_gates(model)
    before = snapshot(model.train())
    expected = {spec: zoo.explain_or_none(model, graphs, spec, None, fuse=fuse) for spec in SPECS}
    specs = [spec for spec in SPECS if expected[spec]]
    assert specs == SPECS or "gat" not in layers
    bound = gnnxbench.bind(model, graphs, fuse=fuse)

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    for first, second in zip(specs, [*specs[1:], specs[0]], strict=True):
        with monkeypatch.context() as patch:
            patch.setattr(Probe, "_result", interrupt)
            patch.setattr(Head, "predict", interrupt)
            patch.setattr(gnn.MessagePassing, "aggregate", interrupt)
            patch.setattr(evaluation, "propagate", interrupt)
            with pytest.raises(KeyboardInterrupt):
                bound.explain(first)
        for spec in (second, first):
            zoo.assert_same(bound.explain(spec), expected[spec], 0)
    assert snapshot(model) == before


@BOTH_PROBES
@pytest.mark.parametrize("layer", ["gcn", "gat", "graph"])
@pytest.mark.parametrize("spec", NODE_SPECS)
def test_05_each_score_belongs_to_its_column(spec, layer, fuse):
    model, data = fit_for(spec, zoo.net([layer] * 2)), zoo.fork()
    extra = torch.tensor([[1, 2, 2, 1], [1, 2, 2, 2]])
    data.edge_index = torch.cat([extra, data.edge_index], 1)
    order = torch.randperm(14, generator=torch.Generator().manual_seed(1))
    shuffled = Data(x=data.x, edge_index=data.edge_index[:, order])

    def by_ends(graph, **options):
        item = gnnxbench.explain(model, graph, spec, [2], **options)[0]
        ends = graph.edge_index[:, item.edges].T.tolist()
        return torch.tensor(
            sorted([*e, s] for e, s in zip(ends, item.edge_scores.tolist(), strict=True))
        )

    torch.testing.assert_close(by_ends(shuffled, fuse=fuse), by_ends(data), atol=1e-5, rtol=0)


@BOTH_PROBES
def test_05_a_self_loop_gets_the_gradient_of_its_own_message(fuse):
    model, data = zoo.net(["gcn"], (4, 6), step="none"), zoo.fork()
    loops = torch.arange(6).expand(2, -1)  # as many as the layer adds, which misleads PyG
    data.edge_index = torch.cat([loops, data.edge_index], 1)
    item = gnnxbench.explain(model, data, "gradients:over=edges,reduce=sum", [2], fuse=fuse)[0]
    source, degree = data.edge_index[0, item.edges], data.edge_index[1].bincount()
    messages = model.convs[0].lin(data.x)[source] / (degree[source] * degree[2]).sqrt()[:, None]
    torch.testing.assert_close(item.edge_scores, messages @ model.head.weight[item.predicted])


@BOTH_PROBES
@pytest.mark.parametrize("layer", [*zoo.FAMILIES, "graph_max"])
@pytest.mark.parametrize("edges", [[], [(0, 1)], [(0, 1), (1, 2), (3, 2)]], ids=str)
def test_06_tiny_and_directed_graphs(edges, layer, fuse):
    data = Data(x=zoo.fork().x, edge_index=torch.tensor(edges).long().view(-1, 2).T)
    data.edge_mask = torch.arange(len(edges)) == 0
    for spec in SPECS:
        pool = "attention" if spec == "pool_attention" else "max"
        model = fit_for(spec, zoo.net([layer] * 2, pool=pool))
        item = gnnxbench.explain(model, [data], spec, fuse=fuse)[0]
        assert item.edge_scores.shape == (len(edges),)
    for spec in NODE_SPECS:
        nodes = gnnxbench.bind(fit_for(spec, zoo.net([layer] * 2)), data, fuse=fuse)
        assert nodes.explain(spec, [5])[0].node_scores.shape == (1,)
        found = nodes.explain(spec, [0, 1, 2, 5])
        assert found.finite.all()
        assert [len(item.edge_scores) for item in found] == [
            0,
            min(len(edges), 1),
            len(edges) // 3 * 3,
            0,
        ]
    for targets in (found, found[3:]):
        table = nodes.score(targets, MEASURES)
        assert table.loc[5].dropna().index.tolist() == ["integrated_fidelity", "rdt_fidelity"]
    assert nodes.score(found, "fidelity_plus").count().item() == (len(edges) + 1) // 2


@BOTH_PROBES
@pytest.mark.parametrize("spec", SPECS)
def test_07_the_seed_alone_decides(spec, fuse):
    model, graphs = zoo.tasks()["graph"]
    model = fit_for(spec, model)

    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    def run(seed):
        before = states()
        found = gnnxbench.explain(model, graphs, spec, seed=seed, fuse=fuse)
        table = gnnxbench.score(model, graphs, found, FIDELITIES[1:], seed=seed, fuse=fuse)
        assert states() == before
        torch.rand(3), np.random.rand(), random.random()
        return found, table

    first, again, other = run(5), run(5), run(6)
    zoo.assert_same(first[0], again[0], 0)
    assert first[1].equals(again[1])
    stochastic = spec.startswith(STOCHASTIC)
    assert torch.equal(first[0][2].edge_scores, other[0][2].edge_scores) != stochastic


@pytest.mark.parametrize("bits", [0, -1], ids=["lowest", "highest"])
@pytest.mark.parametrize("spec", SPECS)
def test_08_extreme_draws(spec, bits, monkeypatch):
    model, graphs = zoo.tasks()["graph"]
    model = fit_for(spec, model)
    monkeypatch.setattr(draws, "_mix", lambda z: z.fill_(bits))
    found = gnnxbench.explain(model, graphs, spec)
    assert found.finite.all()
    if spec == "random":
        assert found[2].edge_scores.unique().tolist() == [1 - 2**-24 if bits else 2**-24]


@pytest.mark.parametrize("factor", [1e-6, 100])
@pytest.mark.parametrize("ending", zoo.ENDINGS)
@pytest.mark.parametrize("spec", [*SPECS, "gnnexplainer:epochs=8,lr=100"])
def test_08_extreme_parameters_and_logits(spec, ending, factor):
    model, graphs = (
        zoo.net(["gat", "gatv2"], pool="attention", ending=ending),
        zoo.tasks()["graph"][1],
    )
    model = fit_for(spec, model)
    for parameter in model.parameters():
        parameter.data *= factor
    found = gnnxbench.explain(model, graphs, spec)
    assert found.finite.all()
    assert gnnxbench.score(model, graphs, found, FIDELITIES[1:]).abs().le(1).all(axis=None)


@pytest.mark.parametrize("pool", [None, "sum"])
@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize("layer", zoo.FAMILIES)
def test_09_every_depth_and_layer(layer, depth, pool):
    model, data = zoo.net([layer] * depth, (4, 10, 6, 12, 2)[: depth + 1], pool=pool), zoo.fork()
    bound = gnnxbench.bind(model, [data] if pool else data)
    assert bound.engine == "fused"
    for spec in SPECS:
        try:
            EXPLAINERS.create(spec).check(bound.binding)
        except Unsupported:
            lacking = isinstance(EXPLAINERS.create(spec), Attending) and "gat" not in layer
            assert (
                lacking
                or spec in ("kedge", "knode", "pool_attention")
                or ("cam" in spec and not pool)
            )
            continue
        found = bound.explain(spec, [0])
        assert found.finite.all()
        assert len(found[0].node_scores) == (6 if pool else [2, 3, 5, 6][depth - 1])


@BOTH_PROBES
def test_10_only_the_order_of_scores_counts(fuse):
    model, data = zoo.net(), zoo.with_truth(zoo.random_graph(20, 35))
    bound = gnnxbench.bind(model, data, fuse=fuse)
    s = torch.rand(3, 20 + data.num_edges, generator=torch.Generator().manual_seed(0))
    found = [bound.from_scores([0, 3, 7], t[:, :20], t[:, 20:]) for t in (s, 10 * s, s - 5)]
    tables = [bound.score(each, RANKING) for each in found]
    assert tables[0].equals(tables[1])
    assert tables[0].equals(tables[2])
    nothing = ["fidelity_minus:fraction=1", "fidelity_minus:k=999", "fidelity_plus:k=0"]
    assert (bound.score(found[0], nothing) == 0).all(axis=None)


@pytest.mark.parametrize("positives", [slice(5), slice(95, None)])
def test_11_equal_scores(positives):
    model, data = zoo.net(pool="sum"), zoo.undirected([(k, k + 1) for k in range(50)], 51)
    data.edge_mask = torch.zeros(100)
    data.edge_mask[positives] = 1
    found = Explanations.from_scores(model, [data], [0], edge_scores=torch.ones(1, 100))
    table = gnnxbench.score(model, [data], found, ["auroc", "average_precision"])
    assert table.loc[0].tolist() == pytest.approx([0.5, 0.05])


def test_12_true_random_and_inverted_masks():
    """The model sums a feature that only the motif's nodes have, over the motif's edges."""
    graphs = []
    for seed in range(20):
        base = zoo.random_graph(20, 30, seed=seed).edge_index + 5
        motif = zoo.undirected([(k, (k + 1) % 5) for k in range(5)], 5).edge_index
        marked = torch.arange(25) < 5
        data = Data(x=marked[:, None].float(), edge_index=torch.cat([motif, base], 1))
        data.edge_mask, data.node_mask = marked[data.edge_index].all(0), marked
        graphs.append(data)

    def count(model, x, edge_index):
        pairs = (model.a(x, edge_index) * x).sum(0, keepdim=True)
        return torch.cat([pairs - 9.5, 0 * pairs], 1)

    bound = gnnxbench.bind(Written(count, a=gnn.GINConv(nn.Identity(), eps=-1)), graphs)
    nodes, edges = ([data[key].float() for data in graphs] for key in ("node_mask", "edge_mask"))
    true = bound.from_scores(None, nodes, edges)
    inverted = bound.from_scores(None, [-each for each in nodes], [-each for each in edges])
    for name in RANKING:
        spec = name + (":fraction=0.7" if name in FIDELITIES[1:] else "")
        sign = 1 if METRICS.create(spec).higher_is_better else -1
        means = [
            sign * bound.score(f, spec).mean().item()
            for f in (true, bound.explain("random"), inverted)
        ]
        assert means[0] > means[1] > means[2], spec


def test_13_the_truth_is_the_targets_own_house():
    house = torch.tensor([(0, 1), (1, 2), (2, 3), (3, 0), (4, 0), (4, 1)])
    joints = [(10, 11), (10, 0), (11, 5)]
    data = zoo.undirected(house.tolist() + (house + 5).tolist() + joints, 12)
    data.node_mask = torch.arange(12) < 10
    data.edge_mask = data.node_mask[data.edge_index].all(0)
    own = (torch.arange(12) < 5).float()
    model = zoo.net(["gcn"] * 4, [4] * 5)
    found = Explanations.from_scores(model, data, [0], [own], [own[data.edge_index].prod(0)])
    assert 6 in found[0].nodes
    for name in ("auroc", "average_precision"):
        specs = [name, f"{name}:over=nodes", f"{name}:own=false"]
        edges, nodes, any_house = gnnxbench.score(model, data, found, specs).loc[0]
        assert edges == nodes == 1 > any_house


class Largest(TorchDispatchMode):
    """Notes the size of the largest tensor that is made."""

    size = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor) and each.layout == torch.strided:
                self.size = max(self.size, each.untyped_storage().nbytes())
        return result


def test_14_a_hub_within_a_small_budget():
    data = zoo.undirected([(0, leaf) for leaf in range(1, 5001)], 5001)
    model, budget = zoo.net(["gcn"], (4, 4)), 32 * 2**20
    small, large = (gnnxbench.bind(model, data, memory=memory) for memory in (budget, "4GiB"))
    with Largest() as largest:
        found = small.explain("smoothgrad:samples=10000", [0])
        table = small.score(found, "rdt_fidelity:samples=10000")
    assert largest.size < budget / 8  # all draws at once would take 400 MB
    zoo.assert_same(found, large.explain("smoothgrad:samples=10000", [0]))
    same_scores(table, large.score(found, "rdt_fidelity:samples=10000"))


@BOTH_PROBES
@pytest.mark.parametrize("spec", NODE_SPECS)
def test_15_symmetric_edges(spec, fuse):
    model, data = fit_for(spec, zoo.net()), zoo.random_graph(20, 35)
    bound = gnnxbench.bind(model, data, fuse=fuse)
    found = bound.explain(spec + (",s" if ":" in spec else ":s") + "ymmetric=true", [3])
    item = found[0]
    score = dict(zip(map(tuple, item.ends.tolist()), item.edge_scores.tolist(), strict=True))
    assert any((j, i) in score for i, j in score)
    assert all(score.get((j, i), value) == value for (i, j), value in score.items())

    pairs = sorted(
        {tuple(sorted(edge)) for edge in score}, key=lambda e: score.get(e, score.get(e[::-1]))
    )
    order = {pair: place for place, pair in enumerate(pairs)}  # the same order, without ties
    places = torch.tensor([order.get(tuple(sorted(e)), -1) for e in data.edge_index.T.tolist()])
    specs = [f"fidelity_{side}:k=3,symmetric=true" for side in ("plus", "minus")]
    table = bound.score(bound.from_scores([3], edge_scores=[places]), specs)
    top = places >= len(pairs) - 3
    whole, *cut = (
        model(data.x, data.edge_index[:, keep]).softmax(1)[3, item.predicted].item()
        for keep in (slice(None), ~top, top | (places < 0))
    )
    assert table.loc[3].tolist() == pytest.approx([whole - each for each in cut], abs=1e-6)


class Inputs(nn.Module):
    def __init__(self, layer, embed=None):
        super().__init__()
        self.embed, self.a, self.b = embed or nn.Identity(), layer(4, 6), layer(6, 3)

    def forward(self, x, adj_t, edge_attr=None):
        extra = [] if edge_attr is None else [edge_attr]
        return self.b(self.a(self.embed(x), adj_t, *extra).tanh(), adj_t, *extra)


class Summed(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(5, 4) for _ in range(2))

    def forward(self, x):
        return sum(table(x[:, k]) for k, table in enumerate(self.tables))


def input_case(kind):
    data, generator = zoo.random_graph(20, 35), torch.Generator().manual_seed(0)
    layer, embed = gnn.SAGEConv if "sage" in kind else gnn.GCNConv, None
    weights = torch.rand(data.num_edges, 2, generator=generator)
    if "weights" in kind:
        data["edge_weight" if "sparse" in kind else "edge_attr"] = weights[:, 0]
    if kind == "attributes":
        data.edge_attr, layer = weights, partial(gnn.GATConv, edge_dim=2)
    if "sparse" in kind:
        data = ToSparseTensor(layout=torch.sparse_coo if "coo" in kind else torch.sparse_csr)(data)
    if kind == "float64":
        data.x = data.x.double()
    if kind == "int32":
        data.edge_index = data.edge_index.int()
    if kind in ("ids", "columns_of_ids"):
        data.x = torch.randint(5, (20,) if kind == "ids" else (20, 2), generator=generator)
        embed = partial(nn.Embedding, 5, 4) if kind == "ids" else Summed
    model = zoo.seeded(lambda: Inputs(layer, embed and embed()))
    return model.double() if kind == "float64" else model, data


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("kind", "engine"),
    [
        *((kind, "fused") for kind in ("weights", "float64", "int32", "ids", "columns_of_ids")),
        *((kind, "fused") for kind in ("sparse", "sparse_coo", "sparse_sage")),
        *((kind, "module") for kind in ("attributes", "sparse_weights", "sparse_weights_sage")),
    ],
)
def test_16_other_kinds_of_input(kind, engine):
    model, data = input_case(kind)
    bound = gnnxbench.bind(model, data)
    assert bound.engine == engine, bound.engine_reason
    x = model.embed(data.x).detach().requires_grad_()
    bare = copy.deepcopy(model)
    bare.embed = nn.Identity()
    outputs = bare(x, data.adj_t if "sparse" in kind else data.edge_index.long(), data.edge_attr)
    probe = next(bound.binding.probes(torch.arange(20), 0))
    unscaled = Edit(scale=x.new_ones(1, len(probe.field.edges)))
    torch.testing.assert_close(probe(unscaled).outputs[0], outputs)
    item = bound.explain("grad_input", [3])[0]
    (grad,) = torch.autograd.grad(outputs[3].max(), x)
    torch.testing.assert_close(item.node_scores, (grad * x).norm(dim=1)[item.nodes])
    module = gnnxbench.bind(model, data, fuse=False)
    for spec in NODE_SPECS:
        try:
            found = bound.explain(spec, [3, 7])
        except Unsupported:  # it reads a gate or attention
            continue
        zoo.assert_same(found, module.explain(spec, [3, 7]))
    same_scores(bound.score(found, FIDELITIES), module.score(found, FIDELITIES))


def ring(count):
    return torch.stack([torch.arange(count), torch.arange(count).roll(1)])


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x, e: x @ m.a.lin.weight.T,
        lambda m, x, e: (m.a(x, e), x * 2)[1],
        lambda m, x, e: m.a(x, e).detach(),
        lambda m, x, e: m.a(x, ring(len(x))),
        lambda m, x, e: m.a(x, e.flip(0)),
        lambda m, x, e: m.a(x, zoo.fork().edge_index),
        lambda m, x, e: m.a(x, torch.arange(len(x)).expand(2, -1)),
        lambda m, x, e: m.b(m.a(x, e), (x @ x.T > 0).nonzero().T),
    ],
    ids=[
        "ignores",
        "discards",
        "detaches",
        "builds",
        "turns",
        "stores",
        "only_loops",
        "builds_later",
    ],
)
def test_17_models_that_a_mask_cannot_reach(body):
    """Binding refuses them, and comes before any explainer."""
    with pytest.raises(Unsupported, match="mask does not reach the output"):
        gnnxbench.explain(zoo.seeded(lambda: Written(body)), zoo.fork(), "gradients", [0])


class Link(Written):
    def forward(self, x, edge_index, edge_label_index):
        return self.a(x, edge_index)[edge_label_index].prod(0).sum(1)


def changed(**attributes):
    return zoo.fork().update(attributes)


def hetero():
    data = HeteroData()
    data["paper"].x = zoo.fork().x
    return data


@pytest.mark.parametrize(
    ("model", "data", "targets", "error", "cause"),
    [
        (zoo.net(), changed(x=zoo.fork().x.log()), [0], InputError, "NaN"),
        (zoo.net(), changed(edge_index=torch.tensor([[0], [6]])), [0], InputError, "out of range"),
        (zoo.net(), changed(edge_index=torch.tensor([[-1], [0]])), [0], InputError, "out of range"),
        (zoo.net(), zoo.fork(), [6], InputError, "target 6 is out of range"),
        (zoo.net(), zoo.fork(), [-1], InputError, "target -1 is out of range"),
        (zoo.net(), zoo.fork(), [0.5], InputError, "node numbers"),
        (zoo.net(), zoo.fork(), [], InputError, "empty"),
        (zoo.net(), changed(x=torch.ones(6, 5)), [0], InputError, "feature width 5"),
        (zoo.net(), changed(x=None), [0], InputError, "node features"),
        (zoo.net(), [zoo.fork()], [0], InputError, "one Data"),
        (zoo.net(), hetero(), [0], Unsupported, "heterogeneous"),
        (Link(None), changed(edge_label_index=ring(6)), [0], Unsupported, "link prediction"),
        (
            Written(lambda m, x, e: m.a(x, e)[e].prod(0).sum(1)),
            zoo.fork(),
            [0],
            Unsupported,
            "link",
        ),
        (zoo.net(out=1), zoo.fork(), [0], InputError, "one output column.*mode="),
        (zoo.net(), changed(y=torch.ones(6)), [0], InputError, "y is float.*mode="),
        (zoo.net(), changed(y=torch.ones(6, 3).long()), [0], InputError, "several columns"),
    ],
)
def test_18_bad_input_names_its_cause(model, data, targets, error, cause):
    for spec in EXPLAINERS:
        with pytest.raises(error, match=cause):
            gnnxbench.explain(model, data, spec, targets)
