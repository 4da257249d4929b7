"""Attention flow: a maximum flow for each node of each field, many in one call of the solver."""

from dataclasses import dataclass

import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from torch import Tensor

from gnnxbench.engine import Probe, Scores
from gnnxbench.engine.graph import offsets, runs, spans
from gnnxbench.explainers.attention import Attending
from gnnxbench.explainers.walks import start

_UNIT = 2**29  # the solver takes 32-bit integers
_ARC_BYTES, _MOST_ARCS = 400, 2**18


@dataclass(frozen=True, kw_only=True)
class AttentionFlow(Attending):
    """The maximum flow from a node's input to the target's output (Abnar and Zuidema 2020).

    The network has a copy of the nodes for each layer, and capacities (A_l + I) / 2. A target's
    scores sum to 1.
    """

    def __call__(self, probe: Probe) -> Scores:
        field, ends = probe.field, start(probe)
        rows = torch.arange(len(ends), device=ends.device)
        source, receiver = torch.cat([field.source, rows]), torch.cat([field.receiver, rows])
        order = source.argsort()
        levels: list[tuple[Tensor, Tensor, Tensor]] = []
        paths, arcs = torch.ones_like(ends), torch.ones_like(ends)
        for reach, (edges, loops) in enumerate(self.matrices(probe)):
            useful = order[receiver[order] < field.rows(reach)]
            ptr = offsets(torch.bincount(source[useful], minlength=len(rows)))
            levels.insert(0, (ptr, receiver[useful], torch.cat([edges, loops + 1])[useful] / 2))
            paths = torch.zeros_like(ends).scatter_add_(0, source[useful], paths[receiver[useful]])
            arcs += paths
        limit = min(_MOST_ARCS, probe.binding.memory / _ARC_BYTES)
        flows = torch.cat([_flows(rows[part], levels, ends) for part in runs(arcs.double(), limit)])
        total = field.sum(flows, "nodes")[field.node_owner]
        return Scores(nodes=flows / total.where(total > 0, 1))


def _flows(inputs: Tensor, levels: list[tuple[Tensor, Tensor, Tensor]], ends: Tensor) -> Tensor:
    """Each input gets its own copy of what it reaches. All lie between vertices 0 and 1."""
    count, device = len(ends), inputs.device
    copy, row = torch.arange(len(inputs), device=device), inputs
    vertex, taken = copy + 2, len(inputs) + 2
    arcs = [(torch.zeros_like(vertex), vertex, ends.new_ones(len(vertex)))]
    for ptr, onward, capacity in levels:
        position, which = spans(ptr, row)
        keys, head = torch.unique(copy[which] * count + onward[position], return_inverse=True)
        arcs.append((vertex[which], head + taken, capacity[position]))
        copy, row = keys // count, keys % count
        vertex, taken = torch.arange(taken, taken + len(keys), device=device), taken + len(keys)
    arcs.append((vertex, torch.ones_like(vertex), ends[row]))
    tails, heads, capacities = (torch.cat(each).cpu() for each in zip(*arcs, strict=True))
    entries = (capacities.double() * _UNIT).round().int().numpy()
    network = csr_array((entries, (tails.int().numpy(), heads.int().numpy())), (taken, taken))
    flow = maximum_flow(network, 0, 1).flow[[0], 2 : len(inputs) + 2].toarray()[0]
    return torch.as_tensor(flow / _UNIT).to(ends)
