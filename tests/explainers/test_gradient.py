import copy

import pytest
import torch
from captum.attr import InputXGradient, IntegratedGradients, Saliency
from torch_geometric.explain.algorithm.utils import set_masks

import gnnxbench
from gnnxbench.engine.noise import POOL_BITS
from gnnxbench.explainers.gradient import GradInput
from tests import zoo

CAPTUM = {
    "gradients": lambda f, x, c: Saliency(f).attribute(x, target=c, abs=False),
    "grad_input": lambda f, x, c: InputXGradient(f).attribute(x, target=c),
    "integrated_gradients:steps=7": lambda f, x, c: IntegratedGradients(f).attribute(
        x, target=c, n_steps=7, method="riemann_middle", internal_batch_size=1
    ),
}


def with_options(spec, options):
    return f"{spec}{',' if ':' in spec else ':'}{options}"


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs.detach().to(ours), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("pool", [None, "mean"])
@pytest.mark.parametrize("layer", zoo.FAMILIES)
@pytest.mark.parametrize("spec", CAPTUM)
def test_equals_captum(spec, layer, pool, fuse):
    model, data = zoo.net([layer] * 2, pool=pool, ending="log"), zoo.random_graph(15, 22)
    bound = gnnxbench.bind(model, [data] if pool else data, fuse=fuse)
    assert bound.engine == ("fused" if fuse else "module")
    target = 0 if pool else 4

    def ours(options):
        return bound.explain(with_options(spec, options), [target])[0]

    def of_features(x):
        return model(x[0], data.edge_index)[None, target]

    def of_edges(scale):
        private = copy.deepcopy(model)
        set_masks(private, scale[0], data.edge_index, apply_sigmoid=False)
        return private(data.x, data.edge_index)[None, target]

    item = ours("reduce=l2")
    features = CAPTUM[spec](of_features, data.x[None].clone().requires_grad_(), item.predicted)[0]
    close(item.node_scores, features.norm(dim=1)[item.nodes])
    close(item.edge_scores, features.norm(dim=1)[data.edge_index[:, item.edges]].mean(0))
    close(ours("reduce=sum").node_scores, features.sum(1)[item.nodes])
    edges = CAPTUM[spec](
        of_edges, torch.ones(1, data.num_edges, requires_grad=True), item.predicted
    )
    close(ours("over=edges,reduce=sum").edge_scores, edges[0, item.edges])
    close(ours("over=edges").edge_scores, edges[0, item.edges].abs())


def test_smoothgrad_equals_captum_on_the_same_noise():
    model, data = zoo.net(step="elu"), zoo.random_graph(15, 22)
    bound = gnnxbench.bind(model, data)
    item = bound.explain("smoothgrad:samples=6,noise=0.2", [4], seed=3)[0]
    probe = next(bound.binding.probes(torch.tensor([4]), 3))
    pool = probe.features.pool(3, 0.2 * data.x.abs().max().item())
    saliency = Saliency(lambda x: model(x[0], data.edge_index)[None, 4])
    total = 0
    for rows in probe.draws("smoothgrad", "nodes").integers(slice(0, 6), POOL_BITS):
        x = data.x.index_add(0, probe.field.nodes, pool.rows[rows])
        total += saliency.attribute(x[None].requires_grad_(), target=item.predicted, abs=False)[0]
    close(item.node_scores, (data.x * total / 6).norm(dim=1)[item.nodes])


def test_smoothgrad_tends_to_the_mean_under_fresh_gaussian_noise():
    model, data = zoo.net(), zoo.fork()
    item = gnnxbench.explain(model, data, "smoothgrad:samples=20000,noise=0.5", [2])[0]
    noise = torch.randn(20000, 6, 4, generator=torch.Generator().manual_seed(0))
    x = (data.x + 0.5 * data.x.abs().max() * noise).requires_grad_()
    (grad,) = torch.autograd.grad(model(x, data.edge_index)[:, 2, item.predicted].mean(), x)
    expected = (data.x * grad.sum(0)).norm(dim=1)
    torch.testing.assert_close(item.node_scores, expected, atol=0.03 * expected.max(), rtol=0)
    unsmoothed = gnnxbench.explain(model, data, "grad_input", [2])[0].node_scores
    assert (unsmoothed - expected).abs().max() > 0.1 * expected.max()


@pytest.mark.parametrize("incident", ["mean", "sum", "max"])
def test_edge_scores_reach_nodes_through_incident_edges(incident):
    data = zoo.random_graph(8, 25, messy=True)
    item = gnnxbench.explain(zoo.net(), data, f"gradients:over=edges,incident={incident}", [1])[0]
    for node, score in zip(item.nodes, item.node_scores, strict=True):
        touching = (data.edge_index[:, item.edges] == node).any(0)
        close(score, getattr(torch, incident)(item.edge_scores[touching]))


@pytest.mark.parametrize("fuse", [True, False])
def test_a_subclass_may_give_only_its_factors(fuse):
    class Halfway(GradInput):
        def factors(self, probe, points):
            return torch.full((1, 1), 0.5)

    bound = gnnxbench.bind(zoo.net(), zoo.random_graph(20, 60), fuse=fuse)
    zoo.assert_same(bound.explain(Halfway()), bound.explain("integrated_gradients:steps=1"))
