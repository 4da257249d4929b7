"""Carry a weight from the target back along a field's edges, one layer at a time."""

from torch import Tensor

from gnnxbench.engine import Probe


def start(probe: Probe) -> Tensor:
    """[n]: 1 at a target node, or an even share for each node of a graph."""
    field, dtype = probe.field, probe.features.x.dtype
    if field.depth is None:
        return field.sizes("nodes").to(dtype).reciprocal()[field.node_owner]
    return (field.hops == 0).to(dtype)


def step(probe: Probe, weights: Tensor, edges: Tensor, loops: Tensor) -> Tensor:
    """The row vector `weights` times the matrix with these [e] and [n] entries."""
    field = probe.field
    carried = weights.index_select(0, field.receiver) * edges
    return (weights * loops).scatter_add_(0, field.source, carried)
