"""Fitting by gradient steps on batches of targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from pydantic import PositiveInt
from torch import Tensor, nn

from gnnxbench.core.errors import InputError
from gnnxbench.engine import Binding, Probe, Room
from gnnxbench.explainers.base import Incident, hidden_layers
from gnnxbench.explainers.learned import Learned, Weights

T = TypeVar("T")
HIDDEN = 64


@dataclass(frozen=True, kw_only=True)
class Stepped(Learned):
    """Learns a small network that scores an edge from the model's states at its ends."""

    batch: PositiveInt = 64  # targets in each step
    reduce: Incident = "mean"  # from edges to a node's score

    quick: ClassVar = {"examples": 20}

    @property
    def to_nodes(self) -> Incident:
        return self.reduce

    @property
    def room(self) -> Room:
        return Room(edge_network=True)

    def check(self, binding: Binding) -> None:
        if not binding.exposed:
            raise hidden_layers()

    def batches(
        self, binding: Binding, targets: Tensor, seed: int, prepare: Callable[[Probe], T]
    ) -> list[Callable[[], Iterable[T]]]:
        """For each step, its prepared probes: kept if memory allows, and else made anew."""

        def source(batch: Tensor, keep: bool) -> Callable[[], Iterable[T]]:
            def fresh() -> Iterable[T]:
                return map(prepare, binding.probes(batch, seed, self.room))

            return list(fresh()).copy if keep else fresh

        keep = binding.fits(targets, self.room)
        return [source(batch, keep) for batch in targets.split(self.batch)]

    def learned(self, like: Tensor) -> Weights:
        assert self.weights is not None
        return {name: each.to(like) for name, each in self.weights.items()}


def fresh(outputs: int, inputs: int, like: Tensor) -> Tensor:
    return nn.init.xavier_uniform_(like.new_empty(outputs, inputs, device="cpu")).to(like.device)


def other_model() -> InputError:
    return InputError("this explainer was fitted to a model of another shape or task; fit it again")
