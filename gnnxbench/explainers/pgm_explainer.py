"""PGM-Explainer: which nodes the prediction depends on, when features are perturbed at random."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Edit, Field, Probe, Scores, Swapped
from gnnxbench.engine.draws import Draws, stream_key
from gnnxbench.engine.noise import POOL_BITS, POOL_ROWS, Pool
from gnnxbench.explainers.search import Needs, Search, ranges

_COUNTED = 2**17  # samples times nodes that are counted at a time
_CHANGED = 8  # a graph's prediction has changed in one sample of so many


@dataclass(frozen=True, kw_only=True)
class PGMExplainer(Search):
    """1 − p, of a χ² test of independence between a node and the target (Vu and Thai 2020).

    Each sample perturbs each node with probability ½. As in PyG, a node's variable says whether it
    was perturbed, and whether its own probability of the target's class fell by over `threshold`.
    For a graph, being perturbed is tested against being in the eighth of samples that lose most.
    """

    samples: PositiveInt = 100
    threshold: NonNegativeFloat = 0.1
    # New features: random bits, zeros, or draws from their own columns.
    perturbation: Literal["randint", "zero", "columns"] = "randint"

    remedy: ClassVar[str] = "ask for fewer samples="

    def check(self, binding: Binding) -> None:
        if binding.head.mode == "regression":
            raise Unsupported("PGM-Explainer needs classes; use shapley or occlusion on regression")

    def needs(self, field: Field) -> Needs:
        n = field.sizes("nodes").double()
        samples = torch.full_like(n, self.samples)
        # The outputs of a whole field take one twice as deep: on Cora, 40 times the work.
        return Needs(samples * (1 if field.depth is None else 40), 32 * samples)

    def pool(self, probe: Probe) -> Pool:
        x = probe.features.x
        if self.perturbation == "columns":
            return probe.features.pool(probe.seed)
        rows = torch.zeros(POOL_ROWS, x.size(1))
        if self.perturbation == "randint":
            generator = torch.Generator().manual_seed(stream_key(probe.seed, "bits"))
            rows.random_(2, generator=generator)
        return Pool(rows.to(x))

    def __call__(self, probe: Probe) -> Scores:
        pool = self.pool(probe)
        if probe.field.depth is None:
            return Scores(nodes=self._of_graphs(probe, pool))
        return Scores(nodes=self.apart(probe, "nodes", lambda one: self._of_node(one, pool)))

    def _of_node(self, probe: Probe, pool: Pool) -> Tensor:
        n, draws = len(probe.field.nodes), probe.draws("pgm", "nodes")
        (joint, place), order = probe.joint(), probe.field.node_order
        beyond, predicted = (0, len(joint.field.nodes) - n), probe.clean.predicted
        floor = replace(joint.clean, predicted=predicted).probability - self.threshold
        counts = draws.keys.new_zeros(n, 16)
        for block in ranges(self.samples, _COUNTED // len(joint.field.nodes)):
            perturbed, rows = perturbations(draws, block)
            rows, kept = F.pad(rows[:, order], beyond), ~F.pad(perturbed[:, order], beyond)
            changed = joint.sweep(
                len(rows),
                partial(_swapping, pool, rows, kept),
                lambda result: replace(result, predicted=predicted).probability < floor,
            )
            state = 2 * perturbed.T + changed.T[place]
            counts.scatter_add_(1, 4 * state + state[0], torch.ones_like(state))
        scores = dependence(counts.view(n, 4, 4))
        scores[0] = 1  # the target
        return scores

    def _of_graphs(self, probe: Probe, pool: Pool) -> Tensor:
        owner, draws = probe.field.node_owner, probe.draws("pgm", "nodes")

        def make(samples: slice) -> Edit:
            perturbed, rows = perturbations(draws, samples)
            return Edit(Swapped(pool, rows, ~perturbed))

        left = probe.sweep(self.samples, make)
        ordered = left.sort(0).values
        # Samples that only rounding sets apart are on the same side.
        changed = left < ordered[self.samples // _CHANGED] - 1e-5 * (ordered[-1] - ordered[0])
        counts = owner.new_zeros(len(owner), 4)
        for block in ranges(self.samples, _COUNTED // len(owner)):
            cell = (2 * perturbations(draws, block)[0] + changed[block][:, owner]).T
            counts.scatter_add_(1, cell, torch.ones_like(cell))
        return dependence(counts.view(-1, 2, 2)).to(probe.features.x)


def _swapping(pool: Pool, rows: Tensor, kept: Tensor, variants: slice) -> Edit:
    return Edit(Swapped(pool, rows[variants], kept[variants]))


def perturbations(draws: Draws, samples: slice) -> tuple[Tensor, Tensor]:
    """[samples, n]: whether each node is perturbed, and its row of the pool."""
    bits = draws.integers(samples, POOL_BITS + 1)
    return bits >= POOL_ROWS, bits & (POOL_ROWS - 1)


def dependence(counts: Tensor) -> Tensor:
    """1 − p of Pearson's test on [n, a, b] tables, with Yates's correction where SciPy has it."""
    counts = counts.double()
    rows, columns = counts.sum(2, keepdim=True), counts.sum(1, keepdim=True)
    expected = rows * columns / rows.sum(1, keepdim=True)
    freedom = (rows.count_nonzero((1, 2)) - 1) * (columns.count_nonzero((1, 2)) - 1)
    gaps = ((counts - expected).abs() - 0.5 * (freedom == 1)[:, None, None]).clamp_min(0)
    statistic = (gaps.square() / expected).nansum((1, 2))
    return torch.special.gammainc(freedom.clamp_min(1).double() / 2, statistic / 2)
