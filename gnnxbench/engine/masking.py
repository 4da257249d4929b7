"""Apply an edit's masks to a running module, through hooks on its layers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from gnnxbench.engine.attending import node_states, visiting_logits
from gnnxbench.engine.messages import message_scales, scaled


class Masks(NamedTuple):
    """For the links of a piece. A list has one entry for each layer, or one for all."""

    links: Tensor  # [2, m]: its edges, then any self-loops that layers would add
    scales: list[Tensor]  # [m] or [m, heads]
    logit_scale: Tensor | None  # [m]
    additions: list[Tensor]  # [nodes, C], to the layers' outputs


def with_loops(edge_index: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """The edges followed by a self-loop for each node that has none, and those nodes."""
    looped = edge_index[0, edge_index[0] == edge_index[1]]
    bare = (torch.bincount(looped, minlength=nodes) == 0).nonzero().flatten()
    return torch.cat([edge_index, bare.expand(2, -1)], 1), bare


def shared_out(messages: Tensor, links: Tensor, values: Tensor) -> Tensor:
    """[messages, H] values to [links, H]: the transpose of the way that scales take."""
    with torch.enable_grad():
        scale = values.new_ones(links.size(1), requires_grad=True)
        scales = message_scales(messages, links, scale)
    heads = [torch.autograd.grad(scales, scale, each, retain_graph=True)[0] for each in values.T]
    # A layer may add a loop beside the user's own. All the loops at a node share alike.
    looped, own = messages[0] == messages[1], (links[0] == links[1]).nonzero().flatten()
    node = links[0, own]
    totals = values.new_zeros(int(links.max()) + 1, values.size(1))
    totals.index_add_(0, messages[0, looped], values[looped])
    return torch.stack(heads, 1).index_copy_(0, own, totals[node] / node.bincount()[node, None])


@contextmanager
def masked(layers: list[MessagePassing], masks: Masks) -> Iterator[None]:
    links, scales, logit_scale, additions = masks
    done = 0

    def finish(layer: MessagePassing, args: Any, output: Any) -> Any:
        nonlocal done
        done += 1
        if not additions:
            return output
        addition = additions[done - 1]
        states = node_states(output, len(addition))

        def add(part: Any) -> Any:
            if isinstance(part, Data) and part.x is states and states is not None:
                part.x = states + addition.view_as(states)
            found = isinstance(part, Tensor) and part is states
            return part + addition.view_as(part) if found else part

        return tree_map(add, output)

    def visit(messages: Tensor, logits: Tensor) -> None:
        assert logit_scale is not None
        logits.movedim(0, -1).mul_(message_scales(messages, links, logit_scale))

    with ExitStack() as hooks:
        if len(scales) > 1 or additions:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(finish))
        if scales:
            hooks.enter_context(scaled(layers, links, lambda: scales[min(done, len(scales) - 1)]))
        if logit_scale is not None:
            hooks.enter_context(visiting_logits(layers, visit))
        yield
