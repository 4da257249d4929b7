"""Draw one explanation with matplotlib: as a graph, a molecule or highlighted text."""

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gnnxbench.core.explanations import Explanation
from gnnxbench.report import text
from gnnxbench.report.sketch import Lines, atoms_of, is_document, layout, shades, symbols


def draw(item: Explanation, top: int, ax: Axes | None) -> Axes:
    if item.task == "graph" and is_document(item.graph):
        return text.draw(item, ax)
    ax = ax or plt.subplots(figsize=(6, 5))[1]
    if atoms := atoms_of(item.graph, item.nodes.numpy()):
        _molecule(item, atoms, top, ax)
    else:
        _graph(item, top, ax)
    ax.set_title(f"{item.task} {item.target}, predicted {item.predicted:g}")
    ax.set_axis_off()
    return ax


def _shades(scores: ArrayLike) -> list[float]:
    """From 0.15, so that the least important element still shows."""
    return (0.15 + 0.85 * shades(scores)).tolist()


def _graph(item: Explanation, top: int, ax: Axes) -> None:
    edge_shades = _shades(item.edge_scores.double())
    node_shades = dict(zip(item.nodes.tolist(), _shades(item.node_scores.double()), strict=True))
    graph = nx.DiGraph()
    graph.add_nodes_from([item.target] if item.task == "node" else [])
    for edge in item.edge_scores.argsort(descending=True)[:top].flip(0).tolist():
        graph.add_edge(*item.ends[edge].tolist(), shade=edge_shades[edge])
    marked = [item.task == "node" and node == item.target for node in graph]
    shown = [shade for _, _, shade in graph.edges(data="shade")]
    nx.draw_networkx(
        graph,
        nx.spring_layout(graph.to_undirected(), seed=0),
        ax=ax,
        node_color=[plt.get_cmap("Oranges")(0.7 * node_shades[node]) for node in graph],
        edgecolors=["black" if target else "lightgray" for target in marked],
        linewidths=[2.5 if target else 1.0 for target in marked],
        edge_color=[plt.get_cmap("Blues")(shade) for shade in shown],
        width=[0.5 + 2.5 * shade for shade in shown],
        connectionstyle="arc3,rad=0.1",
        font_size=8,
    )


def _molecule(item: Explanation, atoms: list[int], top: int, ax: Axes) -> None:
    """All of it, since a part is another molecule. Bonds outside the `top` edges stay grey."""
    bonds, count = Lines(item.nodes, item.ends), len(item.nodes)
    scores = item.edge_scores.double().numpy()
    among_top = bonds.scores(np.argsort(np.argsort(-scores)) < top) > 0
    shown = np.where(among_top, _shades(bonds.scores(scores)), 0).tolist()
    places = layout(count, bonds.ends, molecule=True)
    # A bond's length in points, so that the atoms of a large molecule do not cover each other.
    inches = np.divide(ax.bbox.size, ax.figure.dpi)
    bond = min(48.0, float((72 * inches / (np.ptp(places, axis=0) + 2)).min()))
    nx.draw_networkx(
        nx.empty_graph(count),
        dict(enumerate(places)),
        ax=ax,
        edgelist=bonds.ends.tolist(),
        labels=dict(enumerate(symbols(atoms))),
        node_size=(0.6 * bond) ** 2,
        node_color=plt.get_cmap("Oranges")(0.7 * np.array(_shades(item.node_scores.double()))),
        edgecolors="lightgray",
        edge_color=[plt.get_cmap("Blues")(max(s, 0.3)) if s else "lightgray" for s in shown],
        width=[bond * (0.04 + 0.1 * shade) for shade in shown],
        font_size=0.32 * bond,
    )
    ax.set_aspect("equal", adjustable="datalim")
