"""The figures of the KEdge studies: a panel for each setting, and one legend."""

from collections.abc import Iterator, Mapping

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnnxbench.harness.cell import BASELINE
from gnnxbench.studies.thesis import DISTRIBUTIONS

_COLUMNS = 3
_MARKERS = "*osD^vPX"


def accuracy(points: pd.DataFrame, lines: pd.DataFrame) -> Figure:
    figure = Figure(layout="constrained")
    for ax, title, part in _panels(figure, points, "test accuracy"):
        own = lines[lines["setting"] == title].set_index("distribution")
        for name, twins in part.groupby("distribution", sort=False):
            index = DISTRIBUTIONS.index(name)
            color = f"C{index}"
            ax.plot(twins["removed"], twins["accuracy"], _MARKERS[index], c=color, ms=5, label=name)
            if name in own.index:
                ax.plot([0, 1], own.loc[name, ["at 0", "at 1"]], c=color, lw=1.2)
        ax.axhline(part["ungated"].iloc[0], c="black", ls="--", label="ungated model")
    return figure


def fidelity(values: pd.DataFrame, ungated: Mapping[str, float]) -> Figure:
    """Lines join the means over distributions, and each dot is one of them."""
    figure = Figure(layout="constrained")
    series = {
        "published": ("KEdge, thesis", "C1", -0.015),
        "ours": ("KEdge, ours", "C0", 0),
        BASELINE: ("random, same twins", "C7", 0.015),
    }
    for ax, title, part in _panels(figure, values, "integrated fidelity"):
        for column, (label, color, aside) in series.items():
            ax.plot(part["level"] + aside, part[column], ".", c=color, alpha=0.6)
            ax.plot(part.groupby("level")[column].mean(), c=color, label=label)
        ax.axhline(ungated[title], c="black", ls="--", label="random, ungated model")
    return figure


def _panels(
    figure: Figure, frame: pd.DataFrame, quantity: str
) -> Iterator[tuple[Axes, str, pd.DataFrame]]:
    """Each setting's axes and part of `frame`. Once they are drawn, the legend follows them."""
    groups = frame.groupby("setting", sort=False)
    places = groups.ngroups + 1
    shape = -(-places // _COLUMNS), min(places, _COLUMNS)
    figure.set_size_inches(3.6 * shape[1], 3.1 * shape[0])
    handles: dict[str, Artist] = {}
    for place, (title, part) in enumerate(groups, 1):
        ax = figure.add_subplot(*shape, place)
        ax.set(title=title, xlabel="share of edges removed", ylabel=quantity, xlim=(-0.04, 1.04))
        yield ax, str(title), part
        drawn, labels = ax.get_legend_handles_labels()
        handles.update(zip(labels, drawn, strict=True))
    spare = figure.add_subplot(*shape, places)
    spare.set_axis_off()
    spare.legend(handles.values(), handles.keys(), loc="center", frameon=False)
