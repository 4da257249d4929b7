"""Message passing and edge softmax in plain torch: the definitions that the other paths match."""

import torch
from torch import Tensor

from gnnx_kernels import groups
from gnnx_kernels.propagate.adjacency import Adjacency

# A deleted edge may have a logit far above every kept one. Its weight is zero regardless, but
# the derivative in its `keep` grows as exp(gap), so the gap is capped to keep that finite.
GAP_CAP = 60.0


def propagate(adjacency: Adjacency, x: Tensor, weight: Tensor | None) -> Tensor:
    count = groups.count(x, weight)
    messages = groups.tile(x, count)[adjacency.source]
    if weight is not None:
        messages = messages * groups.tile(weight, count).unsqueeze(2)
    out = x.new_zeros(adjacency.receivers, count, x.shape[2])
    return out.index_add(0, adjacency.receiver, messages)


def sampled_dot(adjacency: Adjacency, a: Tensor, b: Tensor) -> Tensor:
    return (a[adjacency.receiver] * groups.tile(b, a.shape[1])[adjacency.source]).sum(2)


def edge_softmax(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    count, receiver = groups.count(logits, keep), adjacency.receiver
    logits = groups.tile(logits, count)
    keep = torch.ones_like(logits) if keep is None else groups.tile(keep, count)
    lowest = torch.finfo(logits.dtype).min
    top = logits.new_full((adjacency.receivers, count), lowest).scatter_reduce(
        0, receiver[:, None].expand_as(logits), logits.detach().where(keep > 0, lowest), "amax"
    )
    mass = keep * (logits - top[receiver]).clamp(max=GAP_CAP).exp()
    total = torch.zeros_like(top).index_add(0, receiver, mass)
    return mass / total.masked_fill(total == 0, torch.inf)[receiver]
