"""Attention as an explanation. A_l[j, i] is layer l's coefficient of i → j, as a mean over heads.

The row vector r starts at the target v. On a graph task it starts evenly at every node.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Edit, Probe, Room, Scores
from gnnxbench.engine.probe import gathered, gradients
from gnnxbench.explainers.base import Explainer, Incident, hidden_layers
from gnnxbench.explainers.relevance import LRP
from gnnxbench.explainers.walks import start, step


@dataclass(frozen=True, kw_only=True)
class Attending(Explainer):
    def check(self, binding: Binding) -> None:
        name, attends = type(self).__name__, binding.attends
        if not attends:
            raise hidden_layers()
        if not all(attends):
            which = f"layer {attends.index(0) + 1}" if any(attends) else "this model"
            raise Unsupported(
                f"{name} needs attention in each layer, as in a GAT; {which} has none"
            )
        if not binding.chained:
            raise Unsupported(f"{name} needs layers that follow one another, and not side by side")

    def matrices(self, probe: Probe) -> list[tuple[Tensor, Tensor]]:
        """Each A_l, as its entries for the edges and the added loops, from the last layer back."""
        return [(edges.mean(1), loops.mean(1)) for edges, loops in probe.attention()[::-1]]


@dataclass(frozen=True, kw_only=True)
class _OfEdges(Attending):
    reduce: Incident = "mean"  # from edges to a node's score

    @property
    def to_nodes(self) -> Incident:
        return self.reduce


@dataclass(frozen=True, kw_only=True)
class GAtt(_OfEdges):
    """φ(i → j) = Σ_l r_l[j] · A_l[j, i], where r_(l−1) = r_l A_l (Shin et al. 2025)."""

    def __call__(self, probe: Probe) -> Scores:
        field, r = probe.field, start(probe)
        of_edges, of_loops = r.new_zeros(len(field.edges)), torch.zeros_like(r)
        for edges, loops in self.matrices(probe):
            of_edges.addcmul_(r.index_select(0, field.receiver), edges)
            of_loops.addcmul_(r, loops)
            r = step(probe, r, edges, loops)
        return Scores(edges=of_edges, loops=of_loops)


@dataclass(frozen=True, kw_only=True)
class AvgAttention(_OfEdges):
    """The mean of A_l[j, i] over the layers, whatever the target (Ying et al. 2019)."""

    @property
    def room(self) -> Room:
        return Room(rim=True)

    def __call__(self, probe: Probe) -> Scores:
        field, graph = probe.field, probe.field.graph
        if type(self) not in probe.shared:
            values = map(graph.x.new_empty, (graph.edge_count, graph.node_count))
            known = graph.x.new_zeros(graph.node_count, dtype=torch.bool)
            probe.shared[type(self)] = *values, known
        of_edges, of_loops, known = probe.shared[type(self)]
        for joint in probe.joints(known)[0]:
            layers = zip(*self.matrices(joint), strict=True)
            edges, loops = (torch.stack(each).mean(0) for each in layers)
            own = joint.field.edges[: joint.field.edges_into(0)]
            nodes = joint.field.nodes[: joint.field.rows(0)]
            of_edges[own], of_loops[nodes] = edges[: len(own)], loops[: len(nodes)]
            known[nodes] = True
        return Scores(None, of_edges[field.edges], of_loops[field.nodes], of_edges[field.rim.edges])


@dataclass(frozen=True, kw_only=True)
class AttentionRollout(Attending):
    """r Ã_L ⋯ Ã_1 with Ã = (A + I) / 2, which scores nodes (Abnar and Zuidema 2020)."""

    def __call__(self, probe: Probe) -> Scores:
        r = start(probe)
        for edges, loops in self.matrices(probe):
            r = step(probe, r, edges / 2, (loops + 1) / 2)
        return Scores(nodes=r)


@dataclass(frozen=True, kw_only=True)
class Chefer(Attending):
    """r (I + Ā_L) ⋯ (I + Ā_1), which scores nodes. Ā is the mean over heads of

    - `gradient`: (A ⊙ ∂y/∂A)⁺ (Chefer, Gur and Wolf 2021, "Generic attention-model …");
    - `lrp`: (R ⊙ ∂y/∂A)⁺, with R the relevance of A under the z⁺ rule (the same authors,
      "Transformer interpretability …").
    """

    form: Literal["gradient", "lrp"] = "gradient"

    def __call__(self, probe: Probe) -> Scores:
        count, x = len(probe.field.edges), probe.features.x
        links = count + len(probe.field.nodes)
        # The gradient in a factor on A is A ⊙ ∂y/∂A.
        scales = [
            x.new_ones(1, links, heads, requires_grad=True) for heads in probe.binding.attends
        ]
        terms = [each[0] for each in gradients(probe(Edit(scale=scales)).value, scales)]
        if self.form == "lrp":
            LRP(rule="zplus").propagate(probe, Edit(scale=scales))
            for term, scale, attention in zip(terms, scales, probe.attention(), strict=True):
                coefficients = torch.cat(attention)
                term.mul_(gathered(scale)[0] / coefficients.where(coefficients > 0, 1))
        r = start(probe)
        for term in terms[::-1]:
            weights = term.relu().mean(1)
            r = step(probe, r, weights[:count], weights[count:] + 1)
        return Scores(nodes=r)
