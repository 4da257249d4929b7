"""The pictures of one table: a few targets under each explainer, and any prototypes.

A target is laid out once, and an explainer adds only a digit for each node and line.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from scipy.sparse.csgraph import breadth_first_order

from gnnxbench.harness.cell import BASELINE, Cell, Prototype
from gnnxbench.harness.store import Store
from gnnxbench.report.samples import Sample, samples
from gnnxbench.report.sketch import (
    Ids,
    Lines,
    adjacency,
    atoms_of,
    is_document,
    layout,
    shades,
    symbols,
)
from gnnxbench.report.statistics import Array
from gnnxbench.report.text import highlight, token_scores
from gnnxbench.report.wording import counted

# More than this cannot be told apart in a small picture. A node's field is the denser.
_LINES = {"node": 48, "graph": 160}
_EXPLAINERS, _TEXT_EXPLAINERS, _PROTOTYPES = 48, 8, 24


class Figure(NamedTuple):
    explainer: str | None  # None for what is no explainer's work
    caption: str = ""
    nodes: str = ""  # a shade from 0 to 9 for each
    lines: str = ""
    sketch: dict[str, Any] | None = None  # in place of its exhibit's
    text: Markup | None = None


class Exhibit(NamedTuple):
    title: str
    remark: str
    figures: list[Figure]
    sketch: dict[str, Any] | None = None


def gallery(store: Store, cells: Sequence[Cell]) -> list[Exhibit]:
    """For the finished `cells` of one table and seed, best first."""
    explained = [cell for cell in cells if cell.kind == "explainer" and cell.result]
    exhibits = list(_targets(store, explained)) if explained else []
    return exhibits + [_prototypes(one) for one in cells if one.result and one.result.prototypes]


def _targets(store: Store, cells: Sequence[Cell]) -> Iterator[Exhibit]:
    facts, task = store.exhibits(cells[0]), cells[0].task
    names = dict(zip(task.target_ids, task.target_names or (), strict=False)) if task else {}
    most = _TEXT_EXPLAINERS if any(map(is_document, facts.values())) else _EXPLAINERS
    for target, items in samples(store, cells, list(facts), most).items():
        if items:
            is_text = is_document(facts[target]) and next(iter(items.values())).task == "graph"
            exhibit = (_document if is_text else _field)(items, facts[target])
            yield exhibit._replace(title=f"{exhibit.title} {names.get(target, target)}")


def _document(items: Mapping[str, Sample], facts: Mapping[str, Any]) -> Exhibit:
    tokens, figures = facts["text"].split(" "), []
    if "token_mask" in facts:
        marked = highlight(tokens, {"human rationale": facts["token_mask"]})
        figures.append(Figure(None, text=marked))
    for name, item in items.items():
        scores = token_scores(item.node_scores, facts["token_node"])
        figures.append(Figure(name, text=highlight(tokens, {name: scores})))
    first = next(iter(items.values()))
    return Exhibit("document", f"Predicted {first.predicted:g}.", figures)


def _field(items: Mapping[str, Sample], facts: Mapping[str, Any]) -> Exhibit:
    first = next(iter(items.values()))
    ids, edge_ids = first.nodes, first.edges
    lines = Lines(ids, first.ends)
    # Shades of the nodes and of the lines. A cell from another version can have other fields.
    shaded: dict[str | None, tuple[Array, Array]] = {
        name: (shades(item.node_scores), shades(lines.scores(item.edge_scores)))
        for name, item in items.items()
        if np.array_equal(item.nodes, ids) and np.array_equal(item.edges, edge_ids)
    }
    if facts.get("true_nodes") or facts.get("true_edges"):
        true_nodes = np.isin(ids, facts.get("true_nodes", []))
        true_lines = lines.scores(np.isin(edge_ids, facts.get("true_edges", [])))
        shaded = {None: (true_nodes.astype(np.float64), true_lines), **shaded}

    target = int(np.searchsorted(ids, first.target)) if first.task == "node" else None
    remark, limit = f"Predicted {first.predicted:g}.", _LINES[first.task]
    nodes, kept = np.arange(len(ids)), np.arange(len(lines.ends))
    if max(len(kept), len(nodes) - 1) > limit:
        by_lines = [pair[1] for name, pair in shaded.items() if name != BASELINE or len(items) == 1]
        kept = _best_lines(by_lines, limit)
        if target is not None:
            kept = np.union1d(kept, list(_paths(len(ids), lines.ends, kept, target))).astype(int)
        nodes = np.union1d(lines.ends[kept], [target or 0])
        remark += (
            f" Of the field's {counted(len(lines.ends), 'link')}, these {len(kept)} are the"
            " explainers' best" + ("." if target is None else ", with their paths to the target.")
        )

    atoms = atoms_of(facts, ids[nodes])
    sketch = _sketch(len(nodes), np.searchsorted(nodes, lines.ends[kept]), atoms)
    sketch["target"] = None if target is None else int(np.searchsorted(nodes, target))
    figures = [
        Figure(name, name or "ground truth", _digits(of_nodes[nodes]), _digits(of_lines[kept]))
        for name, (of_nodes, of_lines) in shaded.items()
    ]
    return Exhibit("molecule" if atoms and target is None else first.task, remark, figures, sketch)


def _best_lines(shaded: Sequence[Array], limit: int) -> Ids:
    """Each explainer's best line, then each one's second best, and so on. Never its worst."""
    scores = np.stack(shaded)
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    best = np.where(scores > 0, ranks, np.inf).min(axis=0)
    chosen = np.argsort(best, kind="stable")[:limit]
    return np.sort(chosen[np.isfinite(best[chosen])])


def _paths(count: int, ends: Ids, chosen: Ids, target: int) -> Iterator[int]:
    """The lines on shortest paths from the `chosen` ones to the target."""
    _, parents = breadth_first_order(adjacency(count, ends), target, directed=False)
    keys, reached = ends @ [count, 1], {target}
    for node in np.unique(ends[chosen]).tolist():
        while node not in reached and parents[node] >= 0 and len(reached) < 4 * len(chosen):
            reached.add(node)
            parent = int(parents[node])
            yield int(np.searchsorted(keys, min(node, parent) * count + max(node, parent)))
            node = parent


def _prototypes(cell: Cell) -> Exhibit:
    assert cell.result
    prototypes = sorted(cell.result.prototypes, key=lambda one: (one.label, -one.probability))
    drawn = [one for one in prototypes if len(one.nodes) <= _LINES["graph"]][:_PROTOTYPES]
    remark = "Patterns that the model takes for a class, each with its probability."
    if len(drawn) < len(prototypes):
        remark += f" These are {len(drawn)} of {len(prototypes)}."
    return Exhibit(f"{cell.explainer.spec} prototypes", remark, list(map(_prototype, drawn)))


def _prototype(one: Prototype) -> Figure:
    ends = Lines(one.nodes, one.ends).ends
    caption = f"class {one.label}: {one.probability:.3f}, in graph {one.graph}"
    sketch = _sketch(len(one.nodes), ends, one.atoms)
    return Figure(None, caption, "6" * len(one.nodes), "6" * len(ends), sketch)


def _sketch(count: int, ends: Ids, atoms: Sequence[int] | None) -> dict[str, Any]:
    places = layout(count, ends, molecule=atoms is not None)
    return {
        "places": (20 * places).round().astype(int).tolist(),
        "ends": ends.tolist(),
        "symbols": None if atoms is None else symbols(atoms),
    }


def _digits(shaded: Array) -> str:
    return bytes((ord("0") + 9 * shaded).round().astype(np.uint8)).decode()
