"""A few targets' stored explanations, as arrays. Importing torch would outlast the whole page."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load

from gnnxbench.harness.cell import BASELINE, Cell, Packed
from gnnxbench.harness.store import Store
from gnnxbench.report.sketch import Ids
from gnnxbench.report.statistics import Array

# A cell's files are read whole, so where a table's fields are large, fewer explainers are drawn.
_BYTES_READ, _FEWEST = 80_000_000, 4


class Sample(NamedTuple):
    """As an `Explanation`."""

    task: str
    target: int
    predicted: float
    nodes: Ids
    node_scores: Array
    edges: Ids
    edge_scores: Array
    ends: Ids


def samples(
    store: Store, cells: Sequence[Cell], targets: Sequence[int], most: int
) -> dict[int, dict[str, Sample]]:
    """Each target's explanations by the first of `cells`, and last by the baseline."""
    found: dict[int, dict[str, Sample]] = {target: {} for target in targets}
    read = 0
    for position, cell in enumerate(sorted(cells, key=lambda c: c.explainer.spec == BASELINE)):
        full = position + 1 >= most or (read > _BYTES_READ and position >= _FEWEST)
        wanted = targets and (not full or cell.explainer.spec == BASELINE)
        if wanted and cell.result and cell.result.explained and (packed := store.packed(cell)):
            read += sum(map(len, packed))
            for sample in _unpacked(packed, cell.result.explained.task, targets):
                found[sample.target][cell.explainer.spec] = sample
    return found


def _unpacked(packed: Packed, task: str, targets: Sequence[int]) -> Iterator[Sample]:
    arrays = load(packed.fields) | load(packed.scores)
    names = {"node": ("nodes", "node_scores"), "edge": ("edges", "edge_scores", "ends")}
    for position in np.flatnonzero(np.isin(arrays["targets"], targets)):
        elements: dict[str, Any] = {}
        for kind, own in names.items():
            counts = arrays[f"{kind}_counts"]
            start = counts[:position].sum()
            elements |= {name: arrays[name][start:][: counts[position]].copy() for name in own}
        target, predicted = (arrays[name][position].item() for name in ("targets", "predicted"))
        yield Sample(task, target, predicted, **elements)
