"""The baselines that ignore the model, against networkx."""

import networkx as nx
import pytest

import gnnxbench
from gnnxbench.explainers import structure
from gnnxbench.explainers.structure import Distance, PageRank
from tests.explainers import games


def backwards(item):
    graph = nx.MultiDiGraph(item.ends.flip(1).tolist())
    graph.add_nodes_from(item.nodes.tolist())
    return graph


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("level", ["node", "graph"])
def test_distance(level, messy, monkeypatch):
    monkeypatch.setattr(structure, "_DISTANCES", 5)
    work = games.task(level, messy=messy)
    for item in gnnxbench.explain(work.model, work.data, Distance(), work.targets):
        nodes = item.nodes.tolist()
        targets = nodes if level == "graph" else [item.target]
        hops = [nx.shortest_path_length(backwards(item), target) for target in targets]
        expected = [sum(1 / (1 + h[v]) for h in hops if v in h) / len(hops) for v in nodes]
        assert item.node_scores.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("level", ["node", "graph"])
def test_pagerank(level, messy):
    work = games.task(level, messy=messy)
    for item in gnnxbench.explain(work.model, work.data, PageRank(damping=0.7), work.targets):
        restart = None if level == "graph" else {item.target: 1}
        ranks = nx.pagerank(backwards(item), 0.7, restart, tol=1e-12)
        assert item.node_scores.tolist() == pytest.approx([ranks[v] for v in item.nodes.tolist()])
