"""What a report needs to draw a few of a table's targets, so that it can do without the data."""

from collections.abc import Iterable
from typing import Any

import torch

from gnnxbench.core.explanations import Explanation, Explanations
from gnnxbench.harness.bound import Bound
from gnnxbench.harness.store import Exhibits

COUNT = 3
CLEAREST = 16  # nodes in a field that makes a good picture
_ATTRIBUTES = ("atoms", "text", "token_node", "token_mask")


def exhibits(bound: Bound, found: Explanations) -> Exhibits:
    """Targets of a size that can be read, of different classes, with ground truth if any has it."""
    nearest = (found.tensors["node_counts"] - CLEAREST).abs().argsort(stable=True)[: 10 * COUNT]
    items = [found[position] for position in nearest.tolist()]
    truths: dict[int, dict[str, Any]] = {}
    if bound.binding.truth:
        truths = _true_parts(bound.truth([item.target for item in items]))
        items = [item for item in items if truths[item.target]["true_nodes"]] or items
    first_of_class = {item.predicted: item for item in items[::-1]}.values()
    items.sort(key=lambda item: item not in first_of_class)

    shown = {}
    for item in items[:COUNT]:
        record = bound.binding.records[item.target if bound.binding.pooled else 0]
        present = {key: record[key] for key in _ATTRIBUTES if key in record}
        plain = {k: v.tolist() if torch.is_tensor(v) else v for k, v in present.items()}
        shown[item.target] = {k: v for k, v in plain.items() if isinstance(v, list | str)}
        shown[item.target] |= truths.get(item.target, {})
    return shown


def _true_parts(truth: Iterable[Explanation]) -> dict[int, dict[str, Any]]:
    return {
        item.target: {
            "true_nodes": item.nodes[item.node_scores > 0].tolist(),
            "true_edges": item.edges[item.edge_scores > 0].tolist(),
        }
        for item in truth
    }
