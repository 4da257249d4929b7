"""See the attention of any PyG layer as it runs, without `return_attention_weights`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import _softmax

from gnnxbench.engine.messages import edges_of
from gnnxbench.engine.nesting import leaves

_LOCK = threading.RLock()


@contextmanager
def visiting_logits(
    layers: list[MessagePassing], visit: Callable[[Tensor, Tensor], None]
) -> Iterator[None]:
    """`visit` gets a layer's [2, m] messages, and their logits, which it may change in place.

    Layers hold PyG's `softmax` under their own names, but it always starts by taking a maximum.
    """
    running: list[Tensor] = []

    def enter(layer: MessagePassing, inputs: tuple[Any, ...]) -> None:
        running.append(inputs[0])

    def leave(layer: MessagePassing, inputs: Any, output: Any) -> None:
        running.pop()

    def reduce(
        original: Callable[..., Tensor], values: Tensor, *args: Any, **kwargs: Any
    ) -> Tensor:
        if running and kwargs.get("reduce") == "max":
            messages = edges_of(running[-1])[0]
            if len(values) == messages.size(1):
                visit(messages, values)
        return original(values, *args, **kwargs)

    with _LOCK, ExitStack() as undo:
        for name in ("scatter", "segment"):
            undo.callback(setattr, _softmax, name, getattr(_softmax, name))
            setattr(_softmax, name, partial(reduce, getattr(_softmax, name)))
        for layer in layers:
            undo.enter_context(layer.register_propagate_forward_pre_hook(enter))
            undo.enter_context(layer.register_propagate_forward_hook(leave))
            undo.enter_context(layer.register_edge_update_forward_pre_hook(enter))
            undo.enter_context(layer.register_edge_update_forward_hook(leave))
        yield


def node_states(output: Any, nodes: int) -> Tensor | None:
    """The first tensor that a layer returns with a row for each node."""
    parts = (each.x if isinstance(each, Data) else each for each in leaves([output]))
    return next((t for t in parts if isinstance(t, Tensor) and t.shape[:1] == (nodes,)), None)


class Call:
    """One call of a layer."""

    output: Tensor | None = None
    messages: Tensor | None = None  # [2, m], if it attends
    logits: Tensor | None = None  # [m, heads]
    coefficients: Tensor | None = None  # where it hands them to `propagate`, after any gate

    def attention(self, receiver_side: int) -> Tensor:
        assert self.messages is not None
        assert self.logits is not None
        if self.coefficients is not None and self.coefficients.shape == self.logits.shape:
            return self.coefficients
        return _softmax.softmax(self.logits, self.messages[receiver_side])


@contextmanager
def recording(layers: list[MessagePassing], nodes: int) -> Iterator[list[Call]]:
    calls: list[Call] = []

    def attend(messages: Tensor, logits: Tensor) -> None:
        if calls:
            calls[-1].messages = messages
            calls[-1].logits = logits.reshape(len(logits), logits.shape[1:].numel()).clone()

    def propagate(layer: MessagePassing, inputs: tuple[Any, ...]) -> None:
        if calls and calls[-1].logits is not None and isinstance(inputs[2].get("alpha"), Tensor):
            calls[-1].coefficients = inputs[2]["alpha"]

    def finish(layer: MessagePassing, inputs: Any, output: Any) -> None:
        if (states := node_states(output, nodes)) is not None:
            calls[-1].output = states.reshape(nodes, -1).clone()

    with ExitStack() as hooks:
        hooks.enter_context(visiting_logits(layers, attend))
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda *_: calls.append(Call())))
            hooks.enter_context(layer.register_propagate_forward_pre_hook(propagate))
            hooks.enter_context(layer.register_forward_hook(finish))
        yield calls
