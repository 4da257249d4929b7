"""Scores from elsewhere: whole-graph vectors, or a plain function that returns them."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.engine import Field, Over, Probe, Scores
from gnnxbench.engine.copying import private_copy
from gnnxbench.engine.lending import lent, seeded
from gnnxbench.explainers.base import Explainer


def _on_field(field: Field, vectors: Sequence[Any], over: Over) -> Tensor:
    """Pick the field's entries, and then the rim's, from one whole-graph vector for each target."""
    ids, owner, picked = field.ids(over), field.owner(over), []
    if over == "edges":
        ids = torch.cat([ids, field.rim.edges])
        owner = torch.cat([owner, field.node_owner[field.rim.receiver]])
    order = owner.argsort(stable=True)
    lengths = field.graph_sizes()[:, 0 if over == "nodes" else 1].tolist()
    parts = ids[order].split(owner.bincount(minlength=len(lengths)).tolist())
    for given, length, wanted in zip(vectors, lengths, parts, strict=True):
        vector = torch.as_tensor(given).detach().to(order.device)
        if vector.shape[:1] != (length,) or vector.dim() > (2 if over == "nodes" else 1):
            raise InputError(
                f"scores of {over} need one vector of length {length} for each target, "
                f"not shape {list(vector.shape)}"
            )
        values = vector[wanted] if vector.dtype == torch.float32 else vector[wanted].double()
        if values.dim() == 2:  # a column, or one score for each feature
            values = values[:, 0] if values.size(1) == 1 else values.norm(dim=1)
        picked.append(values)
    joined = torch.cat(picked)
    return torch.empty_like(joined).scatter_(0, order, joined)


class Given:
    """Hands out the vectors of `count` targets, probe after probe."""

    def __init__(self, count: int, node_scores: Any, edge_scores: Any) -> None:
        self._vectors: dict[Over, Any] = {"nodes": node_scores, "edges": edge_scores}
        self._start = 0
        if node_scores is None and edge_scores is None:
            raise InputError("give node_scores, edge_scores or both")
        for over, vectors in self._vectors.items():
            if vectors is not None and len(vectors) != count:
                raise InputError(
                    f"scores of {over} need one vector for each of the {count} targets, "
                    f"not {len(vectors)}"
                )

    def __call__(self, probe: Probe) -> Scores:
        batch = slice(self._start, self._start + len(probe.field.targets))
        self._start = batch.stop
        nodes, edges = (
            None if vectors is None else _on_field(probe.field, vectors[batch], over)
            for over, vectors in self._vectors.items()
        )
        count = len(probe.field.edges)
        return Scores(nodes) if edges is None else Scores(nodes, edges[:count], rim=edges[count:])


@dataclass(frozen=True, kw_only=True)
class Function(Explainer):
    """`function(model, data, target)`, which gets copies of both, without the ground truth.

    It returns a vector over the nodes or the edges of the target's graph, or an object with
    `node_mask` or `edge_mask`, such as PyG's `Explanation`.
    """

    function: Callable[..., Any]

    def __call__(self, probe: Probe) -> Scores:
        field, model = probe.field, private_copy(probe.binding.runner.module)
        targets, found = field.targets.tolist(), []
        for target, data in zip(targets, lent(probe.binding, targets, truth=False), strict=True):
            with seeded(probe.seed, f"function/{target}"):
                found.append(self.function(model, data, target))
        masks = [[getattr(each, key, None) for each in found] for key in ("node_mask", "edge_mask")]
        if masks[0][0] is not None or masks[1][0] is not None:
            given = (None if each[0] is None else each for each in masks)
            return Given(len(found), *given)(probe)
        if not all(isinstance(each, Sized) for each in found):
            raise InputError(f"the function must return a vector of scores, not {found[0]!r}")
        lengths = torch.tensor([len(each) for each in found])
        nodes, edges = (torch.equal(lengths, sizes) for sizes in field.graph_sizes().cpu().T)
        if not (nodes or edges):
            sizes = field.graph_sizes()[0].tolist()
            raise InputError(
                f"the function returned {len(found[0])} scores for a graph of {sizes[0]} nodes and "
                f"{sizes[1]} edges; return one vector, with a score for each node or each edge"
            )
        if nodes and edges:
            raise InputError(
                "cannot tell by its length whether the function scores nodes or edges; return "
                "one score for each, or a PyG Explanation with node_mask or edge_mask"
            )
        return Given(len(found), found if nodes else None, found if edges else None)(probe)
