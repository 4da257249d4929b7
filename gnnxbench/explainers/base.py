"""What every explainer shares: its interface, and turning one kind of score into the other."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.core.specs import Options
from gnnxbench.engine import Binding, Field, Probe, Room, Scores

Incident = Literal["mean", "sum", "max"]


@dataclass(frozen=True, kw_only=True)
class Explainer(Options, ABC):
    # Give both directions of an edge the same score.
    symmetric: bool = False

    # Whether the harness also runs it on the gated twins of a model.
    on_twins: ClassVar[bool] = False
    # The options that `--quick` runs it with, unless its spec sets them.
    quick: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    # Whether it explains a model's classes, and no single target.
    model_level: ClassVar[bool] = False

    @property
    def to_nodes(self) -> Incident:
        """How a node's score follows from its edges', where the method scores only edges."""
        return "mean"

    @property
    def room(self) -> Room:
        return Room()

    def check(self, binding: Binding) -> None:
        """Raise `Unsupported` if the method cannot apply to this model."""

    def admit(self, binding: Binding, targets: Tensor) -> None:
        """Raise `InputError` if the request cannot finish."""

    def cost(self, binding: Binding, targets: Tensor) -> float | None:
        """For a method that may take minutes: about how many activations it would compute."""
        return None

    @abstractmethod
    def __call__(self, probe: Probe) -> Scores:
        """Scores of the field's nodes, of its edges, or of both."""


def hidden_layers() -> Unsupported:
    return Unsupported(
        "the layers' outputs are hidden: call each as layer(…) and not as layer.forward(…), and "
        "let it return a tensor with a row for each node"
    )


def complete(
    field: Field, scores: Scores, symmetric: bool = False, incident: Incident = "mean"
) -> tuple[Tensor, Tensor]:
    """Node and edge scores, with the missing kind derived from the other."""
    nodes, edges = scores.nodes, scores.edges
    if edges is None:
        assert nodes is not None, "an explainer must score nodes or edges"
        return nodes, (nodes[field.source] + nodes[field.receiver]) / 2
    if symmetric:
        pair, first = field.pairs()
        means = edges.new_zeros(len(first)).scatter_reduce(
            0, pair, edges, "mean", include_self=False
        )
        edges = means[pair]
    if nodes is None:
        nodes = over_incident(edges, field.source, field.receiver, len(field.nodes), incident)
    return nodes, edges


def over_incident(
    scores: Tensor, source: Tensor, receiver: Tensor, nodes: int, how: Incident
) -> Tensor:
    """Reduce the scores of each node's edges, in and out. A node with none gets 0."""
    proper = source != receiver  # a self-loop counts once
    return scores.new_zeros(nodes).scatter_reduce(
        0,
        torch.cat([receiver, source[proper]]),
        torch.cat([scores, scores[proper]]),
        "amax" if how == "max" else how,
        include_self=False,
    )
