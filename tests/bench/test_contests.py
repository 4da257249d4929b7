"""The peers agree with us on small work, and the checks notice when they do not."""

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import KarateClub
from torch_geometric.utils import k_hop_subgraph

from bench import contests
from bench.networks import GAT, GCN, GraphClassifier
from bench.workloads import Workload, trained


def on_nodes(build, hops):
    data = KarateClub()[0]
    model = trained(build, (data.x, data.edge_index), data.y, data.train_mask, epochs=10)
    return Workload("karate", model, data, list(range(34)), hops)


def gcn():
    return on_nodes(lambda: GCN(34, 8, 8, 4), hops=3)


def gat():
    return on_nodes(lambda: GAT(34, 8, 4), hops=2)


def graphs():
    club = KarateClub()[0]
    parts = []
    for centre in range(12):
        nodes, edge_index, *_ = k_hop_subgraph(centre, 1, club.edge_index, relabel_nodes=True)
        parts.append(Data(x=club.x[nodes], edge_index=edge_index, y=club.y[[centre]]))
    union = Batch.from_data_list(parts)
    inputs = (union.x, union.edge_index, union.batch)
    model = trained(lambda: GraphClassifier(34, 8, 8, 4), inputs, union.y, torch.arange(12), 30)
    return Workload("neighbourhoods", model, parts, list(range(12)))


@pytest.mark.parametrize(
    ("workload", "contest", "count"),
    [
        (gcn, contests.integrated_gradients, 2),
        (graphs, contests.integrated_gradients, 2),
        (gcn, contests.gnnexplainer, 1),
        (gat, contests.gnnexplainer, 1),
        (graphs, contests.gnnexplainer, 1),
        (gcn, contests.integrated_fidelity, 10),
        (graphs, contests.integrated_fidelity, 10),
    ],
)
def test_the_peers_agree(workload, contest, count):
    work = workload()
    assert list(contest(work, work.sample(count), calls=1))


def test_a_subgraph_cut_one_hop_short_is_noticed():
    work = on_nodes(lambda: GCN(34, 8, 8, 4), hops=2)
    with pytest.raises(contests.Disagreement, match="node scores differ"):
        list(contests.integrated_gradients(work, work.sample(3), calls=1))


@pytest.mark.parametrize("shift", [0.05, torch.nan])
@pytest.mark.parametrize("check", [contests.same_scores, contests.same_masks, contests.same_mean])
def test_shifted_answers_are_noticed(check, shift):
    answers = torch.rand(20, 1, generator=torch.Generator().manual_seed(0))
    with pytest.raises(contests.Disagreement):
        check(list(answers), list(answers + shift))
