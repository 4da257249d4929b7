"""Gradients of the explained number y, in the features x or in the scales of the edges.

The methods differ in where they take the gradient, and in whether they multiply it by the input.
The input of an edge is its scale, which is 1.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from gnnxbench.engine import Probe, Scaled, Scores, Shifted
from gnnxbench.engine.edit import FeatureEdit
from gnnxbench.engine.noise import POOL_BITS
from gnnxbench.explainers.base import Explainer, Incident


@dataclass(frozen=True, kw_only=True)
class Gradients(Explainer):
    """∂y/∂x (Simonyan, Vedaldi and Zisserman 2014)."""

    over: Literal["features", "edges"] = "features"
    # From features to a node's score. For an edge, `l2` is the absolute value.
    reduce: Literal["l2", "sum"] = "l2"
    incident: Incident = "mean"  # from edges to a node's score

    on_twins: ClassVar[bool] = True
    times_input: ClassVar[bool] = False

    @property
    def to_nodes(self) -> Incident:
        return self.incident

    @property
    def points(self) -> int:
        return 1

    def factors(self, probe: Probe, points: slice) -> Tensor:
        """[V, 1] or [V, e]: what multiplies the input at each of these points."""
        return probe.features.x.new_ones(1, 1)

    def features(self, probe: Probe, points: slice) -> FeatureEdit | None:
        at_input = self.points == 1 and type(self).factors is Gradients.factors
        return None if at_input else Scaled(self.factors(probe, points))

    def __call__(self, probe: Probe) -> Scores:
        if self.over == "edges":
            mean = probe.scale_grad(self.points, lambda v: self.factors(probe, v)) / self.points
            return Scores(edges=mean.abs() if self.reduce == "l2" else mean)
        total = probe.feature_grad(self.points, lambda v: self.features(probe, v))
        return Scores(nodes=total.per_node(self.reduce, self.times_input) / self.points)


@dataclass(frozen=True, kw_only=True)
class GuidedBackprop(Gradients):
    """∂y/∂x, where only positive gradients go back into a rectifier (Springenberg et al. 2015)."""

    on_twins: ClassVar[bool] = False

    def __call__(self, probe: Probe) -> Scores:
        with probe.rectifying(torch.relu):
            return super().__call__(probe)


@dataclass(frozen=True, kw_only=True)
class GradInput(Gradients):
    """x · ∂y/∂x (Shrikumar et al. 2017)."""

    times_input: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class IntegratedGradients(GradInput):
    """x · ∫₀¹ ∂y/∂x(αx) dα, by the midpoint rule (Sundararajan, Taly and Yan 2017)."""

    steps: PositiveInt = 50

    @property
    def points(self) -> int:
        return self.steps

    def factors(self, probe: Probe, points: slice) -> Tensor:
        return (probe.numbers(points)[:, None].to(probe.features.x.dtype) + 0.5) / self.steps


@dataclass(frozen=True, kw_only=True)
class SmoothGrad(GradInput):
    """x · E[∂y/∂x(x + ε)] with Gaussian ε (Smilkov et al. 2017, in the form of Nauen 2021)."""

    samples: PositiveInt = 100
    # The standard deviation of ε, as a share of the largest absolute input.
    noise: NonNegativeFloat = 0.15

    @property
    def points(self) -> int:
        return self.samples

    def factors(self, probe: Probe, points: slice) -> Tensor:
        return torch.add(1, probe.draws("smoothgrad", "edges").normal(points), alpha=self.noise)

    def features(self, probe: Probe, points: slice) -> FeatureEdit:
        pool = probe.features.pool(probe.seed, self.noise * probe.features.largest)
        return Shifted(pool, probe.draws("smoothgrad", "nodes").integers(points, POOL_BITS))
