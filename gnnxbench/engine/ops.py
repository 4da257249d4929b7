"""The steps that a traced model is lowered to. Each yields [rows, variants, width]."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from gnnx_kernels.propagate import Adjacency
from gnnxbench.engine.gates import Gate

# What turns logits into probabilities or their logarithms.
SQUASHES = frozenset({"softmax", "log_softmax", "sigmoid"})


class NotLowered(Exception):
    """The model does something that the fused probe does not know. The message says what."""


@dataclass(eq=False)
class Op:
    inputs: tuple["Op", ...]
    width: int

    def __post_init__(self) -> None:
        self.pooled: bool = isinstance(self, Pool) or any(each.pooled for each in self.inputs)
        # Whether it has a row for each message.
        self.per_edge: bool = isinstance(self, Sent) or (
            isinstance(self, Relu) and self.inputs[0].per_edge
        )
        # Which parts of an `Edit` change this value.
        self.senses: frozenset[str] = frozenset(_SENSES.get(type(self), ())).union(
            *(each.senses for each in self.inputs)
        )
        # Whether it is a linear function of the features, for fixed edges.
        self.stem: bool = self.is_linear and all(each.stem for each in self.inputs)

    @property
    def is_linear(self) -> bool:
        return isinstance(self, Project | Add | Times | Fixed)

    def hops(self, position: int) -> int:
        """How much further from the target than its own rows it reads this input."""
        gathers = isinstance(self, Reduce | Attention | Sent) and not self.inputs[0].per_edge
        return int(position == 0 and gathers)


@dataclass(eq=False)
class Project(Op):
    """The features times a weight, computed once for each node and each row of noise."""

    weight: Tensor | None  # [width, F]; None for the features themselves


@dataclass(eq=False)
class Linear(Op):
    weight: Tensor  # [width, in]
    bias: Tensor | None

    @property
    def is_linear(self) -> bool:
        return self.bias is None


@dataclass(eq=False)
class Shift(Op):
    bias: Tensor  # [width]


@dataclass(eq=False)
class Times(Op):
    factor: float


class Add(Op):
    pass


class Relu(Op):
    pass


@dataclass(eq=False)
class Rowwise(Op):
    """Any function of [rows, width] inputs that treats each row alone."""

    function: Callable[..., Tensor]
    name: str


class Product(Op):
    """The first input's rows, each times the second's one number."""


@dataclass(eq=False)
class Gating(Op):
    """A gate's values from the projections that it asks for: [nodes or edges, variants, 1]."""

    gate: Gate

    def __post_init__(self) -> None:
        super().__post_init__()
        self.senses |= {"keep"} if self.gate.competes else set()

    def hops(self, position: int) -> int:
        return int(position == 0 and self.gate.over == "edges")


@dataclass(eq=False)
class Weights(Op):
    """One coefficient for each message and head: [messages, variants * width].

    A gate on the edges, if there is one, is the last input.
    """

    # The weight of the one self-loop that every node gets, or None to leave the edges alone.
    loops: float | None

    @property
    def gating(self) -> Gating | None:
        return next((each for each in self.inputs if isinstance(each, Gating)), None)


@dataclass(eq=False)
class Fixed(Weights):
    """Coefficients that depend on the edges alone."""

    values: str | None  # an edge attribute
    norm: Literal["none", "mean", "symmetric"]

    def hops(self, position: int) -> int:
        return int(self.norm == "symmetric")  # the gates are in the senders' degrees too


@dataclass(eq=False)
class Attention(Weights):
    """The softmax of `logits`, of the first input at the source and the second at the end."""

    # From the rows of the senders and of the receivers, to [messages, variants, heads].
    logits: Callable[[Adjacency, Tensor, Tensor], Tensor]


@dataclass(eq=False)
class Sent(Op):
    """For each edge, its source's row plus what the model makes of the edge's attributes."""

    edge_values: Callable[[dict[str, Tensor]], Tensor]


@dataclass(eq=False)
class Reduce(Op):
    """Weigh the first input's rows by the second, and reduce them at their receivers."""

    how: Literal["sum", "max"]
    layer: int  # how many layers ran before its own

    @property
    def is_linear(self) -> bool:
        return self.how == "sum"


@dataclass(eq=False)
class Pool(Op):
    """Reduce a graph's rows to one. A second input holds the logits of attention pooling."""

    how: Literal["sum", "mean", "max", "attention"]
    state: Op  # what the model handed to the pooling layer


_SENSES: dict[type, tuple[str, ...]] = {
    Project: ("features",),
    Fixed: ("keep",),
    Attention: ("keep", "logit_scale"),
    Reduce: ("scale",),
    Pool: ("keep",),
}
