"""Gated models: a gate reads the features, and weighs edges or nodes before the model runs."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, GATv2Conv, MessagePassing, SuperGATConv
from torch_geometric.nn.aggr import MeanAggregation
from torch_geometric.utils import scatter, softmax

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine.field import Over
from gnnxbench.engine.messages import message_scales, scaled


class Gate(nn.Module, ABC):
    """A value in [0, 1] for each edge or each node. A self-loop's is 1.

    A subclass gives the three steps below and leaves `forward` alone, so that it can be fused.
    """

    over: ClassVar[Over]
    # Whether a softmax over the edges into each node comes between `logits` and `open`.
    competes: bool = False

    @abstractmethod
    def projections(self) -> list[Tensor]:
        """[T, F] weights: for an edge's source and its receiver, or for a node."""

    @abstractmethod
    def logits(self, terms: Tensor) -> Tensor:
        """[m, T] sums of those projections to [m, 2], row by row."""

    @abstractmethod
    def open(self, values: Tensor) -> Tensor:
        """[m, 2] logits, or their softmax, to [m] gates. In evaluation mode, row by row."""

    def forward(self, x: Tensor, edge_index: Tensor | None = None) -> Tensor:
        """[E] or [N] gates. `x` may be sparse."""
        weights = self.projections()
        terms = F.linear(x, torch.cat(weights)).chunk(len(weights), 1)
        if self.over == "nodes":
            return self.open(self.logits(terms[0]))
        if edge_index is None or edge_index.layout != torch.strided:
            raise Unsupported("a gate on edges needs a dense [2, edges] edge_index")
        source, receiver = edge_index.long()
        proper = (source != receiver).nonzero().flatten()
        loops = len(proper) < len(source)
        if loops:
            source, receiver = source[proper], receiver[proper]
        values = self.logits(terms[0].index_select(0, source) + terms[1].index_select(0, receiver))
        gates = self.open(softmax(values, receiver, None, len(x)) if self.competes else values)
        return gates.new_ones(edge_index.size(1)).index_copy(0, proper, gates) if loops else gates


class Gated(nn.Module):
    """`model` behind `gate`. It takes the model's own arguments: x and edge_index, or a `Data`.

    A node's gate multiplies its features. An edge's gate acts as `gated_edges` says.
    """

    def __init__(self, gate: Gate, model: nn.Module) -> None:
        super().__init__()
        self.gate, self.model = gate, model

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.run(self._apply_gate, *args, **kwargs)

    def run(self, apply: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Call the model inside the context `apply(x, edge_index)`, which yields its features."""
        named = [key for key in ("x", "edge_index") if key in kwargs]
        first, *rest = (*args, *map(kwargs.pop, named))
        if not isinstance(first, Data):
            with apply(first, rest[0]) as x:
                return self.model(x, *rest, **kwargs)
        data = copy(first)
        with apply(data.x, data.edge_index) as data.x:
            return self.model(data, *rest, **kwargs)

    @contextmanager
    def _apply_gate(self, x: Tensor, edge_index: Tensor) -> Iterator[Tensor]:
        gates = self.gate(x, edge_index)
        if self.gate.over == "nodes":
            yield x * gates[:, None]
        else:
            with gated_edges(self.model.modules(), edge_index, gates):
                yield x


@contextmanager
def gated_edges(modules: Iterable[nn.Module], edge_index: Tensor, gates: Tensor) -> Iterator[None]:
    """While this lasts, the layers among `modules` see the adjacency A ⊙ Z.

    A gate acts before degrees, softmax and means are computed, so a gate of 0 deletes its edge.
    A mean divides by the sum of the gates, or by 1 if that is less. Other reductions, such as a
    maximum, see the scaled message.
    """
    with ExitStack() as hooks:
        for layer in modules:
            if isinstance(layer, MessagePassing):
                hooks.enter_context(_gated(layer, edge_index, gates))
        yield


def _gated(layer: MessagePassing, edge_index: Tensor, gates: Tensor) -> Any:
    if getattr(layer, "cached", False):
        raise Unsupported("a layer with cached=True would keep its first gates; turn that off")
    side = int(layer.flow == "source_to_target")
    signature = inspect.signature(layer.forward)

    def reweigh(layer: MessagePassing, inputs: tuple[Any, ...], alpha: Tensor) -> Tensor:
        messages = inputs[0]
        alpha = alpha * message_scales(messages, edge_index, gates)[:, None]
        total = scatter(alpha, messages[side]).index_select(0, messages[side])
        return alpha / total.where(total > 0, 1)

    def weigh(layer: MessagePassing, args: Any, kwargs: Any) -> tuple[Any, Any]:
        given = signature.bind(*args, **kwargs)
        weight = given.arguments.get("edge_weight")
        own = message_scales(given.arguments["edge_index"], edge_index, gates)
        given.arguments["edge_weight"] = own if weight is None else weight.flatten() * own
        return given.args, given.kwargs

    if isinstance(layer, SuperGATConv):
        return _reweighing(layer, reweigh)
    if isinstance(layer, GATConv | GATv2Conv):
        return layer.register_edge_update_forward_hook(reweigh)
    if isinstance(layer.aggr_module, MeanAggregation):
        receiver = edge_index[side].long()
        count, total = (
            scatter(each, receiver)[receiver] for each in (gates.new_ones(len(gates)), gates)
        )
        return scaled([layer], edge_index, gates * count / total.clamp_min(1))
    if {"edge_index", "edge_weight"} <= set(signature.parameters):
        return layer.register_forward_pre_hook(weigh, with_kwargs=True)
    return scaled([layer], edge_index, gates)


@contextmanager
def _reweighing(layer: SuperGATConv, reweigh: Callable[..., Tensor]) -> Iterator[None]:
    """This layer computes its attention within `message`, where no hook reaches it."""
    inputs: list[tuple[Any, ...]] = []

    def attention(*args: Any, **kwargs: Any) -> Tensor:
        alpha = type(layer).get_attention(layer, *args, **kwargs)
        return alpha if kwargs.get("return_logits") else reweigh(layer, inputs[-1], alpha)

    vars(layer)["get_attention"] = attention
    try:
        with layer.register_propagate_forward_pre_hook(lambda _, given: inputs.append(given)):
            yield
    finally:
        del layer.get_attention
