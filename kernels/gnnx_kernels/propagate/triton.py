"""The CUDA path. Each program owns a tile of the output: no atomics, so results repeat.

A hub's edges are cut into runs (`Adjacency.pieces`) that are reduced in parallel, and the same
kernel then merges the runs. Offsets are int64 throughout.
"""

# Triton gives annotations on a kernel's arguments a meaning of its own.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnx_kernels import groups
from gnnx_kernels.propagate.adjacency import Adjacency
from gnnx_kernels.propagate.reference import GAP_CAP

_TILE = 512
_WIDEST = 128

# Triton would otherwise build a kernel thrice: for a height of 1, a multiple of 16, and any other.
_jit_any_height = triton.jit(do_not_specialize=["height"])


@triton.jit
def _tile(height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    # The grid is flat because its second axis would end at 65,535.
    program = tl.program_id(0).to(tl.int64)
    across = (width + COLUMNS - 1) // COLUMNS
    row = (program // across * ROWS + tl.arange(0, ROWS))[:, None]
    column = (program % across * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    return row, column, (row < height) & (column < width)


@triton.jit
def _span(ptr, row, height):
    start = tl.load(ptr + row, mask=row < height, other=0)
    return start, tl.load(ptr + row + 1, mask=row < height, other=0) - start


@_jit_any_height
def _aggregate_kernel(
    out, height, width, x, weight, source, ptr, order, choice, x_groups, weight_groups, channels,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    row, column, inside = _tile(height, width, ROWS, COLUMNS)
    start, degree = _span(ptr, row, height)
    group, channel = column // channels, column % channels
    total = tl.zeros((ROWS, COLUMNS), out.dtype.element_ty)
    step, steps = 0, tl.max(degree)
    while step < steps:
        edge, exists = start + step, step < degree
        live = inside & exists
        cell = tl.load(source + edge, mask=exists, other=0) * x_groups + group % x_groups
        if choice is not None:
            cell = tl.load(choice + cell, mask=live, other=0)
        message = tl.load(x + cell * channels + channel, mask=live, other=0.0)
        if weight is not None:
            if order is not None:
                edge = tl.load(order + edge, mask=exists, other=0)
            at = edge * weight_groups + group % weight_groups
            message *= tl.load(weight + at, mask=live, other=0.0)
        total += message
        step += 1
    tl.store(out + row * width + column, total, mask=inside)


@_jit_any_height
def _dot_kernel(
    out, height, width, a, b, source, receiver, count, b_groups,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    item = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    exists = item < height
    edge, group = item // count, item % count
    left = tl.load(receiver + edge, mask=exists, other=0) * count + group
    right = tl.load(source + edge, mask=exists, other=0) * b_groups + group % b_groups
    total = tl.zeros((ROWS, COLUMNS), out.dtype.element_ty)
    done = 0
    while done < width:
        channel = (done + tl.arange(0, COLUMNS))[None, :]
        live = exists[:, None] & (channel < width)
        first = tl.load(a + left[:, None] * width + channel, mask=live, other=0.0)
        total += first * tl.load(b + right[:, None] * width + channel, mask=live, other=0.0)
        done += COLUMNS
    tl.store(out + item, tl.sum(total, 1), mask=exists)


@_jit_any_height
def _normaliser_kernel(
    totals, height, width, tops, logits, keep, ptr, logit_groups, keep_groups,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    row, group, inside = _tile(height, width, ROWS, COLUMNS)
    start, degree = _span(ptr, row, height)
    total = tl.zeros((ROWS, COLUMNS), totals.dtype.element_ty)
    top, shift = total - float("inf"), total
    step, steps = 0, tl.max(degree)
    while step < steps:
        edge, live = start + step, inside & (step < degree)
        at = edge * logit_groups + group % logit_groups
        logit = tl.load(logits + at, mask=live, other=-float("inf"))
        mass = 1.0
        if keep is not None:
            mass = tl.load(keep + edge * keep_groups + group % keep_groups, mask=live, other=0.0)
            logit = tl.where(mass == 0, -float("inf"), logit)
        higher = tl.maximum(top, logit)
        shift = tl.where(higher == -float("inf"), 0.0, higher)
        total = total * tl.exp(top - shift) + mass * tl.exp(logit - shift)
        top = higher
        step += 1
    tl.store(tops + row * width + group, shift, mask=inside)
    tl.store(totals + row * width + group, total, mask=inside)


@_jit_any_height
def _share_kernel(
    out, height, width, logits, tops, totals, receiver, logit_groups, cap,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    edge, group, inside = _tile(height, width, ROWS, COLUMNS)
    at = tl.load(receiver + edge, mask=edge < height, other=0) * width + group
    logit = tl.load(logits + edge * logit_groups + group % logit_groups, mask=inside, other=0.0)
    gap = tl.minimum(logit - tl.load(tops + at, mask=inside, other=0.0), cap)
    total = tl.load(totals + at, mask=inside, other=0.0)
    share = tl.exp(gap) / tl.where(total == 0, float("inf"), total)
    tl.store(out + edge * width + group, share, mask=inside)


@_jit_any_height
def _centre_kernel(
    out, height, width, grad, mean, receiver, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    edge, group, inside = _tile(height, width, ROWS, COLUMNS)
    at = tl.load(receiver + edge, mask=edge < height, other=0) * width + group
    own = tl.load(grad + edge * width + group, mask=inside)
    tl.store(out + edge * width + group, own - tl.load(mean + at, mask=inside), mask=inside)


def _launch(kernel: Any, out: Tensor, height: int, width: int, *args: Any) -> Tensor:
    """Fill `out` by running `kernel` over tiles of a `height` by `width` problem."""
    if out.numel():
        columns = min(triton.next_power_of_2(max(width, 1)), _WIDEST)
        rows = _TILE // columns
        # The dot product sums over the width, so one program walks all of it.
        across = 1 if kernel is _dot_kernel else triton.cdiv(width, columns)
        args = tuple(arg.contiguous() if isinstance(arg, Tensor) else arg for arg in args)
        with torch.cuda.device_of(out):
            grid = (triton.cdiv(height, rows) * across,)
            kernel[grid](out, height, width, *args, ROWS=rows, COLUMNS=columns)
    return out


def sum_messages(
    adjacency: Adjacency, x: Tensor, weight: Tensor | None, choice: Tensor | None = None
) -> Tensor:
    """`propagate` of x, or with a `choice` of the rows that it picks from the table x."""
    grouped = x if choice is None else choice
    count, channels = groups.count(grouped, weight), x.shape[-1]
    ptr, merge = adjacency.pieces or (adjacency.ptr, None)
    height = ptr.shape[0] - 1
    out = _launch(
        _aggregate_kernel, x.new_empty(height, count, channels), height, count * channels,
        x, weight, adjacency.source, ptr, adjacency.order, choice,
        grouped.shape[1], 1 if weight is None else weight.shape[1], channels,
    )  # fmt: skip
    return out if merge is None else sum_messages(merge, out, None)


def aggregate(adjacency: Adjacency, x: Tensor, weight: Tensor | None, out_groups: int) -> Tensor:
    """`propagate`, with group g added into group g % `out_groups`."""
    return groups.fold(sum_messages(adjacency, x, weight), out_groups)


def dot(adjacency: Adjacency, a: Tensor, b: Tensor, out_groups: int) -> Tensor:
    """`sampled_dot`, with group g added into group g % `out_groups`."""
    _, count, channels = a.shape
    out = _launch(
        _dot_kernel, a.new_empty(adjacency.edges, count), adjacency.edges * count, channels,
        a, b, adjacency.source, adjacency.receiver, count, b.shape[1],
    )  # fmt: skip
    return groups.fold(out, out_groups)


def shares(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    """[e, G]: the softmax weight of each edge per unit of its own `keep`."""
    tops, totals = _normalisers(adjacency, logits, keep)
    shape = (adjacency.edges, tops.shape[1])
    return _launch(
        _share_kernel, logits.new_empty(shape), *shape,
        logits, tops, totals, adjacency.receiver, logits.shape[1], GAP_CAP,
    )  # fmt: skip


def centre(adjacency: Adjacency, alpha: Tensor, grad: Tensor) -> Tensor:
    """[e, G]: `grad` less its `alpha`-weighted mean over the edges into the same receiver."""
    mean = sum_messages(adjacency.collector, grad.unsqueeze(2), alpha)
    edges, count = grad.shape
    out = grad.new_empty(edges, count)
    return _launch(_centre_kernel, out, edges, count, grad, mean, adjacency.receiver)


def _normalisers(
    adjacency: Adjacency, logits: Tensor, keep: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each receiver's largest kept logit, and its sum of keep * exp(logit - that)."""
    ptr, merge = adjacency.pieces or (adjacency.ptr, None)
    shape = (ptr.shape[0] - 1, groups.count(logits, keep))
    tops = logits.new_empty(shape)
    totals = _launch(
        _normaliser_kernel, logits.new_empty(shape), *shape,
        tops, logits, keep, ptr, logits.shape[1], 1 if keep is None else keep.shape[1],
    )  # fmt: skip
    # A run acts as one edge, whose logit is its top and whose keep is its total.
    return (tops, totals) if merge is None else _normalisers(merge, tops, totals)
