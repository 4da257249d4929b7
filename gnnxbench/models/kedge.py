"""KEdge (Rathee et al. 2021), as in Section 2.3 of Nauen (2021), and the same gate on nodes."""

from math import log
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn.inits import glorot

from gnnx_kernels import hard as laws
from gnnxbench.core.errors import InputError
from gnnxbench.engine.field import Over
from gnnxbench.engine.gates import Gate
from gnnxbench.models.controller import Controller
from gnnxbench.models.gating import Form, Gating, NodeGating

SLOPE = 0.2  # of σ, a leaky ReLU
LEAST, MOST = 1e-6, 100.0  # the range of a law's parameters in Bastings et al. (2019)


class HardGate(Gate):
    """A gate drawn from a law on [0, 1], whose two parameters are computed from the features."""

    kind: ClassVar[type[Gating]]

    def __init__(
        self,
        in_channels: int,
        distribution: str = "hard_kuma",
        *,
        maskedness: float | None = None,
        remove: float | None = None,
        hard: bool = False,
        form: Form = "exp",
        hidden: int = 32,
    ) -> None:
        super().__init__()
        if not isinstance(in_channels, int) or in_channels < 1:
            raise InputError(f"in_channels={in_channels!r}: give the number of features of a node")
        self.options = options = self.kind(
            distribution=distribution,
            maskedness=maskedness,
            remove=remove,
            hard=hard,
            form=form,
            hidden=hidden,
        )
        self.competes = options.form == "softmax"
        ends, width = 2 if self.over == "edges" else 1, options.hidden
        units = width if options.form == "network" else 1
        # Axis 0 is the law's parameter, since each has weights of its own.
        self.weight = nn.Parameter(torch.empty(2, width, in_channels))
        self.theta = nn.Parameter(torch.empty(2, units, ends * width))
        if options.form == "network":
            self.bias = nn.Parameter(torch.zeros(2, units))
            self.readout = nn.Parameter(torch.empty(2, units))
            glorot(self.readout)
        glorot(self.weight)
        glorot(self.theta)
        self.controller = None if options.remove is None else Controller(options.remove)
        self._l0: Tensor | None = None
        self._closed, self._count = torch.zeros((), dtype=torch.long), 0

    @property
    def removed(self) -> float:
        """The share of the last pass's gates that are 0 at test time. Self-loops do not count."""
        return int(self._closed) / max(self._count, 1)

    @property
    def maskedness(self) -> float:
        """λ: as it was given, or where the controller has put it."""
        if self.controller is None:
            return self.options.maskedness or 0.0
        return float(self.controller.maskedness)

    def penalty(self) -> Tensor:
        """λ times the expected share of non-zero gates in the last training pass: Equation (3).

        Add it to the loss once for each pass. With `remove`, it first moves λ by one step.
        """
        l0, self._l0 = self._l0, None
        if l0 is None:
            raise InputError("call penalty() once after each forward pass in training mode")
        if self.controller is not None and self._count:
            self.controller.step(self.removed)
        return self.maskedness * l0

    def projections(self) -> list[Tensor]:
        # θᵀ[Wxᵤ‖Wxᵥ] is (θ₁ᵀW)xᵤ + (θ₂ᵀW)xᵥ, so no edge ever holds a vector of width `hidden`.
        parts = self.theta.split(self.options.hidden, dim=2)
        return [(theta @ self.weight).flatten(0, 1) for theta in parts]

    def logits(self, terms: Tensor) -> Tensor:
        if self.options.form == "network":
            terms = (F.relu(terms.unflatten(1, self.bias.shape) + self.bias) * self.readout).sum(2)
        scores = F.leaky_relu(terms, SLOPE)
        return scores if self.competes else -scores

    def open(self, values: Tensor) -> Tensor:
        name, hard = self.options.distribution, self.options.hard
        # Clamping before exp keeps its gradient finite.
        both = (
            values.clamp_min(LEAST) if self.competes else values.clamp(log(LEAST), log(MOST)).exp()
        )
        a, b = both.t().contiguous()
        if laws.LAWS[name].located:
            a = (a + LEAST).log()
        self._count = len(a)
        if not self.training:
            gates = laws.gate(name, a, b, hard)
            self._closed, self._l0 = len(a) - gates.count_nonzero(), None
            return gates
        gates, prob_zero, _ = laws.sample(name, a, b)
        self._closed = laws.closed(name, a.detach(), b.detach(), hard).count_nonzero()
        self._l0 = (len(a) - prob_zero.sum()) / max(len(a), 1)
        return gates

    def extra_repr(self) -> str:
        return f"{self.weight.size(2)}, {self.options}"

    def __getstate__(self) -> dict[str, Any]:
        # A tensor that is part of an autograd graph can be neither copied nor pickled.
        return super().__getstate__() | {"_l0": None}


class KEdge(HardGate):
    """A gate for each edge (u, v), with parameters α = exp(−σ(θᵀ[Wxᵤ‖Wxᵥ])): Equation (2).

    `layer(x, edge_index)` gives [edges] gates: samples in training, and in evaluation 0, 1 or the
    mean, whichever of 0, 1 and the interior is likeliest. `Gating` describes the options.
    """

    over: ClassVar[Over] = "edges"
    kind = Gating


class KNode(HardGate):
    """A gate for each node, with parameters α = exp(−σ(θᵀWx)). It multiplies the node's features.

    `layer(x)` gives [nodes] gates, by the rules of `KEdge`.
    """

    over: ClassVar[Over] = "nodes"
    kind = NodeGating
