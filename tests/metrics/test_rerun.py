"""The metrics that run the explainer again."""

import pytest
import torch
import torch.nn.functional as F
from scipy.stats import spearmanr
from torch import nn
from torch_geometric import nn as gnn

import gnnxbench
from gnnxbench.explainers.structure import Distance
from gnnxbench.metrics.rerun import Sanity, Stability, redrawn
from tests import zoo
from tests.engine.test_binding import Written
from tests.test_cases import input_case, snapshot

TARGETS = [0, 3, 7, 12]


def mean(bound, explainer, metric):
    return bound.score(bound.explain(explainer, TARGETS), metric).mean().item()


@pytest.mark.parametrize("kind", [Stability, Sanity])
@pytest.mark.parametrize("over", ["nodes", "edges"])
def test_agreement_is_spearmans_with_ties(over, kind):
    model, data = zoo.net(), zoo.random_graph(20, 35)
    bound, generator = gnnxbench.bind(model, data), torch.Generator().manual_seed(0)
    first, *others = (
        bound.from_scores(
            TARGETS, *(torch.randint(4, (4, n), generator=generator) for n in (20, data.num_edges))
        )
        for _ in range(3)
    )
    queue = iter(others)
    values = kind(over=over, samples=2).rerun(first, lambda *_: next(queue), model, data, 0)
    key = f"{over[:-1]}_scores"
    expected = [
        sum(spearmanr(getattr(first[k], key), getattr(each[k], key)).statistic for each in others)
        / 2
        for k in range(4)
    ]
    assert values.tolist() == pytest.approx(expected)


def test_scores_that_rank_nothing_have_no_agreement():
    bound = gnnxbench.bind(zoo.net(), zoo.fork())
    found = bound.explain(lambda model, data, target: torch.ones(6))
    assert bound.score(found, [Stability(), Sanity()]).isna().all(axis=None)


def test_a_method_that_ignores_the_model_fails_sanity():
    model, data = zoo.net(("graph", "graph")), zoo.random_graph(40, 120)
    before, state = snapshot(model), torch.get_rng_state()
    bound = gnnxbench.bind(model, data)
    assert mean(bound, Distance(), Sanity(over="nodes")) == pytest.approx(1)
    assert abs(mean(bound, "gradients:over=edges,reduce=sum", Sanity())) < 0.3
    assert snapshot(model) == before
    assert torch.equal(torch.get_rng_state(), state)


def test_every_weight_is_redrawn_by_the_key_even_without_reset_parameters():
    model = zoo.seeded(lambda: Written(None, own=nn.Parameter(3 + torch.randn(50, 50))))
    first, again, other = (redrawn(model, key) for key in (1, 1, 2))
    for old, a, b, c in zip(*(m.parameters() for m in (model, first, again, other)), strict=True):
        assert torch.equal(a, b)
        assert (a != old).all()
        assert (a != c).all()
    assert [first.own.mean(), first.own.std()] == pytest.approx([3, 1], abs=0.1)
    for share in (0.36, 1):
        pair = torch.stack([model.own.flatten(), redrawn(model, 1, share).own.flatten()])
        assert pair.corrcoef()[0, 1].item() == pytest.approx((1 - share) ** 0.5, abs=0.06)


def test_a_model_without_weights_has_no_sanity():
    model = Written(lambda m, x, e: m.a(x, e), a=gnn.GINConv(nn.Identity()), b=nn.Identity())
    assert not gnnxbench.bind(model, zoo.fork()).applies(Sanity())


@pytest.mark.parametrize("kind", ["float64", "ids", "columns_of_ids", "constant", "counts"])
def test_stability_falls_with_the_noise(kind):
    model, data = input_case(kind)
    if kind == "constant":
        data.x = torch.ones_like(data.x)
    if kind == "counts":  # integers that the model takes as they are
        data.x = (3 * data.x).long()
    x, bound = data.x.clone(), gnnxbench.bind(model, data)
    spec = "gradients:over=edges,reduce=sum"
    none, small, large = (mean(bound, spec, Stability(noise=noise)) for noise in (0, 0.05, 3))
    assert none == pytest.approx(1)
    assert none > small > 0.9 > large
    assert torch.equal(data.x, x)


def test_the_noise_is_a_share_of_each_columns_deviation():
    data = zoo.random_graph(2000, 10)
    data.x = data.x * torch.tensor([1, 100, 0, 0]) + torch.tensor([50, 0, 2, 0])
    noisy = Stability().changed(zoo.net(), data, 0)[1]
    assert (noisy.x - data.x).std(0).tolist() == pytest.approx([0.05, 5, 0.1, 0], rel=0.1)


def test_integers_without_a_table_have_no_stability():
    model = zoo.seeded(lambda: Written(lambda m, x, e: m.a(F.one_hot(x, 4).float(), e)))
    bound = gnnxbench.bind(model, zoo.fork().update({"x": torch.arange(6) % 4}))
    with pytest.raises(gnnxbench.Unsupported, match="encode the features"):
        bound.score(bound.explain("gradients"), Stability())


def test_stability_leaves_out_the_samples_that_change_the_class():
    model, data = zoo.net(), zoo.fork()
    found, again = (gnnxbench.explain(model, data, "random", [1, 2]) for _ in range(2))
    again.tensors["predicted"][0] += 1
    values = Stability().rerun(found, lambda *_: again, model, data, 0)
    assert values.tolist() == pytest.approx([torch.nan, 1], nan_ok=True)
