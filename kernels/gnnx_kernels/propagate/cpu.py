"""The CPU path, on torch's fastest CSR routines: `embedding_bag` and `sampled_addmm`."""

import math
import warnings
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from gnnx_kernels import groups
from gnnx_kernels.propagate import reference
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
        rows, weights, ptr, _ = adjacency.expansion(x_groups, weight.shape[1], out_groups)
        out = bag(x.reshape(senders * x_groups, channels), rows, ptr, take(weight, weights))
    # Unlike `view`, this leaves a tensor that the caller of an autograd Function may modify.
    return out.resize_(adjacency.receivers, out_groups, channels)


def dot(adjacency: Adjacency, a: Tensor, b: Tensor, out_groups: int) -> Tensor:
    """`sampled_dot`, with group g added into group g % `out_groups`."""
    count, b_groups = a.shape[1], b.shape[1]
    # Given more entries than the matrix has cells, as repeated edges can make, `sampled_addmm`
    # cuts its own arguments short.
    if adjacency.edges > adjacency.receivers * adjacency.senders or 0 in (a.numel(), b.numel()):
        return groups.fold(reference.sampled_dot(adjacency, a, b), out_groups)
    if out_groups == 1 and count == b_groups:
        return _sample(a.flatten(1), b.flatten(1), adjacency.source, adjacency.ptr).unsqueeze(1)
    rows, _, ptr, place = adjacency.expansion(b_groups, out_groups, count)
    out = take(_sample(a.flatten(0, 1), b.flatten(0, 1), rows, ptr), place)
    return groups.fold(out.view(-1, count), out_groups)


def shares(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    """[e, G]: the softmax weight of each edge per unit of its own `keep`."""
    count = groups.count(logits, keep)
    if logits.numel() == 0:
        return logits.new_zeros(adjacency.edges, count)
    low, high = logits.aminmax()
    # The maximum per receiver costs more than all the rest, and moderate logits do without it.
    moderate = low.item() >= -GAP_CAP / 2 and high.item() <= GAP_CAP / 2
    exp = logits.exp() if moderate else _exp_from_top(adjacency, logits, keep)
    total = _collect(adjacency, exp if keep is None else groups.multiply(exp, keep))
    total = total.masked_fill_(total == 0, torch.inf).index_select(0, adjacency.receiver)
    return torch.div(groups.tile(exp, count), total, out=total)


def centre(adjacency: Adjacency, alpha: Tensor, grad: Tensor) -> Tensor:
    """[e, G]: `grad` less its `alpha`-weighted mean over the edges into the same receiver."""
    mean = _collect(adjacency, alpha * grad).index_select(0, adjacency.receiver)
    return torch.sub(grad, mean, out=mean)


def _collect(adjacency: Adjacency, values: Tensor) -> Tensor:
    return bag(values, adjacency.collector.source, adjacency.ptr)


def _exp_from_top(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    """exp of each logit less the largest kept one of its receiver."""
    count, limits = groups.count(logits, keep), torch.finfo(logits.dtype)
    kept = logits = groups.tile(logits, count)
    if keep is not None:
        kept = logits.where(groups.tile(keep, count) > 0, limits.min)
    top = torch.segment_reduce(kept, "max", offsets=adjacency.ptr, unsafe=True, initial=limits.min)
    gap = logits - top.index_select(0, adjacency.receiver)
    # An exp that underflows is ten times slower, so stop just short and flush to zero.
    floor = math.log(limits.tiny) + 1
    return torch.threshold_(gap.clamp_(floor, GAP_CAP).exp_(), math.exp(floor + 1), 0.0)


def _sample(a: Tensor, b: Tensor, rows: Tensor, ptr: Tensor) -> Tensor:
    """out[k] = a[i] · b[rows[k]], for k from ptr[i] to ptr[i + 1]."""
    width = a.shape[1]
    if 1 < width < 8:  # Up to ten times slower than 8, which is vectorised.
        a, b = pad(a, (0, 8 - width)), pad(b, (0, 8 - width))
    _spend_beta_warning()
    out = a.new_zeros(rows.shape[0])
    shape = (a.shape[0], b.shape[0])
    pattern = torch.sparse_csr_tensor(ptr, rows, out, shape, check_invariants=False)
    torch.sparse.sampled_addmm(pattern, a, b.t(), beta=0, out=pattern)
    return out


@cache
def _spend_beta_warning() -> None:
    """Torch warns once per process that CSR tensors are in beta, which is no concern of users."""
    with warnings.catch_warnings(action="ignore"):
        torch.zeros(1, 1).to_sparse_csr()
