"""The attention peers agree with us on small work, and the checks notice when they do not."""

from dataclasses import replace

import pytest
from torch_geometric.datasets import KarateClub

from bench import attention
from bench.contests import Disagreement
from bench.networks import GAT
from bench.workloads import Workload, trained

CONTESTS = [attention.gatt, attention.deltas, attention.pgexplainer]


@pytest.fixture
def work(monkeypatch):
    monkeypatch.setattr(attention, "PG_EPOCHS", 5)
    data = KarateClub()[0]
    model = trained(lambda: GAT(34, 8, 4), (data.x, data.edge_index), data.y, data.train_mask, 10)
    return Workload("karate", model, data, list(range(34)), hops=2)


@pytest.mark.parametrize("contest", CONTESTS)
def test_the_peers_agree(work, contest):
    assert list(contest(work, work.sample(10), calls=1))


def test_a_subgraph_cut_one_hop_short_is_noticed(work):
    with pytest.raises(Disagreement, match="pooled"):
        list(attention.deltas(replace(work, hops=1), work.sample(10), calls=1))


def test_another_objective_is_noticed(work, monkeypatch):
    coeffs = attention.PGExplainer.coeffs | {"edge_size": 0.0}
    monkeypatch.setattr(attention.PGExplainer, "coeffs", coeffs)
    with pytest.raises(Disagreement, match="masks differ"):
        list(attention.pgexplainer(work, work.sample(10), calls=1))


def test_the_generated_graph_has_its_size_and_a_hub():
    large = attention.arxiv_sized(nodes=2000, edges=14_000, targets=10)
    assert large.data.num_edges == pytest.approx(14_000, rel=0.05)
    assert large.data.edge_index[1].bincount().max() > 20 * 14_000 / 2000
