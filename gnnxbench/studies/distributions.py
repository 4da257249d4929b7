"""Draw the hard distributions, as Figures 1 to 3 of Nauen (2021) do.

`python -m gnnxbench.studies.distributions DIR` writes the figures.
"""

from pathlib import Path

import numpy as np
import torch
import typer
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from gnnx_kernels.hard import LAWS, Clipped, distribution

# Parameters at which each law shows both point masses, if it has them.
_EXAMPLES = {
    "kuma": (2.0, 3.0),
    "hard_kuma": (0.7, 0.9),
    "hard_beta": (1.2, 0.8),
    "hard_cauchy": (0.6, 0.2),
    "hard_gumbel": (0.25, 0.35),
    "hard_laplace": (0.4, 0.35),
    "hard_normal": (0.4, 0.4),
    "hard_weibull": (0.7, 1.3),
    "hard_concrete": (0.3, 0.6),
}


def transformations() -> Figure:
    """A row for each way to a hard law: the base law X, that law moved, and the clipped one."""
    beyond = (-0.5, 1.5)
    steps = {
        "Normal(0.4, 0.4)": (stats.norm(0.4, 0.4), "X", distribution("hard_normal", 0.4, 0.4)),
        "Weibull(1, 2)": (
            stats.weibull_min(2),
            "X − 0.5",
            distribution("hard_weibull", 1.0, 2.0, shift=beyond[0]),
        ),
        "Beta(2, 2.5)": (
            stats.beta(2, 2.5),
            "2X − 0.5",
            distribution("hard_beta", 2.0, 2.5, stretch=beyond),
        ),
    }
    figure = Figure((9, 6), layout="constrained")
    x = np.linspace(-1, 2.5, 701)
    rows = figure.subplots(len(steps), 3, sharex=True, sharey="row")
    for (name, (base, moved, hard)), (first, second, third) in zip(
        steps.items(), rows, strict=True
    ):
        density = base.pdf((x - hard.law.offset) / hard.law.width) / hard.law.width
        first.plot(x, base.pdf(x))
        first.set(title=f"X ~ {name}", ylabel="density, or mass")
        second.plot(x, density)
        second.fill_between(x, density, where=(x <= 0) | (x >= 1), color="C1", alpha=0.4)
        second.set_title(f"{moved}, with its tails")
        _draw(third, hard)
        third.set_title(f"clip({moved}, 0, 1)")
        first.set_ylim(bottom=0)
    return figure


def gallery() -> Figure:
    """Each law with its default stretch or shift, and its mean."""
    figure = Figure((9, 6), layout="constrained")
    for name, ax in zip(LAWS, figure.subplots(3, 3, sharex=True, sharey=True).flat, strict=True):
        a, b = _EXAMPLES[name]
        hard = distribution(name, a, b)
        _draw(ax, hard)
        ax.axvline(float(hard.mean), c="gray", ls=":")
        ax.set(title=f"{name}({a:g}, {b:g})", ylim=(0, 2), xlim=(-0.3, 1.3), xticks=(0, 0.5, 1))
    figure.supylabel("density, or mass")
    return figure


def _draw(ax: Axes, hard: Clipped) -> None:
    edges = torch.linspace(1e-4, 1 - 1e-4, 101)
    ax.plot((edges[1:] + edges[:-1]) / 2, hard.cdf(edges).diff() / edges.diff())
    for place, mass, side in ((0, hard.prob_zero, "right"), (1, hard.prob_one, "left")):
        if height := float(mass):
            ax.plot([place, place], [0, height], "-o", c="C1", markevery=[1])
            ax.text(place, height, f"  {height:.2f}  ", ha=side, va="center", color="C1")


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    transformations().savefig(folder / "transformations.png", dpi=90)
    gallery().savefig(folder / "distributions.png", dpi=90)


if __name__ == "__main__":
    typer.run(write)
