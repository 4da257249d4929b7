"""Class activation maps: node states h, weighed by a pooled vector, weights or gradients."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Probe, Scores, State
from gnnxbench.explainers.base import Explainer


def _need_pooling(name: str, binding: Binding, instead: str = "") -> None:
    if not binding.pooled:
        raise Unsupported(f"{name} needs a model that pools a graph's nodes{instead}")


def _pooled(states: list[State]) -> list[State]:
    pooled = [state for state in states if state.pooled]
    if not pooled:
        raise Unsupported("the model's pooling is neither a PyG global pool nor an Aggregation")
    return pooled


def _along(probe: Probe, rows: Tensor, vectors: Tensor) -> Tensor:
    """The product of each of the [n, C] rows with its own target's vector, out of [B, C]."""
    if rows.size(1) != vectors.size(1):
        raise Unsupported("the model's pooling changes the width of the node states")
    return (rows * vectors[probe.field.node_owner]).sum(1)


@dataclass(frozen=True, kw_only=True)
class CAM(Explainer):
    """Summed over the model's pooling layers:

    - `pooled`: ⟨h_v, h_pool⟩, which ignores the class (Nauen 2021).
    - `weights`: ⟨h_v, w_c⟩ (Zhou et al. 2016). w_c is the gradient of the class's logit in
      h_pool, which is the class's row of weights where the head is linear.
    """

    form: Literal["pooled", "weights"] = "pooled"

    def check(self, binding: Binding) -> None:
        _need_pooling("cam", binding)

    def __call__(self, probe: Probe) -> Scores:
        terms = [
            _along(probe, state.value, pooled if self.form == "pooled" else weights)
            for state in _pooled(probe.states(logit=True))
            for pooled, weights in state.pooled
        ]
        return Scores(nodes=sum(terms[1:], terms[0]))


@dataclass(frozen=True, kw_only=True)
class GradCAM(Explainer):
    """Gradients of the explained number y in the node states:

    - `pooled`: ⟨∂y/∂h_v, h_pool⟩ (Nauen 2021). It is constant under sum or mean pooling.
    - `last`: ⟨h_v, ∂y/∂h_v⟩ at the states that are pooled (Sanchez-Lengeling et al. 2020).
    - `all`: the mean of that over the layers.

    On a node task the last layer is left out, since its output matters only at the target.
    """

    form: Literal["pooled", "last", "all"] = "all"

    def check(self, binding: Binding) -> None:
        if self.form == "pooled":
            _need_pooling(f"gradcam:form={self.form}", binding, "; on a node task use form=all")
        elif not binding.pooled and not binding.has_states:
            raise Unsupported("gradcam needs at least two layers on a node task")

    def __call__(self, probe: Probe) -> Scores:
        states = probe.states()
        if self.form == "pooled":
            terms = [
                _along(probe, state.gradient, pooled)
                for state in _pooled(states)
                for pooled, _ in state.pooled
            ]
            return Scores(nodes=sum(terms[1:], terms[0]))
        if self.form == "last":
            states = _pooled(states) if probe.field.depth is None else states[-1:]
        if not states:
            raise Unsupported("gradcam finds no hidden node states in this model")
        terms = [(state.value * state.gradient).sum(1) for state in states]
        return Scores(nodes=sum(terms[1:], terms[0]) / len(terms))
