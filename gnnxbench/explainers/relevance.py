"""Layer-wise relevance propagation: the predicted class's logit, shared out layer by layer.

A layer is all that lies between two activations or norms. Its unit z is a sum of terms, one for
each path from an input, and hands its relevance to them in proportion to a weight that the rule
gives. Activations and norms hand relevance on unchanged; attention and gates are constants.

The terms that have z's own sign sum to (z + sign(z) · Σ|term|) / 2. So a second pass, with the
absolute values of all inputs and weights, gives each rule without a tensor of all terms.
"""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Edit, Probe, Result, Room, Scores
from gnnxbench.engine.probe import Stretches, gathered
from gnnxbench.engine.stretches import Form
from gnnxbench.explainers.base import Explainer, Incident

_PLAIN = Form()
_ABSOLUTE = Form(torch.abs, torch.abs, torch.abs, signs=False)
_SQUARED = Form(torch.square, torch.zeros_like, torch.ones_like, signs=False)
_ROUNDING = 1e-5  # a sum this much smaller than its parts is what rounding left of 0


@dataclass(frozen=True, kw_only=True)
class _Relevance(Explainer):
    # An edge's relevance is what passes through its messages, summed over the layers.
    over: Literal["features", "edges"] = "features"
    # From features to a node's score. For an edge, `l2` is the absolute value.
    reduce: Literal["l2", "sum"] = "l2"
    incident: Incident = "mean"  # from edges to a node's score

    @property
    def to_nodes(self) -> Incident:
        return self.incident

    def check(self, binding: Binding) -> None:
        if any(isinstance(m, nn.RNNBase | nn.RNNCellBase) for m in binding.runner.module.modules()):
            raise Unsupported("no relevance rule covers the model's recurrent cells")

    def forms(self, probe: Probe) -> list[Form]:
        """The passes that the rule combines. These are the z⁺ rule's."""
        return [form._replace(bias=torch.zeros_like) for form in (_PLAIN, _ABSOLUTE)]

    def factors(self, probe: Probe, layer: int, layers: int, sign: Tensor) -> list[Tensor | float]:
        """What each pass counts for in the weights of this layer's terms."""
        return [1.0, sign]

    @property
    def stabiliser(self) -> float:
        return 0.0

    def propagate(self, probe: Probe, edit: Edit) -> list[Stretches]:
        """Leaves the relevance per unit of input in each pass, and in the edit's scales."""
        true = probe.stretches(edit, _PLAIN)
        passes = [
            true if form is _PLAIN else probe.stretches(edit, form, true)
            for form in self.forms(probe)
        ]
        logits = true.logits.detach().requires_grad_()
        value = Result(replace(probe.head, return_type="raw"), logits, probe.clean.predicted).value
        relevance = torch.autograd.grad(value.sum(), logits)[0] * logits.detach()
        sums = [[*(cut.before for cut in run.cutter.cuts), run.logits] for run in (true, *passes)]
        for layer in reversed(range(len(sums[0]))):
            z, *parts = (each[layer] for each in sums)
            if layer < len(true.cutter.cuts):
                leaves = [run.cutter.cuts[layer].after for run in passes]
                arrived = [leaf.grad * leaf.detach() for leaf in leaves if leaf.grad is not None]
                if not arrived:
                    continue
                relevance = sum(arrived[1:], arrived[0])
            sign = torch.ones_like(z).copysign_(z.detach())
            factors = self.factors(probe, layer, len(sums[0]), sign)
            terms = [
                factor * part
                for factor, part in zip(factors, parts, strict=True)
                if isinstance(factor, Tensor) or factor
            ]
            total = sum(terms[1:], terms[0])
            divisor = total.detach() + self.stabiliser * sign
            real = divisor.abs() > _ROUNDING * terms[-1].detach().abs()
            if total.requires_grad:
                total.backward((relevance / divisor).where(real, 0), retain_graph=True)
        return passes

    @property
    def room(self) -> Room:
        return Room(passes=True)

    def __call__(self, probe: Probe) -> Scores:
        if self.over == "edges":
            scale = probe.features.x.new_ones(1, len(probe.field.edges), requires_grad=True)
            self.propagate(probe, Edit(scale=scale))
            edges = gathered(scale)[0]
            return Scores(edges=edges.abs() if self.reduce == "l2" else edges)
        grads = [run.feature_grad() for run in self.propagate(probe, Edit())]
        if len(grads) == 1 or not probe.features.signed:  # every pass had the same input
            return Scores(nodes=sum(grads[1:], grads[0]).per_node(self.reduce, times_input=True))
        scores = []
        for rows in grads[0].blocks():
            x = probe.features.x.index_select(0, probe.field.nodes[rows])
            pairs = zip(self.forms(probe), grads, strict=True)
            terms = torch.stack([form.value(x) * grad.dense(rows) for form, grad in pairs]).sum(0)
            scores.append(terms.norm(dim=1) if self.reduce == "l2" else terms.sum(1))
        return Scores(nodes=torch.cat(scores))


@dataclass(frozen=True, kw_only=True)
class LRP(_Relevance):
    """A term's weight is, by `rule`:

    - `epsilon`: the term, with ε · sign(z) added to their sum (Bach et al. 2015);
    - `gamma`: the term, times 1 + γ if it has z's sign (Schnake et al. 2022). γ falls evenly from
      `gamma` in the first layer to `last_gamma` in the last;
    - `zplus`: the term if it has z's sign, and else 0. Biases take nothing.
    """

    rule: Literal["epsilon", "gamma", "zplus"] = "gamma"
    epsilon: NonNegativeFloat = 1e-6
    gamma: NonNegativeFloat = 3.0
    last_gamma: NonNegativeFloat = 0.0

    def forms(self, probe: Probe) -> list[Form]:
        known = {"epsilon": [_PLAIN], "gamma": [_PLAIN, _ABSOLUTE]}
        return known.get(self.rule) or super().forms(probe)

    def factors(self, probe: Probe, layer: int, layers: int, sign: Tensor) -> list[Tensor | float]:
        if self.rule == "gamma":
            gamma = self.gamma + (self.last_gamma - self.gamma) * layer / max(1, layers - 1)
            return [1 + gamma / 2, gamma and gamma / 2 * sign]
        return [1.0] if self.rule == "epsilon" else super().factors(probe, layer, layers, sign)

    @property
    def stabiliser(self) -> float:
        return self.epsilon if self.rule == "epsilon" else 0.0


@dataclass(frozen=True, kw_only=True)
class DeepTaylor(_Relevance):
    """The z⁺ rule, and the w² rule in the first layer if any feature is negative.

    Montavon et al. 2017.
    """

    def forms(self, probe: Probe) -> list[Form]:
        return super().forms(probe) + [_SQUARED] * probe.features.signed

    def factors(self, probe: Probe, layer: int, layers: int, sign: Tensor) -> list[Tensor | float]:
        if not probe.features.signed:
            return [1.0, sign]
        return [1.0, sign, 0.0] if layer else [0.0, 0.0, 1.0]
