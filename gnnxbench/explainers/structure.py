"""Baselines that look at the graph, and never at the model."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, log
from typing import Annotated

import numpy as np
import torch
from pydantic import Field as Constraint
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from gnnxbench.engine import Field, Probe, Scores
from gnnxbench.engine.graph import offsets
from gnnxbench.explainers.base import Explainer

_DISTANCES = 2**17  # that are held at a time
_PRECISION = 1e-10


def _edges(field: Field) -> csr_array:
    """[n, n]: how many edges lead from each source to each receiver."""
    ends = [each.cpu().numpy() for each in field.ends(rim=False)]
    return csr_array((np.ones(len(field.edges)), ends), (len(field.nodes),) * 2)


@dataclass(frozen=True, kw_only=True)
class Distance(Explainer):
    """1 / (1 + hops to the target). For a graph, the mean of that over its nodes as targets."""

    def __call__(self, probe: Probe) -> Scores:
        field, x = probe.field, probe.features.x
        if field.depth is not None:
            return Scores(nodes=1 / (1 + field.hops.to(x)))
        edges, means = _edges(field), []
        for first, last in pairwise(offsets(field.sizes("nodes")).tolist()):
            graph, n = edges[first:last, first:last], last - first
            for sources in np.array_split(np.arange(n), min(n, ceil(n * n / _DISTANCES))):
                means.append((1 / (1 + dijkstra(graph, indices=sources, unweighted=True))).mean(1))
        return Scores(nodes=torch.as_tensor(np.concatenate(means)).to(x))


@dataclass(frozen=True, kw_only=True)
class PageRank(Explainer):
    """The share of time that a walk against the field's edges spends at each node.

    It restarts at the target, or at any node of a graph, with probability 1 − `damping`, and
    wherever it cannot go on.
    """

    damping: Annotated[float, Constraint(gt=0, le=0.999)] = 0.85

    def __call__(self, probe: Probe) -> Scores:
        field, edges = probe.field, _edges(probe.field)
        onward = self.damping / np.maximum(edges.sum(0), 1)
        visits = start = (field.hops == 0).double().cpu().numpy()
        for _ in range(ceil(log(_PRECISION, self.damping))):
            visits = start + edges @ (onward * visits)
        total = torch.as_tensor(visits, device=field.nodes.device)
        return Scores(
            nodes=(total / field.sum(total, "nodes")[field.node_owner]).to(probe.features.x)
        )
