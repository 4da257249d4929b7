"""Integer features: gradients, scaling and noise act on what the model embeds them as."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch_geometric.nn import MessagePassing

from gnnxbench.engine.graph import Graph

Visit = Callable[[Tensor], Tensor]
Forward = Callable[[Graph], object]


class Enough(Exception):
    """Ends a forward pass that has shown what was wanted."""


def _embeds(args: tuple[Any, ...], output: Any) -> bool:
    integers = any(isinstance(each, Tensor) and not each.is_floating_point() for each in args[:2])
    return integers and isinstance(output, Tensor) and output.is_floating_point()


class _Functions(TorchFunctionMode):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit = visit

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        return self.visit(output) if _embeds(args, output) else output


@contextmanager
def _visiting(modules: list[nn.Module], visit: Visit) -> Iterator[None]:
    """Pass what these modules return through `visit`; with none, what torch makes of integers."""
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda _, __, output: visit(output)))
        if not modules:
            hooks.enter_context(_Functions(visit))
        yield


def _outputs(
    modules: list[nn.Module], forward: Forward, graph: Graph, last: int = -1
) -> list[Tensor]:
    outputs: list[Tensor] = []

    def note(output: Tensor) -> Tensor:
        outputs.append(output.clone())
        if len(outputs) - 1 == last:
            raise Enough
        return output

    with _visiting(modules, note), suppress(Enough):
        forward(graph)
    return outputs


def _outermost(model: nn.Module, forward: Forward, graph: Graph) -> list[nn.Module]:
    """The largest parts of the model that turn integers into a row of floats for each node."""
    found: dict[nn.Module, None] = {}

    def note(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        if _embeds(args[:1], output) and len(args[0]) == len(output) == graph.node_count:
            for part in module.modules():
                found.pop(part, None)
            found[module] = None

    with ExitStack() as hooks:
        for module in model.modules():
            if not any(isinstance(part, MessagePassing) for part in module.modules()):
                hooks.enter_context(module.register_forward_hook(note))
        forward(graph)
    return list(found)


@dataclass(frozen=True)
class Embedding:
    modules: list[nn.Module]
    widths: dict[int, int]  # of the outputs that are features, by their number in a pass

    @staticmethod
    def find(model: nn.Module, forward: Forward, graph: Graph) -> "Embedding | None":
        sample = graph.sample(13)
        # An embedding of something like the degree is no feature: it changes with the edges.
        rewired = sample.rewired()
        for modules in (_outermost(model, forward, sample), []):
            pairs = zip(
                *(_outputs(modules, forward, each) for each in (sample, rewired)), strict=False
            )
            widths = {
                number: output.shape[1:].numel()
                for number, (output, other) in enumerate(pairs)
                if output.shape[:1] == (sample.node_count,) and torch.equal(output, other)
            }
            if widths:
                return Embedding(modules, widths)
        return None

    def features(self, forward: Forward, graph: Graph) -> Tensor:
        outputs = _outputs(self.modules, forward, graph, max(self.widths))
        return torch.cat(
            [outputs[number].reshape(graph.node_count, -1) for number in self.widths], 1
        )

    def replaced_by(self, features: Tensor) -> Any:
        """A context in which the model gets `features` in place of its embeddings' outputs."""
        ends, numbers = (
            dict(zip(self.widths, accumulate(self.widths.values()), strict=True)),
            count(),
        )

        def replace(output: Tensor) -> Tensor:
            number = next(numbers)
            if number not in ends:
                return output
            columns = slice(ends[number] - self.widths[number], ends[number])
            part = features[:, columns] if len(ends) > 1 else features
            return part.reshape(-1, *output.shape[1:])

        return _visiting(self.modules, replace)
