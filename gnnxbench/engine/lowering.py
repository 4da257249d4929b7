"""The table of layers that the fused probe knows, each lowered to project, weigh, reduce, update.

A function here has the arguments of its layer's `forward`, after the tracer and the layer.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import wrap_torch_function
from torch_geometric import nn as gnn
from torch_geometric.nn import aggr

from gnnx_kernels.linear import linear
from gnnx_kernels.propagate import Adjacency, propagate, sampled_dot
from gnnxbench.engine.ops import Attention, NotLowered, Op, Pool, Relu, Rowwise, Sent, Times

if TYPE_CHECKING:
    from gnnxbench.engine.tracing import Tracer

_AGGREGATIONS: dict[type, Literal["sum", "mean", "max"]] = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
}

_WIDE = 16  # channels


def _aggregation(conv: gnn.MessagePassing, allowed: tuple[str, ...]) -> str:
    how = _AGGREGATIONS.get(type(conv.aggr_module))
    if how is None or how not in allowed:
        raise NotLowered(f"{type(conv).__name__} with aggr={conv.aggr!r}")
    return how


def _neighbours(t: "Tracer", conv: gnn.MessagePassing, x: Op, edge_weight: Any = None) -> Op:
    how = _aggregation(conv, ("sum", "mean", "max"))
    values, gates = t.edge_weights(edge_weight)
    if how == "mean" and gates != t.gates:
        raise NotLowered("a gate as the edge_weight of a mean; use Gated")
    weights = t.build.fixed(None, values, gates, "mean" if how == "mean" else "none")
    return t.build.reduce(x, weights, "max" if how == "max" else "sum")


def _normalised(t: "Tracer", conv: Any, x: Op, edge_weight: Any) -> Op:
    _aggregation(conv, ("sum",))
    values, gates = t.edge_weights(edge_weight)
    loops = None
    if conv.add_self_loops:
        # PyG adds loops before it makes up missing weights, so `improved` needs given ones.
        loops = 2.0 if (values or gates) and getattr(conv, "improved", False) else 1.0
        if (values or loops != 1) and len(t.graph.loops.unique()) < len(t.graph.loops):
            raise NotLowered("repeated self-loops with edge weights")
    return t.build.reduce(x, t.build.fixed(loops, values, gates, "symmetric"))


def _apply(t: "Tracer", lin: Any, x: Op) -> Op:
    return t.build.linear(x, lin.weight, lin.bias)


def _gcn(t: "Tracer", conv: Any, x: Tensor, edge_index: Tensor, edge_weight: Any = None) -> Op:
    h = t.layer_input(x, edge_index)
    if conv.normalize:
        h = _normalised(t, conv, h, edge_weight)
    else:
        _aggregation(conv, ("sum", "mean"))  # a maximum would have to follow the linear map
        h = _neighbours(t, conv, h, edge_weight)
    return t.build.linear(h, conv.lin.weight, conv.bias)


def _sg(t: "Tracer", conv: Any, x: Tensor, edge_index: Tensor, edge_weight: Any = None) -> Op:
    h = t.layer_input(x, edge_index)
    for _ in range(conv.K):
        h = _normalised(t, conv, h, edge_weight)
    return _apply(t, conv.lin, h)


def _graph(
    t: "Tracer", conv: Any, x: Tensor, edge_index: Tensor, edge_weight: Any = None, size: Any = None
) -> Op:
    h = t.layer_input(x, edge_index, size)
    gathered = _neighbours(t, conv, h, edge_weight)
    return t.build.add(_apply(t, conv.lin_rel, gathered), _apply(t, conv.lin_root, h))


def _sage(t: "Tracer", conv: Any, x: Tensor, edge_index: Tensor, size: Any = None) -> Op:
    h = t.layer_input(x, edge_index, size)
    sent = t.call(lambda rows: conv.lin(rows).relu(), h) if conv.project else h
    out = _apply(t, conv.lin_l, _neighbours(t, conv, sent))
    if conv.root_weight:
        out = t.build.add(out, _apply(t, conv.lin_r, h))
    return t.call(F.normalize, out) if conv.normalize else out


def _gin(t: "Tracer", conv: Any, x: Tensor, edge_index: Tensor, size: Any = None) -> Op:
    h = t.layer_input(x, edge_index, size)
    return _gin_update(t, conv, h, _neighbours(t, conv, h))


def _gine(
    t: "Tracer", conv: Any, x: Tensor, edge_index: Tensor, edge_attr: Any = None, size: Any = None
) -> Op:
    _aggregation(conv, ("sum", "mean"))
    h = t.layer_input(x, edge_index, size)
    values = t.edge_values(edge_attr if conv.lin is None else conv.lin(edge_attr))
    sent = Relu((Sent((h,), h.width, values),), h.width)
    return _gin_update(t, conv, h, _neighbours(t, conv, sent))


def _gin_update(t: "Tracer", conv: Any, h: Op, gathered: Op) -> Op:
    own = Times((h,), h.width, 1 + float(conv.eps)) if conv.eps else h
    return t.call(conv.nn, t.build.add(gathered, own))


def _attend(
    t: "Tracer",
    conv: Any,
    h: Op,
    sent: Op | nn.Module,
    ends: tuple[Op, Op],
    logits: Callable[..., Tensor],
) -> Op:
    """`sent` is a value, or the linear map without bias that makes it from `h`."""
    _aggregation(conv, ("sum",))
    heads, loops = conv.heads, 1.0 if conv.add_self_loops else None
    # As one function, so that rules take none of its steps for an activation.
    weights = Attention(
        (*ends, *t.gates), heads, loops, wrap_torch_function(lambda *rows: rows)(logits)
    )
    if isinstance(sent, Op):
        out = t.build.reduce(sent, weights)
    elif heads == 1:  # the map can then move to where it is cheapest
        out = _apply(t, sent, t.build.reduce(h, weights))
    else:
        out = t.build.reduce(_apply(t, sent, h), weights)
    if heads > 1 and not conv.concat:
        out = Rowwise(
            (out,), conv.out_channels, lambda rows: rows.unflatten(1, (heads, -1)).mean(1), "mean"
        )
    if getattr(conv, "res", None) is not None:
        out = t.build.add(out, _apply(t, conv.res, h))
    return t.build.shift(out, conv.bias)


def _summed(edges: Adjacency, source: Tensor, receiver: Tensor) -> Tensor:
    """For each edge, the sum of its two ends' rows."""
    if source.size(2) >= _WIDE:  # one pass over the edges, in place of three
        return propagate(edges.ends, torch.cat([source, receiver]))
    return source.index_select(0, edges.source) + receiver.index_select(0, edges.receiver)


def _gat(
    t: "Tracer",
    conv: Any,
    x: Tensor,
    edge_index: Tensor,
    edge_attr: Any = None,
    size: Any = None,
    return_attention_weights: Any = None,
) -> Op:
    if (edge_attr is not None and conv.lin_edge is not None) or return_attention_weights:
        raise NotLowered("GATConv with edge attributes or return_attention_weights")
    h = t.layer_input(x, edge_index, size)
    source, receiver = (conv.lin_src, conv.lin_dst) if conv.lin is None else (conv.lin, conv.lin)

    def term(lin: Any, vector: Tensor) -> Op:
        return t.build.linear(h, torch.block_diag(*vector[0]) @ lin.weight)

    def logits(edges: Adjacency, source: Tensor, receiver: Tensor) -> Tensor:
        return F.leaky_relu(_summed(edges, source, receiver), conv.negative_slope)

    ends = term(source, conv.att_src), term(receiver, conv.att_dst)
    return _attend(t, conv, h, source, ends, logits)


def _gatv2(
    t: "Tracer",
    conv: Any,
    x: Tensor,
    edge_index: Tensor,
    edge_attr: Any = None,
    return_attention_weights: Any = None,
) -> Op:
    if edge_attr is not None or return_attention_weights:
        raise NotLowered("GATv2Conv with edge attributes or return_attention_weights")
    h = t.layer_input(x, edge_index)
    sent = _apply(t, conv.lin_l, h)
    ends = sent, sent if conv.share_weights else _apply(t, conv.lin_r, h)
    vectors = torch.block_diag(*conv.att[0])

    def logits(edges: Adjacency, source: Tensor, receiver: Tensor) -> Tensor:
        both = F.leaky_relu(_summed(edges, source, receiver), conv.negative_slope, True)
        # The gradient of a product with one column is laid out across, and twice as slow.
        return linear(both, vectors) if conv.heads > 1 else (both * vectors).sum(2, keepdim=True)

    return _attend(t, conv, h, sent, ends, logits)


def _supergat(
    t: "Tracer",
    conv: Any,
    x: Tensor,
    edge_index: Tensor,
    neg_edge_index: Any = None,
    batch: Any = None,
) -> Op:
    h = t.layer_input(x, edge_index)
    sent = _apply(t, conv.lin, h)

    left = right = None
    if conv.attention_type == "MX":
        left, right = (torch.block_diag(*each[0]) for each in (conv.att_l, conv.att_r))

    def logits(edges: Adjacency, source: Tensor, receiver: Tensor) -> Tensor:
        by_head = (each.reshape(len(each), -1, conv.out_channels) for each in (receiver, source))
        dots = sampled_dot(edges, *by_head).unflatten(1, (-1, conv.heads))
        if left is None or right is None:
            return F.leaky_relu(dots * conv.out_channels**-0.5, conv.negative_slope)
        terms = _summed(edges, linear(source, left), linear(receiver, right))
        return F.leaky_relu(terms * dots.sigmoid(), conv.negative_slope)

    return _attend(t, conv, h, sent, (sent, sent), logits)


def _pool(
    t: "Tracer",
    pool: Any,
    x: Tensor,
    index: Any = None,
    ptr: Any = None,
    dim_size: Any = None,
    dim: int = -2,
) -> Op:
    if ptr is not None or dim not in (0, -2):
        raise NotLowered(f"{type(pool).__name__} with `ptr` or `dim`")
    h = t.pool_input(x, index)
    if type(pool) in _AGGREGATIONS:
        return Pool((h,), h.width, _AGGREGATIONS[type(pool)], h)
    gate = t.call(pool.gate_nn if pool.gate_mlp is None else pool.gate_mlp, h)
    update = pool.nn if pool.mlp is None else pool.mlp
    sent = h if update is None else t.call(update, h)
    return Pool((sent, gate), sent.width, "attention", h)


LAYERS: dict[type[nn.Module], Callable[..., Op]] = {
    gnn.GCNConv: _gcn,
    gnn.SGConv: _sg,
    gnn.GraphConv: _graph,
    gnn.SAGEConv: _sage,
    gnn.GINConv: _gin,
    gnn.GINEConv: _gine,
    gnn.GATConv: _gat,
    gnn.GATv2Conv: _gatv2,
    gnn.SuperGATConv: _supergat,
    aggr.AttentionalAggregation: _pool,
    **dict.fromkeys(_AGGREGATIONS, _pool),
}
