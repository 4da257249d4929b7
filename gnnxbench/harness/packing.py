"""From a probe's scores to the tensors of `Explanations`, which are sorted by id, and back."""

import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.core.explanations import Explanations
from gnnxbench.engine import Field, Over, Probe, Scores
from gnnxbench.engine.graph import by_both
from gnnxbench.explainers.base import Incident, complete
from gnnxbench.metrics.base import Case

KINDS: dict[Over, str] = {"nodes": "node", "edges": "edge"}


def _rim(field: Field) -> tuple[Tensor, Tensor]:
    """The target of each edge of the rim, and their order by target and column."""
    owner = field.node_owner.index_select(0, field.rim.receiver)
    return owner, by_both(owner, len(field.targets), field.rim.edges, field.graph.edge_count)


def _check(field: Field, scores: Scores) -> None:
    """A user's explainer may return anything."""
    if not isinstance(scores, Scores) or (scores.nodes is None and scores.edges is None):
        raise InputError("an explainer must return Scores(nodes=…), Scores(edges=…) or both")
    for over, values in zip(KINDS, scores, strict=False):
        count = len(field.nodes if over == "nodes" else field.edges)
        if values is not None and not (isinstance(values, Tensor) and values.shape == (count,)):
            shown = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise InputError(
                f"Scores.{over} must be a tensor of shape [{count}], one score for each of "
                f"probe.field.{over}, not {shown}"
            )


def pack(
    probe: Probe, scores: Scores, symmetric: bool = False, incident: Incident = "mean"
) -> dict[str, Tensor]:
    field = probe.field
    _check(field, scores)
    ids = field.ids("nodes")
    ends = [ids.index_select(0, field.source), ids.index_select(0, field.receiver)]
    packed = {
        "targets": field.targets,
        "predicted": probe.clean.predicted,
        "graph_sizes": field.graph_sizes(),
        "ends": torch.stack(ends[::-1] if probe.runner.reverse else ends, 1),
    }
    packed["ends"] = packed["ends"].index_select(0, field.edge_order)
    both = complete(field, scores, symmetric, incident)
    for (over, kind), values in zip(KINDS.items(), both, strict=True):
        order = field.order(over)
        packed[over] = field.ids(over).index_select(0, order)
        packed[f"{kind}_scores"] = values.index_select(0, order)
        packed[f"{kind}_counts"] = field.sizes(over)
    if scores.loops is not None:
        packed["loop_scores"] = scores.loops.index_select(0, field.node_order)
    if isinstance(scores.rim, Tensor):
        owner, order = _rim(field)
        packed["rim_scores"] = scores.rim.index_select(0, order)
        packed["rim_counts"] = torch.bincount(owner, minlength=len(field.targets))
    elif scores.rim == "ends" or scores.edges is None:
        packed["rim_from_ends"] = torch.ones_like(field.targets, dtype=torch.bool)
    return {name: values.detach().cpu() for name, values in packed.items()}


def unpack(probe: Probe, found: Explanations, start: int, with_rim: bool) -> Case:
    """The explanations from `start` on, which are those of the probe's targets."""
    field = probe.field
    stop = start + len(field.targets)
    stored = found.elements(start, stop)

    def placed(name: str, order: Tensor) -> Tensor:
        values = stored[name].to(order.device)
        return torch.empty_like(values).scatter_(0, order, values)

    for over in KINDS:
        if not torch.equal(field.ids(over).index_select(0, field.order(over)).cpu(), stored[over]):
            raise InputError(
                "these explanations cover other fields than this model has on this data; "
                "score them with the model and data that they explain"
            )
    nodes, edges = (placed(f"{kind}_scores", field.order(over)) for over, kind in KINDS.items())
    case = Case(nodes, edges, probe.binding.truth, lambda: found[start:stop])
    if "loop_scores" in stored:
        case = case._replace(loop_scores=placed("loop_scores", field.node_order))
    if with_rim and "rim_scores" in stored:
        return case._replace(rim_scores=placed("rim_scores", _rim(field)[1]))
    return case._replace(rim_scores="ends" if "rim_from_ends" in found.tensors else None)
