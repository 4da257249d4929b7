"""What an architecture is: the options of a network and of its training."""

from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from gnnxbench.core.specs import Options
from gnnxbench.engine.gates import gated_edges
from gnnxbench.models.blocks import Block
from gnnxbench.models.network import GraphClassifier, Network, NodeClassifier, perceptron

Activation = Literal["relu", "leaky_relu", "elu", "none"]
Weighed = tuple[Tensor, Tensor | None]


def _widths(value: Any) -> str:
    parts = map(str, value) if isinstance(value, list | tuple) else str(value).split("-")
    widths = [int(part) if part.isdecimal() else 0 for part in parts]
    if not widths or 0 in widths:
        raise ValueError("give a positive width for each layer, joined by dashes, as in 300-200")
    return "-".join(map(str, widths))


def _hidden(value: Any) -> str:
    return "none" if value in (None, "none") else _widths(value)


def added(default: Any) -> Any:
    """An option that is younger than stored weights and cells. Their keys omit its default."""
    return field(default=default, metadata={"added": True})


@dataclass(frozen=True, kw_only=True)
class Architecture(Options):
    """A model's options. A subclass says which convolution it stacks."""

    widths: Annotated[str, BeforeValidator(_widths)] = "64-64"
    pool: Literal["sum", "mean", "max", "attention"] = "mean"  # on graph tasks
    activation: Activation = "relu"
    normalize: bool = False  # scale each layer's output rows to unit length
    concat: bool = False  # the head reads every layer, not only the last
    # Hidden widths of the head. Each has the activation, and then batch normalisation.
    mlp: Annotated[str, BeforeValidator(_hidden)] = added("none")
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    features: Literal["auto", "given", "degree"] = "auto"

    epochs: PositiveInt = 100
    lr: Annotated[float, Field(gt=0)] = 0.01
    schedule: Literal["constant", "one_cycle"] = added("constant")  # one cycle peaks at `lr`
    weight_decay: NonNegativeFloat = 0.0
    batch_size: PositiveInt = 64  # graphs; a node task is one batch
    starts: PositiveInt = 1  # initialisations to choose from, on validation data
    keep: Literal["best", "last"] = added("best")  # the weights of which epoch

    # Whether the convolution tells nodes apart when all their features are equal.
    counts_neighbours: ClassVar[bool] = True
    # Whether the convolution starts with a linear map, which can take sparse features.
    projects_first: ClassVar[bool] = False
    # Whether training may leave out the rows that no labelled node needs, and call `convolve`.
    trims: ClassVar[bool] = True

    @property
    def recorded(self) -> dict[str, Any]:
        """The options, as they identify stored weights and cells."""
        return {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if not each.metadata.get("added") or getattr(self, each.name) != each.default
        }

    @property
    def layer_widths(self) -> list[int]:
        return [int(width) for width in self.widths.split("-")]

    def conv(self, inputs: int, outputs: int) -> nn.Module:
        """One PyG layer. An architecture whose layers differ overrides `convs` instead."""
        raise NotImplementedError

    def convs(self, features: int) -> list[nn.Module]:
        return [self.conv(*pair) for pair in pairwise([features, *self.conv_widths()])]

    def conv_widths(self) -> list[int]:
        """The output width of each PyG layer."""
        return self.layer_widths

    def build(self, features: int, classes: int, *, graphs: bool) -> Network:
        """A freshly initialised classifier of nodes, or of graphs."""
        convs, head = self.layers(features, classes)
        options: dict[str, Any] = {
            name: getattr(self, name) for name in ("activation", "normalize", "dropout")
        }
        options["concat"] = self.concat and head is not None
        if graphs:
            width = classes if head is None else self._state_width
            return GraphClassifier(convs, head, pool=self.pool, width=width, **options)
        return NodeClassifier(convs, head, **options)

    def layers(self, features: int, classes: int) -> tuple[list[nn.Module], nn.Module | None]:
        """The convolutions, and the head."""
        hidden = [] if self.mlp == "none" else map(int, self.mlp.split("-"))
        widths = [self._state_width, *hidden, classes]
        return self.convs(features), perceptron(widths, self.activation)

    @property
    def _state_width(self) -> int:
        return sum(self.conv_widths()) if self.concat else self.conv_widths()[-1]

    def own_loss(self, network: Network) -> Tensor | float:
        """What the last training pass adds to the task's loss."""
        return 0.0

    def weigh(self, edge_index: Tensor, gates: Tensor | None, num_nodes: int) -> Weighed:
        """The edges that blocks are cut from, and their weights, which are None if all are 1."""
        return edge_index, gates

    def convolve(self, conv: Any, x: Tensor, blocks: list[Block]) -> Tensor:
        """The rows of `conv`'s output that are still needed. `blocks` has one for each hop."""
        (block,) = blocks
        edge_index = torch.stack([block.adjacency.source, block.adjacency.receiver])
        gates = block.weight
        with nullcontext() if gates is None else gated_edges([conv], edge_index, gates[:, 0]):
            return conv(x, edge_index)[: block.outputs]
