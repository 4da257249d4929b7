"""The CPU path. `embedding_bag` is torch's fastest CSR product, and its fastest gather too."""

import torch
from torch import Tensor

from gnnx_kernels import groups
from gnnx_kernels.propagate.adjacency import Adjacency
from gnnx_kernels.propagate.reference import GAP_CAP


def bag(table: Tensor, rows: Tensor, ptr: Tensor, weight: Tensor | None = None) -> Tensor:
    """out[i] = sum of weight[k] * table[rows[k]], for k from ptr[i] to ptr[i + 1]."""
    if table.numel() == 0 or rows.shape[0] == 0:
        return table.new_zeros(ptr.shape[0] - 1, table.shape[1])
    # Strided arguments, or ones that require a gradient, would take a far slower path.
    if weight is not None:
        weight = weight.detach().contiguous()
    table = table.detach().contiguous()
    return torch.embedding_bag(table, rows, ptr, False, 0, False, weight, True)[0]


def take(values: Tensor, index: Tensor) -> Tensor:
    """The elements of `values` at the flat positions `index`."""
    return values.reshape(-1).index_select(0, index)


def aggregate(adjacency: Adjacency, x: Tensor, weight: Tensor | None, out_groups: int) -> Tensor:
    """`propagate`, with group g added into group g % `out_groups`."""
    senders, x_groups, channels = x.shape
    if weight is None or weight.shape[1] == 1:
        if weight is not None:
            weight = (
                weight.reshape(-1) if adjacency.order is None else take(weight, adjacency.order)
            )
        out = bag(x.reshape(senders, x_groups * channels), adjacency.source, adjacency.ptr, weight)
    elif channels == 1:
        if adjacency.order is not None:
            weight = weight.index_select(0, adjacency.order)
        messages = groups.multiply(x.squeeze(2).index_select(0, adjacency.source), weight)
        out = _collect(adjacency, groups.fold(messages, out_groups))
    else:
        rows, weights, ptr = adjacency.expansion(x_groups, weight.shape[1], out_groups)
        out = bag(x.reshape(senders * x_groups, channels), rows, ptr, take(weight, weights))
    # Unlike `view`, this leaves a tensor that the caller of an autograd Function may modify.
    return out.resize_(adjacency.receivers, out_groups, channels)


def dot(adjacency: Adjacency, a: Tensor, b: Tensor, out_groups: int) -> Tensor:
    """`sampled_dot`, with group g added into group g % `out_groups`."""
    if out_groups == 1 and a.shape[1] == b.shape[1]:
        a, b = a.flatten(1).unsqueeze(1), b.flatten(1).unsqueeze(1)
    count, b_groups = a.shape[1], b.shape[1]
    if adjacency.edges == 0 or a.numel() == 0:
        return a.new_zeros(adjacency.edges, out_groups)
    group = torch.arange(count)
    left = (adjacency.receiver[:, None] * count + group).view(-1)
    right = (adjacency.source[:, None] * b_groups + group % b_groups).view(-1)
    out = torch.ops.aten._embedding_bag_per_sample_weights_backward(
        a.flatten(0, 1).contiguous(), b.flatten(0, 1).contiguous(), right, left, left, 0
    )
    return groups.fold(out.view(-1, count), out_groups)


def shares(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    """[e, G]: the softmax weight of each edge per unit of its own `keep`."""
    count = groups.count(logits, keep)
    if logits.numel() == 0:
        return logits.new_zeros(adjacency.edges, count)
    low, high = logits.aminmax()
    # The maximum per receiver costs more than all the rest, and moderate logits do without it.
    moderate = low.item() >= -GAP_CAP / 2 and high.item() <= GAP_CAP / 2
    exp = logits.exp() if moderate else _gaps(adjacency, logits, keep).exp_()
    total = _collect(adjacency, exp if keep is None else groups.multiply(exp, keep))
    total = total.masked_fill_(total == 0, torch.inf).index_select(0, adjacency.receiver)
    share = torch.div(groups.tile(exp, count), total, out=total)
    return share if keep is None else share.clamp_(max=torch.finfo(share.dtype).max)


def centre(adjacency: Adjacency, alpha: Tensor, grad: Tensor) -> Tensor:
    """[e, G]: `grad` less its `alpha`-weighted mean over the edges into the same receiver."""
    mean = _collect(adjacency, alpha * grad).index_select(0, adjacency.receiver)
    return torch.sub(grad, mean, out=mean)


def _collect(adjacency: Adjacency, values: Tensor) -> Tensor:
    return bag(values, adjacency.collector.source, adjacency.ptr)


def _gaps(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    """Each logit less the largest kept one of its receiver."""
    count, lowest = groups.count(logits, keep), torch.finfo(logits.dtype).min
    kept = logits = groups.tile(logits, count)
    if keep is not None:
        kept = logits.where(groups.tile(keep, count) > 0, lowest)
    top = logits.new_full((adjacency.receivers, count), lowest)
    top.scatter_reduce_(0, adjacency.receiver[:, None].expand_as(kept), kept, "amax")
    return (logits - top.index_select(0, adjacency.receiver)).clamp_(max=GAP_CAP)
