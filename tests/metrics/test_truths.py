"""Ground truth over tokens, wider candidates and several valid answers."""

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch_geometric.utils import k_hop_subgraph

import gnnxbench
from tests import zoo


def rounded(*shape, seed=0):
    """Scores with many ties."""
    return torch.randint(-2, 5, shape, generator=torch.Generator().manual_seed(seed)).float()


def test_areas_over_tokens_equal_scikit_learns():
    graphs, scores = [zoo.random_graph(n, 2 * n) for n in (5, 9)], [rounded(5), rounded(9)]
    for k, graph in enumerate(graphs):
        graph.token_node = torch.arange(30) % (graph.num_nodes + 1) - 1
        graph.token_mask = rounded(30, seed=k + 1) > 2
    bound = gnnxbench.bind(zoo.net(pool="mean"), graphs)
    names = ["eraser_auprc", "average_precision:over=tokens", "auroc:over=tokens"]
    table = bound.score(bound.from_scores(None, scores), names)
    for row, graph, nodes in zip(table.to_numpy(), graphs, scores, strict=True):
        pair = graph.token_mask, torch.cat([nodes, torch.zeros(1)])[graph.token_node]
        precision, recall, _ = metrics.precision_recall_curve(*pair)
        areas = metrics.average_precision_score(*pair), metrics.roc_auc_score(*pair)
        np.testing.assert_allclose(row, [metrics.auc(recall, precision), *areas])
    assert not gnnxbench.bind(*zoo.tasks()["graph"]).applies("eraser_auprc")


def test_the_best_of_several_truths_counts():
    graphs = [zoo.undirected([(k, k + 1) for k in range(7)], 8) for _ in range(3)]
    halves = torch.stack([torch.arange(8) < 3, torch.arange(8) > 4], 1)
    for graph, masks in zip(graphs, (halves, halves[:, :1], halves[:, :1] & False), strict=True):
        graph.node_masks = masks
    bound = gnnxbench.bind(zoo.net(pool="mean"), graphs)
    found = bound.from_scores(None, [torch.arange(8.0)] * 3)
    names = ["auroc", "auroc:over=nodes", "precision_at_k", "jaccard", "jaccard:over=nodes,k=4"]
    expected = [[1, 1, 1, 1, 0.75], [0, 0, 0, 0, 0], [np.nan] * 5]
    np.testing.assert_allclose(bound.score(found, names), expected)
    assert bound.truth([0])[0].node_scores.tolist() == halves[:, 0].tolist()


def test_precision_and_jaccard_equal_scikit_learns():
    data = zoo.with_truth(zoo.random_graph(12, 30))
    scores = torch.randperm(data.num_edges, generator=torch.Generator().manual_seed(0)).float()
    bound = gnnxbench.bind(zoo.net(pool="mean"), [data])
    table = bound.score(
        bound.from_scores([0], None, [scores]), ["precision_at_k:k=9", "jaccard:k=9"]
    )
    pair = data.edge_mask, scores >= data.num_edges - 9
    np.testing.assert_allclose(
        table.loc[0], [metrics.precision_score(*pair), metrics.jaccard_score(*pair)]
    )


def test_pgexplainers_convention_pools_both_directions_of_all_induced_edges(tmp_path):
    model, data = zoo.net(), zoo.with_truth(zoo.random_graph(20, 40))
    bound = gnnxbench.bind(model, data, memory=50_000)
    fitted = bound.fit("pgexplainer:epochs=0,rim=true")
    bound.explain(fitted, [7, 1, 4]).save(tmp_path / "found")
    found, weights = gnnxbench.Explanations.load(tmp_path / "found")[1:], fitted.weights
    z = model.convs[1](model.convs[0](data.x, data.edge_index).relu(), data.edge_index).detach()
    labels, scores = [], []
    for target in (1, 4):
        induced = k_hop_subgraph(target, 2, data.edge_index, num_nodes=20)[3]
        i, j = data.edge_index[:, induced]
        both = [
            torch.stack([z[a], z[b], z[target].expand(len(a), -1)]) for a, b in ((i, j), (j, i))
        ]
        hidden = [torch.einsum("pec,phc->eh", each, weights["first"]).relu() for each in both]
        scores.append(sum((each @ weights["last"]).double().sigmoid() for each in hidden))
        labels.append(data.edge_mask[induced])
    table = bound.score(found, "auroc:pooled=true,own=false,candidates=induced,symmetric=true")
    expected = metrics.roc_auc_score(torch.cat(labels), torch.cat(scores))
    assert table.iloc[:, 0].tolist() == pytest.approx([expected] * 2)


def test_a_perfect_mask_is_perfect_on_the_rim_too():
    data = zoo.random_graph(20, 40)
    data.node_mask = torch.arange(20) % 2 == 0
    bound, mask = gnnxbench.bind(zoo.net(), data), data.node_mask[data.edge_index].all(0).float()
    given = bound.from_scores([4, 1], edge_scores=[mask, mask])
    assert bound.score(given, "auroc:pooled=true,own=false,candidates=induced").min().item() == 1
    assert (
        bound.score(bound.truth(), "auroc:pooled=true,candidates=induced_loops").min().item() == 1
    )
