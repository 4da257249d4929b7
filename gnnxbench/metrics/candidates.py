"""The edges that a metric ranges over: the field's, or a paper's wider set."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from gnnxbench.engine import Probe
from gnnxbench.metrics.base import Case

# The field's edges; those and the rim; those and the self-loops that the layers add.
Candidates = Literal["field", "induced", "induced_loops"]


class Links(NamedTuple):
    """The field's edges, then any of the rim, then any added loops."""

    owner: Tensor
    scores: Tensor
    rim: int  # how many are of the rim
    loops: Tensor  # the row of each loop


def links(probe: Probe, case: Case, candidates: Candidates) -> Links:
    field, scores, loops = probe.field, [case.edge_scores], probe.field.nodes[:0]
    if candidates == "field":
        return Links(field.edge_owner, case.edge_scores, 0, loops)
    rim, nodes = field.rim, case.node_scores
    if isinstance(case.rim_scores, Tensor):
        scores.append(case.rim_scores)
    elif case.rim_scores == "ends":
        scores.append((nodes[rim.source] + nodes[rim.receiver]) / 2)
    else:
        scores.append(case.edge_scores.new_zeros(len(rim.edges)))
    if candidates == "induced_loops" and probe.binding.adds_loops:
        loops = field.bare.nonzero().flatten()
        scores.append((nodes if case.loop_scores is None else case.loop_scores)[loops])
    owner = field.node_owner[torch.cat([field.receiver, rim.receiver, loops])]
    return Links(owner, torch.cat(scores), len(rim.edges), loops)
