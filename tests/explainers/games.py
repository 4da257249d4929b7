"""Small tasks for the search methods, and the model's own answer under deletions."""

import torch
from torch_geometric.utils import subgraph

import gnnxbench
from bench.workloads import Workload
from tests import zoo


def task(level, layer="gcn", nodes=14, messy=False, sparse=False, **options):
    """A model whose class depends on its input, with a few targets."""
    pool = "mean" if level == "graph" else None
    model = zoo.net([layer] * 2, pool=pool, **options).requires_grad_(False)
    model.head.weight *= 6
    graphs = [zoo.random_graph(nodes - k, nodes + 3, seed=k, messy=messy) for k in range(3)]
    graphs = graphs if level == "graph" else graphs[:1]
    for each in graphs if sparse else ():  # so that noise often equals what it hides
        each.x = each.x.relu()
    outputs = torch.cat([model(each.x, each.edge_index) for each in graphs])
    model.head.bias -= outputs.mean(0)
    if level == "graph":
        return Workload(level, model, graphs, [0, 1, 2])
    return Workload(level, model, graphs[0], [0, 3, 7], hops=3)


def probes(work):
    binding = gnnxbench.bind(work.model, work.data).binding
    return [next(binding.probes(binding.targets(target), 0)) for target in work.targets]


def players(work, item, over, symmetric):
    """For each node or edge of the explanation, what is deleted with it."""
    if over == "nodes":
        return [() if work.hops and v == item.target else (v,) for v in item.nodes.tolist()]
    if not symmetric:
        return [(column,) for column in item.edges.tolist()]
    data = work.data if work.hops else work.data[item.target]
    ends = [set(pair) for pair in data.edge_index.T.tolist()]
    return [tuple(k for k, pair in enumerate(ends) if pair == ends[e]) for e in item.edges.tolist()]


def left(work, item, over, gone):
    """The predicted class's probability on the whole graph without these nodes or columns."""
    data = work.data if work.hops else work.data[item.target]
    keep = torch.ones(data.num_edges if over == "edges" else data.num_nodes, dtype=torch.bool)
    keep[list(gone)] = False
    x, edge_index = data.x, data.edge_index
    if over == "edges":
        edge_index = edge_index[:, keep]
    else:
        edge_index = subgraph(keep, edge_index, relabel_nodes=not work.hops)[0]
        x = x if work.hops else x[keep]
    outputs = work.model(x, edge_index) if len(x) else work.model.head.bias[None]
    return float(outputs[item.target if work.hops else 0].double().softmax(0)[item.predicted])


def scores(item, over):
    return (item.edge_scores if over == "edges" else item.node_scores).tolist()
