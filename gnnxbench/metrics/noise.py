"""Fidelity under noise: keep the best nodes, and draw all other features from their columns."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from pydantic import PositiveInt
from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Edit, Probe, Swapped
from gnnxbench.engine.noise import POOL_BITS
from gnnxbench.metrics.base import CURVE_POINTS, Case, Curved, Metric, TopMetric


@dataclass(frozen=True, kw_only=True)
class _NoiseFidelity(Metric):
    samples: PositiveInt = 100

    def check(self, binding: Binding) -> None:
        if binding.head.mode == "regression":
            raise Unsupported("fidelity under noise needs classes; use fidelity_plus on regression")

    def defined(self, binding: Binding) -> bool:
        return not binding.features.all_equal

    def survival(self, probe: Probe, kept: Tensor) -> Tensor:
        """[steps, B]: the share of samples that keep the class, for [steps, n] kept nodes.

        Every step, and every explainer, meets the same noise.
        """
        steps = len(kept)
        pool, draws = probe.features.pool(probe.seed), probe.draws("fidelity", "nodes")

        @lru_cache(1)
        def noise(first: int, last: int) -> Tensor:
            return draws.integers(slice(first, last + 1), POOL_BITS)

        def make(variants: slice) -> Edit:
            first, numbers = variants.start // steps, probe.numbers(variants)
            rows = noise(first, (variants.stop - 1) // steps)
            rows = rows if len(rows) == 1 else rows.index_select(0, numbers // steps - first)
            return Edit(Swapped(pool, rows, kept.index_select(0, numbers % steps)))

        agrees = probe.sweep(self.samples * steps, make, lambda result: result.agrees)
        return agrees.view(self.samples, steps, -1).sum(0).double() / self.samples


@dataclass(frozen=True, kw_only=True)
class RDTFidelity(_NoiseFidelity, TopMetric):
    """The probability that the class survives when only the top nodes keep their features.

    Funke, Khosla and Anand 2021; Definition 3.3.1 of Nauen 2021.
    """

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        field = probe.field
        top = self.top(field.sizes("nodes"))[field.node_owner]
        return self.survival(probe, (probe.ranks(case.node_scores, "nodes") < top)[None])[0]


@dataclass(frozen=True, kw_only=True)
class IntegratedFidelity(_NoiseFidelity):
    """The mean of that probability over the top ⌊n(j + ½)/m⌋ of n nodes, for j < m = min(n, steps).

    Definition 3.3.2 of Nauen 2021.
    """

    steps: PositiveInt = 32

    def __call__(self, probe: Probe, case: Case) -> Curved:
        field = probe.field
        n = field.sizes("nodes")
        m = n.clamp(max=self.steps)
        j = torch.arange(int(m.max()), device=n.device)[:, None]
        top = n * (2 * j + 1) // (2 * m)
        kept = probe.ranks(case.node_scores, "nodes") < top[:, field.node_owner]
        survival = self.survival(probe, kept)
        points = torch.arange(CURVE_POINTS, device=n.device)[:, None]
        step = (points * m // (CURVE_POINTS - 1)).minimum(m - 1)
        curves = survival.gather(0, step)
        curves[-1] = 1  # with every node kept, nothing changes
        return Curved((survival * (j < m)).sum(0) / m, curves.T)
