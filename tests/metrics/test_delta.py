"""Single erasures against plain PyG, and the pooled statistics against SciPy and scikit-learn."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr
from sklearn.metrics import roc_auc_score
from torch_geometric.nn.conv import gat_conv
from torch_geometric.utils import k_hop_subgraph, softmax

import gnnxbench
from gnnxbench.metrics import pooling
from tests import zoo

NAMES = ["delta_pc", "delta_ne", "delta_p"]


def erased(model, data, ends, erase):
    """The probabilities of all nodes with the message between `ends` erased."""
    if erase == "delete":
        kept = (data.edge_index != torch.tensor(ends)[:, None]).any(0)
        return model(data.x, data.edge_index[:, kept]).double().softmax(1)
    messages = torch.cat([data.edge_index, torch.arange(data.num_nodes).expand(2, -1)], 1)
    kept = (messages != torch.tensor(ends)[:, None]).any(0)[:, None]

    def changed(logits, *args):
        return softmax(logits, *args) * kept if erase == "zero" else softmax(logits * kept, *args)

    with patch.object(gat_conv, "softmax", changed):
        return model(data.x, data.edge_index).double().softmax(1)


@torch.no_grad()
@pytest.mark.parametrize("fuse", [True, False], ids=["fused", "module"])
@pytest.mark.parametrize("erase", ["zero", "logit", "delete"])
def test_the_three_scores_equal_a_loop_over_edges(erase, fuse):
    model, data = zoo.net(["gat_heads", "gat"]), zoo.random_graph(25, 40)
    data.x *= 8
    bound = gnnxbench.bind(model, data, fuse=fuse, memory=200_000)
    found, whole, rows = (
        bound.explain("gatt"),
        model(data.x, data.edge_index).double().softmax(1),
        [],
    )
    every = [*map(tuple, data.edge_index.T.tolist()), *((k, k) for k in range(25))]
    after = {ends: erased(model, data, ends, erase) for ends in every}
    for item in found:
        scores = dict(zip(map(tuple, item.ends.tolist()), item.edge_scores.tolist(), strict=True))
        if erase != "delete":
            induced = k_hop_subgraph(item.target, 2, data.edge_index, num_nodes=25)[1]
            scores = dict.fromkeys(map(tuple, induced.T.tolist()), 0) | scores
            scores |= {
                (k, k): s
                for k, s in zip(item.nodes.tolist(), item.loop_scores.tolist(), strict=True)
            }
        for ends, score in scores.items():
            p, q = whole[item.target], after[ends][item.target]
            gain = (p * p.log() - q * q.log()).sum()
            rows.append([score, p.max() - q.max(), gain, p.argmax() != q.argmax()])
    score, confidence, entropy, flips = np.array(rows, dtype=float).T
    expected = (
        pearsonr(score, confidence)[0],
        pearsonr(score, entropy)[0],
        roc_auc_score(flips, score),
    )
    table = bound.score(found, [f"{name}:erase={erase}" for name in NAMES])
    np.testing.assert_allclose(
        table.dropna(), np.tile(expected, (len(table.dropna()), 1)), atol=1e-5
    )


@pytest.mark.parametrize("pool", [None, "max", "attention"])
@pytest.mark.parametrize(
    ("layers", "erase"),
    [
        *(("gcn sg_twice", erase) for erase in ("zero", "delete")),
        *(("graph_max sage gin", erase) for erase in ("zero", "delete")),
        *(("gatv2 supergat gat_mean", erase) for erase in ("zero", "logit", "delete")),
    ],
)
def test_recomputing_only_changed_rows_equals_the_module(layers, erase, pool):
    model = zoo.net(
        layers.split(), (4, 4, 4, 4)[: len(layers.split()) + 1], pool=pool, join="concat"
    )
    graphs = [zoo.random_graph(18, 30, seed=seed, messy=True) for seed in range(3)]
    for each in (model, zoo.gated(model)):
        fused, module = (
            next(
                gnnxbench.bind(each, graphs if pool else graphs[0], fuse=fuse).binding.probes(
                    torch.arange(3), 0
                )
            )
            for fuse in (True, False)
        )
        assert fused.binding.engine == "fused"
        if len(fused.field.edges) != len(module.field.edges):
            continue
        expected = module.effects(erase, loops=True).after.outputs
        assert not torch.allclose(expected, module.effects(erase, loops=True).before.outputs)
        for fused.chunk in (1, 1000):
            torch.testing.assert_close(fused.effects(erase, loops=True).after.outputs, expected)


@pytest.mark.parametrize("statistic", ["pearson", "auroc"])
def test_an_influence_is_the_derivative_in_a_pairs_weight(statistic):
    generator = torch.Generator().manual_seed(0)
    x = torch.randint(6, (40,), generator=generator).double()
    y = x + 3 * torch.randn(40, generator=generator) > 3

    def weighted(weights):
        if statistic == "auroc":
            return roc_auc_score(y, x, sample_weight=weights)
        covariance = np.cov(x, y.double(), aweights=weights)
        return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])

    value, influence = getattr(pooling, statistic)(x, y)
    assert value == pytest.approx(weighted(np.ones(40)))
    slopes = [(weighted(1 + 1e-6 * row) - value.item()) / 1e-6 for row in np.eye(40)]
    np.testing.assert_allclose(influence, slopes, atol=1e-6)


def test_shares_average_to_the_pooled_value_and_constant_scores_are_undefined():
    bound = gnnxbench.bind(zoo.net(["gat"] * 2), zoo.random_graph(25, 60))
    found = bound.explain("gatt")
    shares, pooled = bound.measure(found, NAMES[0]).values, bound.score(found, NAMES[0])
    assert shares.mean().item() == pytest.approx(pooled.iloc[0].item())
    assert shares.std().item() > 0
    flat = bound.from_scores(None, node_scores=torch.full((25, 25), 0.1))
    assert bound.score(flat, NAMES[0]).isna().all(axis=None)


def test_only_deletion_applies_without_attention():
    bound = gnnxbench.bind(zoo.net(), zoo.fork())
    assert [bound.applies(f"delta_pc:erase={each}") for each in ("zero", "delete")] == [False, True]
