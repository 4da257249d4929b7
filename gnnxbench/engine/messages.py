"""Scale the messages of any PyG layer, by the user's own edge columns."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import to_edge_index

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine.graph import repeats


def unreached(cause: str) -> Unsupported:
    return Unsupported(
        f"the edge mask does not reach the output: the model {cause}. It must pass the "
        "edge_index that it is given to PyG MessagePassing layers"
    )


def edges_of(adjacency: Tensor) -> tuple[Tensor, Tensor | None]:
    """[2, m] edges of what a layer propagates along, and their values if it is sparse."""
    if adjacency.layout == torch.strided:
        return adjacency, None
    transposed, values = to_edge_index(adjacency)
    return transposed.flip(0), values


def message_scales(messages: Tensor, given: Tensor, scale: Tensor) -> Tensor:
    """The scale of each of a layer's [2, m] `messages`, from that of the [2, e] `given` edges.

    An edge that the model adds is not scaled. A self-loop that stands for the user's own loops at
    a node takes their mean.
    """
    count = given.size(1)
    added = messages[:, count:]
    if torch.equal(messages[:, :count], given) and torch.equal(added[0], added[1]):
        return F.pad(scale, (0, added.size(1)), value=1.0)
    both = torch.cat([given, messages], 1)
    pairs, pair = torch.unique(both[0] * (both.max() + 1) + both[1], return_inverse=True)
    given_pair, pair = pair[:count], pair[count:]
    have = torch.bincount(given_pair, minlength=len(pairs))
    # Repeated edges match in the order in which they come.
    order = pair.argsort(stable=True)
    copy = torch.empty_like(pair).scatter_(0, order, repeats(pair[order]))
    match = ((have.cumsum(0) - have)[pair] + copy).where(copy < have[pair], count)
    own = F.pad(scale[given_pair.argsort(stable=True)], (0, 1), value=1.0)[match]
    mean = scale.new_zeros(len(pairs)).scatter_add(0, given_pair, scale) / have.clamp_min(1)
    merged = torch.bincount(pair, minlength=len(pairs)) < have
    if (merged[pair] & (messages[0] != messages[1])).any():
        raise Unsupported(
            "a layer passes only some of the repeated edges between two nodes, so their masks "
            "cannot be told apart; merge them, or use FastRGCNConv for RGCNConv"
        )
    return torch.where(merged[pair], mean[pair], own)


@contextmanager
def scaled(
    layers: list[MessagePassing], given: Tensor, scale: Tensor | Callable[[], Tensor]
) -> Iterator[None]:
    """While this lasts, each message along one of the `given` edges is multiplied by its scale.

    That is [e] or [e, heads], or a function that gives the one of the running layer.
    """
    with ExitStack() as hooks:
        for layer in layers:
            _hook(layer, given, (lambda: scale) if isinstance(scale, Tensor) else scale, hooks)
        yield


def _hook(
    layer: MessagePassing, given: Tensor, scale: Callable[[], Tensor], hooks: ExitStack
) -> None:
    fused, factors = layer.fuse, torch.empty(0)

    def before(layer: MessagePassing, inputs: tuple[Any, ...]) -> None:
        nonlocal factors
        (messages, values), own = edges_of(inputs[0]), scale()
        if own.dim() == 1:
            factors = message_scales(messages, given, own)[:, None]
        else:
            factors = torch.stack([message_scales(messages, given, each) for each in own.T], 1)
        # A layer's sparse product applies the values even where its `message` does not.
        if values is not None and fused and "edge_weight" not in layer._user_args:
            factors = factors * values[:, None]

    def after(layer: MessagePassing, inputs: tuple[Any, ...], message: Tensor) -> Tensor:
        shape, axis = [1] * message.dim(), layer.node_dim % message.dim()
        shape[axis] = len(factors)
        own = factors
        if own.size(1) > 1:  # the heads have an axis, or lie side by side on one
            shape[axis + 1] = message.size(axis + 1)
            own = own.repeat_interleave(shape[axis + 1] // own.size(1), 1)
        return message * own.view(shape).to(message.dtype)

    layer.fuse = False  # a sparse product has no messages to scale
    hooks.callback(setattr, layer, "fuse", fused)
    hooks.enter_context(layer.register_propagate_forward_pre_hook(before))
    hooks.enter_context(layer.register_message_forward_hook(after))
