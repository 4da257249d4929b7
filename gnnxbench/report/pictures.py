"""Draw one explanation as a graph."""

import matplotlib.pyplot as plt
import networkx as nx
from matplotlib.axes import Axes
from torch import Tensor

from gnnxbench.core.explanations import Explanation


def _shades(scores: Tensor) -> list[float]:
    """Scores spread over 0.15 to 1, so that the least important element still shows."""
    if not len(scores):
        return []
    unit = ((scores - scores.min()) / (scores.max() - scores.min())).nan_to_num(0.5)
    return (0.15 + 0.85 * unit).tolist()


def draw(item: Explanation, top: int, ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(figsize=(6, 5))[1]
    edge_shades = _shades(item.edge_scores)
    node_shades = dict(zip(item.nodes.tolist(), _shades(item.node_scores), strict=True))
    graph = nx.DiGraph()
    graph.add_nodes_from([item.target] if item.task == "node" else [])
    for edge in item.edge_scores.argsort(descending=True)[:top].flip(0).tolist():
        graph.add_edge(*item.ends[edge].tolist(), shade=edge_shades[edge])
    marked = [item.task == "node" and node == item.target for node in graph]
    shades = [shade for _, _, shade in graph.edges(data="shade")]
    nx.draw_networkx(
        graph,
        nx.spring_layout(graph.to_undirected(), seed=0),
        ax=ax,
        node_color=[plt.get_cmap("Oranges")(0.7 * node_shades[node]) for node in graph],
        edgecolors=["black" if target else "lightgray" for target in marked],
        linewidths=[2.5 if target else 1.0 for target in marked],
        edge_color=[plt.get_cmap("Blues")(shade) for shade in shades],
        width=[0.5 + 2.5 * shade for shade in shades],
        connectionstyle="arc3,rad=0.1",
        font_size=8,
    )
    ax.set_title(f"{item.task} {item.target}, predicted {item.predicted:g}")
    ax.set_axis_off()
    return ax
