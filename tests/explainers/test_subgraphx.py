"""SubgraphX against a direct version on networkx and plain PyG, and on a planted motif."""

import networkx as nx
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn

import gnnxbench
from bench import peers, search_peers
from gnnxbench import InputError
from gnnxbench.explainers.subgraphx import SubgraphX
from tests import zoo
from tests.explainers import games


@pytest.mark.parametrize(("layer", "messy"), [("gcn", False), ("gat", True)])
@pytest.mark.parametrize("level", ["node", "graph"])
def test_the_same_search_on_plain_pyg(level, layer, messy):
    work = games.task(level, layer, 12, messy)
    method = SubgraphX(max_nodes=3, rollouts=4, candidates=4, samples=10)
    found = gnnxbench.explain(work.model, work.data, method, work.targets)
    assert found.engine == "fused"
    for item, probe in zip(found, games.probes(work), strict=True):
        expected = search_peers.subgraphx(work, probe, method, peers.union)
        torch.testing.assert_close(item.node_scores, expected)
        best = item.nodes[item.node_scores == 1].tolist()
        graph = nx.compose(nx.Graph(item.ends.tolist()), nx.empty_graph(best))
        assert len(best) <= 3
        assert nx.is_connected(graph.subgraph(best))
        assert level == "graph" or item.target in best
    assert any(item.node_scores.min() < 1 for item in found)
    module = gnnxbench.explain(work.model, work.data, method, work.targets, fuse=False)
    zoo.assert_same(found, module)


class MarkedPairs(nn.Module):
    """Counts the edges between marked nodes."""

    def __init__(self):
        super().__init__()
        self.collect = gnn.SimpleConv()

    def forward(self, x, edge_index, batch):
        return gnn.global_add_pool(self.collect(x, edge_index) * x, batch)


@pytest.mark.parametrize("removal", ["zero", "delete"])
@pytest.mark.parametrize("sign", [1, -1])
def test_it_finds_the_motif_that_a_regression_counts(sign, removal):
    data = zoo.undirected([(k, (k + 1) % 12) for k in range(12)] + [(0, 6), (2, 9)], 12)
    motif = torch.isin(torch.arange(12), torch.tensor([3, 4, 5]))
    data.x = motif[:, None] * torch.tensor([1.0, sign]).repeat(6)[:, None]
    method = SubgraphX(max_nodes=3, rollouts=2, samples=20, removal=removal)
    item = gnnxbench.explain(MarkedPairs(), [data], method, mode="regression")[0]
    assert torch.equal(item.node_scores == 1, motif)


class ByShares(MarkedPairs):
    def forward(self, x, edge_index, batch):
        return super().forward(x / x.sum(1, keepdim=True), edge_index, batch)


def test_a_model_that_breaks_on_zeros_gets_no_scores():
    method = SubgraphX(max_nodes=2, rollouts=1, samples=4)
    found = gnnxbench.explain(ByShares(), [zoo.fork()], method, mode="regression", column=0)
    assert found[0].node_scores.isnan().all()


def test_a_hub_is_refused():
    data = zoo.undirected([(0, leaf) for leaf in range(1, 5001)], 5001)
    with pytest.raises(InputError, match=r"cannot finish.*rollouts="):
        gnnxbench.explain(zoo.net(), data, SubgraphX(), [0])
