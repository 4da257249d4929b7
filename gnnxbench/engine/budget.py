"""Split targets into batches, and variants into chunks, that fit the cache and the memory."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnxbench.engine import ops
from gnnxbench.engine.program import Program

# The widest activation of one pass, in bytes. On a CPU, passes beyond the cache are slower.
_PASS_BYTES = {"cpu": 6 * 2**20, "cuda": 2**30}
# Indices, keys, masks and their temporaries, in bytes for each node or edge.
_FIELD_BYTES, _VARIANT_BYTES = 400, 96
_FEATURE_COPIES = 12  # of a mask on all features, with its draws and its optimiser
_PASSES, _EDGE_NETWORK_FLOATS = 4, 512
_COPIES = 3  # of an activation: itself, its gradient and a temporary

# glibc maps fresh pages for each block larger than any that was freed before, up to 32 MiB. After
# this block, which is never touched, it reuses the blocks of one pass for the next.
torch.empty(31 * 2**20, dtype=torch.uint8)


class Room(NamedTuple):
    """What a method holds beyond the usual, which the budget must allow for."""

    features: bool = False  # a value for each feature of each node
    rim: bool = False  # the field's rim, which takes one more hop to find
    table: bool = False  # a projected row for each node and variant
    passes: bool = False  # several whole passes at once, as relevance rules compare
    edge_network: bool = False  # the hidden layer of a small network, for each edge


class Sizes(NamedTuple):
    """Upper bounds for each target, [hops + 1, B]; the last row serves any further reach."""

    node_counts: Tensor  # within h hops
    edge_counts: Tensor  # into the nodes within h hops

    def nodes(self, reach: int = -1) -> Tensor:
        return self.node_counts[min(reach, len(self.node_counts) - 1)]

    def edges(self, reach: int = -1) -> Tensor:
        return self.edge_counts[min(reach, len(self.edge_counts) - 1)]


class Cost(NamedTuple):
    """Floats for each target."""

    fixed: Tensor
    variant: Tensor
    widest: Tensor


def fused_cost(program: Program, sizes: Sizes, table: bool) -> Cost:
    nodes, edges = sizes
    counts = torch.cat([nodes, edges, torch.ones_like(nodes[:1])]).double()
    stacked = (_activations(program, len(nodes), len(edges), table).to(counts) @ counts).float()
    projected = sum(op.width for op in program.projections)
    variant = stacked.sum(0)
    return Cost(variant.add(sizes.nodes(), alpha=_COPIES * projected), variant, stacked.amax(0))


def _activations(program: Program, node_rows: int, edge_rows: int, table: bool) -> Tensor:
    """A row for each activation: its floats for each of the nodes and edges of `Sizes`, and 1."""
    rows: list[list[int]] = []

    def add(
        reach: int, of_nodes: int = 0, of_edges: int = 0, once: int = 0, times: int = 1
    ) -> None:
        row = [0] * (node_rows + edge_rows) + [once]
        row[min(reach, node_rows - 1)] = of_nodes
        row[node_rows + min(reach, edge_rows - 1)] = of_edges
        rows.extend([row] * times)

    # Where only linear reductions read a projection, they read the shared table.
    laid_out = {
        each
        for op in program.ops
        if not (isinstance(op, ops.Reduce) and op.stem)
        for each in op.inputs
    }
    add(node_rows, 4, 4)
    for op, reach in program.reach.items():
        if isinstance(op, ops.Weights):
            width = max([op.width, *(each.width for each in op.inputs)])
            add(reach, width, width, times=4)
        elif isinstance(op, ops.Gating):
            add(node_rows, op.inputs[0].width, op.inputs[0].width, times=12)
        elif isinstance(op, ops.Reduce) and op.how == "max":
            add(reach, of_edges=op.width, times=3)
        elif op.per_edge:
            add(reach, of_edges=op.width, times=2)
        elif op.pooled:
            add(reach, once=op.width)
        elif table or op in laid_out or not isinstance(op, ops.Project):
            add(reach, op.width)
    return torch.from_numpy(np.array(rows))


def module_cost(node_floats: int, edge_floats: int, sizes: Sizes) -> Cost:
    nodes = sizes.nodes()
    variant = nodes * node_floats + (sizes.edges() + nodes) * 2 * edge_floats
    return Cost(variant, variant, variant / 4)


def with_room(cost: Cost, room: Room, sizes: Sizes, x: Tensor) -> Cost:
    features = sizes.nodes() * (room.features * _FEATURE_COPIES * x.size(1))
    network = sizes.edges() * (room.edge_network * _EDGE_NETWORK_FLOATS)
    return cost._replace(fixed=cost.fixed * (_PASSES if room.passes else 1) + features + network)


def with_rim(cost: Cost, grown: Sizes, x: Tensor) -> Cost:
    return cost._replace(fixed=cost.fixed + grown.edges() * (_FIELD_BYTES / x.element_size()))


def _bytes(cost: Cost, sizes: Sizes, x: Tensor) -> tuple[Tensor, Tensor]:
    """What each target takes once, and for each variant."""
    elements, size = (sizes.nodes() + sizes.edges()).double(), x.element_size()
    return (
        cost.fixed * size + elements * _FIELD_BYTES,
        cost.variant * (size * _COPIES) + elements * _VARIANT_BYTES,
    )


def total(cost: Cost, sizes: Sizes, x: Tensor) -> float:
    return float(torch.stack(_bytes(cost, sizes, x)).sum())


def one_pass(cost: Cost, sizes: Sizes, x: Tensor) -> float:
    """Without gradients."""
    return float(cost.variant * x.element_size() + (sizes.nodes() + sizes.edges()) * _VARIANT_BYTES)


def batches(
    cost: Cost, sizes: Sizes, x: Tensor, memory: int, alone: bool
) -> Iterator[tuple[slice, int]]:
    """Runs of targets, each with how many variants to take at once. One target always runs."""
    (fixed, variant), size = _bytes(cost, sizes, x), x.element_size()
    totals = torch.stack([fixed + variant, variant, cost.widest * size]).cpu().numpy()
    totals = np.concatenate([np.zeros((3, 1)), totals.cumsum(1)], 1)
    limit = _PASS_BYTES.get(x.device.type, _PASS_BYTES["cpu"])
    start, count = 0, totals.shape[1] - 1
    while start < count:
        left = totals[:, -1] - totals[:, start]
        # Aim at batches of one size, so that the last is no small remainder.
        parts = ceil(max(left[0] / memory, left[2] / limit))
        ends = [
            totals[0].searchsorted(totals[0, start] + memory, "right") - 1,
            totals[2].searchsorted(totals[2, start] + left[2] / parts - 0.5),
        ]
        stop = start + 1 if alone else min(max(start + 1, int(min(ends))), count)
        used, each, widest = (totals[:, stop] - totals[:, start]).tolist()
        yield slice(start, stop), max(1, int(min(1 + (memory - used) / each, limit / widest)))
        start = stop
