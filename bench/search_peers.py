"""Search methods written directly on PyG, and PyG's own PGM-Explainer, for one target each.

Each runs a frozen model on the target's exact subgraph, and gives scores in the order of an
explanation's. `probe` only names the field and lends our random numbers, so that results can agree.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import comb, sqrt
from unittest.mock import patch

import networkx as nx
import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.explain import Explainer

from bench.peers import PASS_FLOATS
from bench.workloads import Subgraph, Workload
from gnnxbench.engine import Probe
from gnnxbench.engine.noise import POOL_BITS
from gnnxbench.explainers.coalitions import design
from gnnxbench.explainers.pgm_explainer import PGMExplainer, perturbations
from gnnxbench.explainers.shapley import Shapley, generator
from gnnxbench.explainers.subgraphx import TIED, SubgraphX
from gnnxbench.explainers.zorro import Zorro, feature_order

with warnings.catch_warnings(action="ignore"):  # both announce that they may change
    import pgmpy.estimators.CITests  # noqa: F401  PyG would import it while it is timed
    from torch_geometric.contrib.explain import PGMExplainer as PyGPGM

Run = Callable[[nn.Module, Subgraph, Tensor], Tensor]


def _rows(graph: Subgraph, probe: Probe) -> Tensor:
    return torch.searchsorted(graph.nodes, probe.field.ids("nodes"))


def _predicted(work: Workload, graph: Subgraph) -> int:
    return int(work.model(graph.x, graph.edge_index)[graph.row or 0].argmax())


def _outputs(work: Workload, graph: Subgraph, x: Tensor, run: Run) -> Tensor:
    """Passes of a few variants are fastest, but below this their overhead shows."""
    step = max(1, 8 * PASS_FLOATS // graph.x.numel())
    return torch.cat([run(work.model, graph, part) for part in x.split(step)])


def _deleting(work: Workload, graph: Subgraph, probe: Probe, keep: Tensor, copies: int) -> Tensor:
    """The predicted class's probability under [V, e] masks of the field's edges."""
    columns, size = torch.searchsorted(graph.edges, probe.field.ids("edges")), len(graph.x)
    keep = keep.to(columns.device)
    copy = torch.arange(min(copies, len(keep)), device=keep.device)
    x, batch = graph.x.repeat(len(copy), 1), copy.repeat_interleave(size)
    edge_index = (graph.edge_index[:, None] + copy[:, None] * size).flatten(1)
    outputs = []
    for part in keep.split(copies):
        mask = part.new_ones(len(part), len(graph.edges))
        mask[:, columns] = part
        inputs = x[: len(part) * size], edge_index[:, : mask.numel()][:, mask.flatten()]
        if graph.row is None:
            outputs.append(work.model(*inputs, batch[: len(part) * size]))
        else:
            outputs.append(work.model(*inputs)[graph.row :: size])
    return torch.cat(outputs).double().softmax(1)[:, _predicted(work, graph)]


@torch.inference_mode()
def occlusion(work: Workload, probe: Probe, copies: int) -> Tensor:
    graph, edges = work.subgraph(int(probe.field.targets)), len(probe.field.edges)
    left = _deleting(work, graph, probe, torch.eye(edges + 1, edges) == 0, copies)
    return (left[-1] - left[:-1])[probe.field.edge_order]


def _coalitions(probe: Probe, samples: int) -> tuple[Tensor, Tensor]:
    """[V, e] masks and their weights: the empty one, the full one, then all others or ours."""
    n = len(probe.field.edges)
    if 2**n - 2 <= samples:
        masks = (torch.arange(1, 2**n - 1)[:, None] >> torch.arange(n)) % 2 == 1
        weights = [1 / (comb(n, s) * s * (n - s)) for s in masks.sum(1).tolist()]
    else:
        sides, weights = [], []
        for (taken, seated), weight in design(n, samples // 2, generator(probe)):
            sides += [taken[seats.argsort()].T for seats in seated.T]
            weights += weight.tolist() * seated.shape[1]
        half = torch.from_numpy(np.vstack(sides))
        masks, weights = torch.cat([half, ~half]), weights * 2
    ends = torch.tensor([[False], [True]]).expand(2, n)
    return torch.cat([ends, masks]), torch.tensor([0, 0, *weights], dtype=torch.float64)


@torch.inference_mode()
def shapley(work: Workload, probe: Probe, options: Shapley, copies: int = 1024) -> Tensor:
    """KernelSHAP as GNNShap runs it, with the constraint as a Lagrange multiplier."""
    device = probe.field.edges.device
    masks, weights = (each.to(device) for each in _coalitions(probe, options.samples))
    values = _deleting(work, work.subgraph(int(probe.field.targets)), probe, masks, copies)
    z, gains = masks.double(), values - values[0]
    system = nn.functional.pad((z.T * weights) @ z, (0, 1, 0, 1), value=1)
    system[-1, -1] = 0
    solution = torch.linalg.solve(system, torch.cat([z.T @ (weights * gains), gains[1:2]]))
    return solution[:-1][probe.field.edge_order].cpu()


@torch.inference_mode()
def subgraphx(work: Workload, probe: Probe, options: SubgraphX, run: Run) -> Tensor:
    field, samples = probe.field, options.samples
    graph = work.subgraph(int(field.targets))
    rows, label = _rows(graph, probe), _predicted(work, graph)
    links = nx.empty_graph(len(rows))
    links.add_edges_from((a, b) for a, b in torch.stack(field.ends(False), 1).tolist() if a != b)
    ties, stays = probe.ties("nodes").tolist(), set() if graph.row is None else {0}
    draws = probe.draws("subgraphx", "nodes").uniform(slice(0, samples))
    before = draws < (torch.arange(samples)[:, None] + 0.5) / samples
    x = graph.x.repeat(2 * samples, 1, 1)

    @cache
    def reward(nodes: frozenset[int]) -> float:
        near = nx.multi_source_dijkstra_path_length(links, nodes, probe.binding.depth)
        kept = before.repeat(2, 1, 1)
        kept[:, :, [v for v in links if v not in near or v in stays]] = True
        kept[0][:, list(nodes)], kept[1][:, list(nodes - stays)] = True, False
        x[:, rows] = graph.x[rows] * kept.flatten(0, 1)[:, :, None]
        p = _outputs(work, graph, x, run).double().softmax(1)[:, label]
        return float((p[:samples] - p[samples:]).mean())

    def component(nodes: frozenset[int]) -> frozenset[int]:
        parts = nx.connected_components(links.subgraph(nodes))
        return frozenset(
            min(parts, key=lambda p: (not stays <= p, -len(p), min(ties[v] for v in p)))
        )

    @cache
    def children(nodes: frozenset[int]) -> list[frozenset[int]]:
        degree = links.subgraph(nodes).degree
        order = sorted(nodes - stays, key=lambda v: (degree[v], ties[v]))[: options.candidates]
        found = list(dict.fromkeys(component(nodes - {v}) for v in order))
        parents.update({child: nodes for child in found if child not in parents})
        return found

    def best(states: list[frozenset[int]], values: list[float]) -> frozenset[int]:
        return next(s for s, v in zip(states, values, strict=True) if v >= max(values) - TIED)

    root = frozenset(links)
    parents, visits, totals, leaves = {root: None}, defaultdict(int), defaultdict(float), []
    for _ in range(options.rollouts):
        path = [root]
        while len(path[-1]) > options.max_nodes:
            states = children(path[-1])
            tried = sum(visits[s] for s in states)
            values = [
                totals[s] / max(1, visits[s])
                + options.exploration * reward(s) * sqrt(tried) / (1 + visits[s])
                for s in states
            ]
            path.append(best(states, values if tried else [*map(reward, states)]))
        for state in path[1:]:
            visits[state] += 1
            totals[state] += reward(path[-1])
        leaves.append(path[-1])
    leaves += [state for state in parents if len(state) <= options.max_nodes]
    path = [best(leaves, [*map(reward, leaves)])]
    while parents[path[-1]]:
        path.append(parents[path[-1]])
    scores = [len(path[0]) / min(len(s) for s in path if v in s) for v in links]
    return torch.tensor(scores)[field.node_order]


@torch.inference_mode()
def zorro(work: Workload, probe: Probe, options: Zorro, run: Run) -> Tensor:
    graph = work.subgraph(int(probe.field.targets))
    rows, label = _rows(graph, probe), _predicted(work, graph)
    drawn = probe.draws("zorro", "nodes").integers(slice(0, options.samples), POOL_BITS)
    x = graph.x.repeat(options.samples, 1, 1)
    x[:, rows] = probe.features.pool(probe.seed).rows[drawn]

    def fidelity(nodes: list[int], features: list[int]) -> float:
        """Only the revealed entries are written, and then put back."""
        where = rows[nodes][:, None], torch.tensor(features)
        noise = x[:, *where]
        x[:, *where] = graph.x[where]
        agrees = _outputs(work, graph, x, run).argmax(1) == label
        x[:, *where] = noise
        return float(agrees.double().mean())

    every_node = probe.ties("nodes").argsort(stable=True).tolist()
    every_feature = feature_order(probe).tolist()
    by_node = {v: fidelity([v], every_feature) for v in every_node}
    by_feature = {f: fidelity(every_node, [f]) for f in every_feature if options.features}
    node_ranking, feature_ranking = (
        sorted(alone, key=alone.get, reverse=True) for alone in (by_node, by_feature)
    )
    nodes, features = [], [] if options.features else every_feature
    if max(by_feature.values(), default=-1) >= max(by_node.values()):
        features = feature_ranking[:1]
    else:
        nodes = node_ranking[:1]
    while not (nodes and features) or fidelity(nodes, features) <= options.fidelity:
        more_features = [f for f in feature_ranking if f not in features][: options.candidates]
        more_nodes = [v for v in node_ranking if v not in nodes][: options.candidates]
        steps = [(nodes, [*features, f]) for f in more_features if nodes]
        steps += [([*nodes, v], features) for v in more_nodes if features]
        nodes, features = max(steps, key=lambda step: fidelity(*step))
    scores = torch.zeros(len(rows))
    scores[nodes] = 1 / torch.arange(1, len(nodes) + 1)
    return scores[probe.field.node_order]


class LentPGM(PyGPGM):
    """PyG's PGM-Explainer, which takes each sample's new features from `noise`, [n, F] each."""

    def _perturb_features_on_nodes(self, x: Tensor, index: Tensor) -> Tensor:
        x = x.clone()
        x[index] = next(self.noise)
        return x


def pgm_explainer(work: Workload, probe: Probe, options: PGMExplainer, pool: Tensor) -> Tensor:
    """PyG's, for a node. It reads the outputs of the whole field, which need a wider subgraph."""
    field = probe.field
    graph = replace(work, hops=work.hops + field.depth).subgraph(int(field.targets))
    drawn = perturbations(probe.draws("pgm", "nodes"), slice(0, options.samples))
    perturbed, rows = (each[:, field.node_order] for each in drawn)
    algorithm = LentPGM(num_samples=options.samples, pred_threshold=options.threshold)
    algorithm.noise = (pool[row[which]] for row, which in zip(rows, perturbed, strict=True))
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(work.model, algorithm, "model", config, node_mask_type="object")
    with (
        patch("numpy.random.choice", side_effect=list(perturbed.long().numpy())),
        warnings.catch_warnings(action="ignore"),  # it calls a function that pgmpy deprecates
        torch.no_grad(),
    ):
        label = explainer.get_target(explainer.get_prediction(graph.x, graph.edge_index))
        found = algorithm(work.model, graph.x, graph.edge_index, target=label, index=graph.row)
    return 1 - found.pgm_stats[_rows(graph, probe)[field.node_order]]
