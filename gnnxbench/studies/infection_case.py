"""The picture of one Infection target: its true path beside each method's edge scores."""

from collections.abc import Mapping

import networkx as nx
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch_geometric.data import Data

from gnnxbench.core.explanations import Explanations


def typical(data: Data, found: Explanations) -> int:
    """The position of the target with the median field among those with the longest path.

    Neither the scores nor the prediction have a say in this.
    """
    distances = data.y[found.targets]
    furthest = (distances == distances.max()).nonzero().flatten().tolist()
    return sorted(furthest, key=lambda i: len(found[i].edges))[len(furthest) // 2]


def draw(data: Data, methods: Mapping[str, Explanations]) -> Figure:
    """`methods` explain the same targets. An edge's shade is its share of the panel's top score."""
    first = next(iter(methods.values()))
    position = typical(data, first)
    case = first[position]
    path = data.edge_truth[1, data.edge_truth[0] == case.target]
    panels = {"Ground truth": torch.isin(case.edges, path).float()}
    panels |= {name: found[position].edge_scores for name, found in methods.items()}

    edges = [tuple(ends) for ends in case.ends.tolist()]
    graph = nx.DiGraph(edges)
    places = nx.bfs_layout(graph.reverse(), case.target, scale=-1)
    colours = [
        "C0" if node == case.target else "C3" if data.y[node] == 0 else "lightgray"
        for node in graph
    ]
    figure = Figure(figsize=(3.6 * len(panels), 3.6), layout="constrained")
    for ax, (title, scores) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        shades = (scores / scores.max()).nan_to_num(0).numpy()
        nx.draw_networkx(
            graph,
            places,
            ax=ax,
            with_labels=False,
            node_size=110,
            node_color=colours,
            edgelist=edges,
            edge_color=list(colormaps["Greys"](0.25 + 0.75 * shades)),
            width=(0.6 + 3 * shades).tolist(),
        )
        ax.set_title(title)
        ax.set_axis_off()
    figure.supxlabel(f"Node {case.target} is blue, and infected nodes are red", fontsize="medium")
    return figure
