"""Fitted explainers, against PyG and against their formulas on plain PyG."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, PGExplainer
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

import gnnxbench
from gnnxbench.engine import Edit
from tests import zoo
from tests.engine.test_binding import Written

PROBES = pytest.mark.parametrize("fuse", [True, False], ids=["fused", "module"])
SHORT = ["pgexplainer:epochs=3", "graphmask:epochs=2", "dnx:epochs=20", "fastdnx:epochs=20"]


@PROBES
def test_pgexplainer_takes_pygs_steps(fuse, monkeypatch):
    """On a tree that leads to the target, since PyG also regularises the rim."""
    model, data = zoo.net(step="elu"), zoo.random_graph(15, 22)
    data.edge_index = (torch.stack([torch.arange(1, 15), torch.arange(14) // 3]) + 4) % 15
    bound = gnnxbench.bind(model, data, fuse=fuse)
    first = bound.fit("pgexplainer:epochs=0", [4]).weights
    algorithm = PGExplainer(6, 0.01)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    theirs = Explainer(model, algorithm, "phenomenon", config, edge_mask_type="object")
    algorithm.mlp.load_state_dict(
        {
            "0.weight": first["first"].transpose(0, 1).flatten(1),
            "0.bias": first["bias"],
            "2.weight": first["last"][None],
            "2.bias": first["offset"],
        }
    )
    monkeypatch.setattr(torch, "rand_like", lambda like: torch.full_like(like, 0.5))
    arguments = {"target": bound.predict(), "index": 4}
    for epoch in range(6):
        algorithm.train(epoch, model, data.x, data.edge_index, **arguments)
    fitted = bound.fit("pgexplainer:epochs=6,lr=0.01,noise=false", [4])
    item = bound.explain(fitted, [4])[0]
    expected = theirs(data.x, data.edge_index, **arguments).edge_mask[item.edges]
    torch.testing.assert_close(item.edge_scores.float(), expected, atol=1e-4, rtol=0)
    assert not torch.allclose(fitted.weights["last"], first["last"], atol=0.01)


@PROBES
@pytest.mark.parametrize("layer", ["gcn", "gat_heads", "graph"])
def test_scales_by_layer_with_a_baseline(layer, fuse):
    model, data = zoo.net([layer] * 2), zoo.random_graph(15, 22)
    probe = next(gnnxbench.bind(model, data, fuse=fuse).binding.probes(torch.tensor([4]), 0))
    generator = torch.Generator().manual_seed(0)
    scales = torch.rand(2, data.num_edges, generator=generator)
    scales[:, ~torch.isin(torch.arange(data.num_edges), probe.field.edges)] = 1
    vectors = [torch.randn(w, generator=generator) for w in ((8, 6), (4, 8))[layer == "graph"]]
    for conv, scale, vector in zip(model.convs, scales, vectors, strict=True):

        def replace(conv, inputs, message, scale=scale, vector=vector):
            z = F.pad(scale, (0, len(message) - len(scale)), value=1)[:, None]
            return (z * message.flatten(1) + (1 - z) * vector).view_as(message)

        conv.register_message_forward_hook(replace)
    if layer == "graph":  # its linear map comes after the messages
        vectors = [c.lin_rel.weight @ v for c, v in zip(model.convs, vectors, strict=True)]
    found = probe(Edit(scale=list(scales[:, None, probe.field.edges]), baseline=vectors))
    torch.testing.assert_close(found.outputs[0, 0], model(data.x, data.edge_index)[4])


def test_graphmask_keeps_the_messages_that_the_model_needs():
    """The model reports the colour of a node's one coloured neighbour, among five."""
    generator = torch.Generator().manual_seed(0)
    x = torch.zeros(360, 3)
    x[:60, 2] = x[120:, 2] = 1
    x[torch.arange(60, 120), torch.randint(2, (60,), generator=generator)] = 1
    data = Data(x=x, edge_index=torch.stack([torch.arange(60, 360), torch.arange(300) % 60]))
    model = Written(lambda m, x, e: 8 * m.a(x, e)[:, :2], a=gnn.GINConv(torch.nn.Identity()))
    fitted = gnnxbench.fit(model, data, "graphmask:epochs=100,hard=true", range(60))
    for item in gnnxbench.explain(model, data, fitted, range(60)):
        assert item.edge_scores.tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("constant", [False, True])
def test_dnx_equals_its_formulas(constant):
    model, data = zoo.net().double(), zoo.random_graph(15, 22)
    data.x = torch.ones(15, 4).double() if constant else data.x.double()
    x = F.one_hot(data.edge_index[1].bincount(minlength=15)).double() if constant else data.x
    edges, weights = gcn_norm(data.edge_index, num_nodes=15, dtype=torch.float64)
    s = to_dense_adj(edges, edge_attr=weights)[0].T.matrix_power(2)
    w, b = (torch.zeros(*shape).double().requires_grad_() for shape in ((x.size(1), 3), (3,)))
    wanted = model(data.x, data.edge_index).softmax(1).detach()

    def minimise(parameters, loss, steps, **options):
        optimiser = torch.optim.Adam(parameters, **options)
        for _ in range(steps):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()

    minimise([w, b], lambda: F.cross_entropy(s @ x @ w + b, wanted), 30, lr=0.2, weight_decay=5e-6)
    fast, slow = (
        gnnxbench.explain(model, data, f"{n}:epochs=30", [4])[0] for n in ("fastdnx", "dnx")
    )
    terms = (s[4, :, None] * (x @ w)).detach()[fast.nodes]
    torch.testing.assert_close(fast.node_scores, terms @ terms.sum(0))
    theta = torch.zeros(len(terms)).double().requires_grad_()
    minimise([theta], lambda: F.mse_loss((theta / 5).softmax(0) @ terms, terms.sum(0)), 100, lr=0.1)
    torch.testing.assert_close(slow.node_scores, (theta / 5).softmax(0))


@pytest.mark.parametrize("spec", SHORT)
def test_a_fitted_explainer_is_saved_and_serves_other_graphs(spec, tmp_path):
    model, data, other = zoo.net(), zoo.random_graph(15, 22), zoo.random_graph(9, 12, seed=1)
    fitted = gnnxbench.fit(model, data, spec, seed=3)
    zoo.assert_same(*(gnnxbench.explain(model, data, each, seed=3) for each in (fitted, spec)), 0)
    fitted.save(tmp_path / "fitted")
    loaded = gnnxbench.Learned.load(tmp_path / "fitted")
    assert loaded == fitted
    zoo.assert_same(*(gnnxbench.explain(model, other, each) for each in (fitted, loaded)), 0)
    with pytest.raises(gnnxbench.InputError, match="another shape"):
        gnnxbench.explain(zoo.net(widths=(5, 8, 7)), zoo.random_graph(9, 12, 5), loaded)


@pytest.mark.parametrize("spec", SHORT)
def test_fitting_ignores_labels_and_ground_truth(spec):
    model, data = zoo.net(), zoo.random_graph(15, 22)
    plain = gnnxbench.explain(model, data, spec)
    data.y = torch.arange(15) % 3
    zoo.assert_same(gnnxbench.explain(model, zoo.with_truth(data), spec), plain, 0)


def test_only_learned_explainers_are_fitted(tmp_path):
    with pytest.raises(gnnxbench.InputError, match="learns nothing"):
        gnnxbench.fit(zoo.net(), zoo.fork(), "gradients")
    gnnxbench.explain(zoo.net(), zoo.fork(), "random").save(tmp_path / "found")
    with pytest.raises(gnnxbench.InputError, match="no file of a fitted explainer"):
        gnnxbench.Learned.load(tmp_path / "found")
