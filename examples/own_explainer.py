"""An explainer and a metric of your own, beside the baselines: `python examples/own_explainer.py`

Or from the command line:

    gnnxbench run --dataset karate --explainer all \\
        --explainer examples/own_explainer.py:Dropping:samples=32
"""

from dataclasses import dataclass

import torch

import gnnxbench
from gnnxbench.engine import Edit, Scores
from gnnxbench.explainers.base import Explainer


@dataclass(frozen=True, kw_only=True)
class Dropping(Explainer):
    """An edge scores by how much the prediction drops in the random subgraphs that lack it.

    The probe runs all targets and all samples in batches.
    """

    samples: int = 64
    keep: float = 0.8

    def __call__(self, probe):
        kept = probe.draws("dropping", "edges").uniform(slice(0, self.samples)) < self.keep
        drops = probe.sweep(
            self.samples,
            lambda variants: Edit(keep=kept[variants]),
            lambda result: result.drop(probe.clean),
        )
        return Scores(edges=((drops - drops.mean(0))[:, probe.field.edge_owner] * ~kept).mean(0))


def saliency(model, data, target):
    """A plain function is the short way. It runs once for each target."""
    model(data.x.requires_grad_(), data.edge_index)[target].max().backward()
    return data.x.grad.norm(dim=1)


def focus(model, data, explanation):
    """The share of the edges' scores that the best three have."""
    sizes = torch.sort(explanation.edge_scores.abs(), descending=True).values
    return sizes[:3].sum() / sizes.sum()


if __name__ == "__main__":
    board = gnnxbench.run(
        datasets="karate",
        models="gcn",
        explainers=[Dropping(), saliency, "gradients", "gnnexplainer"],
        metrics=["fidelity_plus", focus],
        seeds=2,
        out="results/own_explainer",
    )
    print(board[["explainer", "fidelity_plus", "focus", "seconds_per_target"]])
