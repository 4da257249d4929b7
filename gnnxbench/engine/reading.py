"""Check the user's `Data`, or dataset of them, and read it into a `Graph`."""

from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import to_edge_index

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.copying import HALF
from gnnxbench.engine.graph import Graph, offsets
from gnnxbench.engine.records import Record, Records

ADJACENCY = ("edge_index", "adj_t")
TRUTH = ("edge_mask", "node_mask", "node_masks", "edge_truth", "token_mask")
# Never read as attributes: the engine supplies these, or must keep them from the model.
_RESERVED = {"x", "batch", "ptr", "num_nodes", "token_node", *ADJACENCY, *TRUTH}
_EDGE_VALUES = ("edge_weight", "edge_attr")


def _each(graphs: Records) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None]:
    """Features, sizes, [2, E] edges, their counts and any sparse values, checking each graph."""
    xs = [_features(graph, _where(graphs, k)) for k, graph in enumerate(graphs)]
    edges, values = zip(*(_edges(g, _where(graphs, k)) for k, g in enumerate(graphs)), strict=True)
    for position, x in enumerate(xs):
        if x.shape[1:] != xs[0].shape[1:]:
            raise InputError(
                f"the feature width differs: graph 0 has x of shape {list(xs[0].shape)}, "
                f"graph {position} {list(x.shape)}"
            )
    sizes, counts = torch.tensor([len(x) for x in xs]), torch.tensor([e.size(1) for e in edges])
    device = xs[0].device
    index = _join((each.T for each in edges), device).T
    return (
        _join(xs, device),
        sizes,
        index,
        counts,
        None if values[0] is None else _join(values, device),
    )


def _at_once(graphs: Records) -> tuple[Tensor, Tensor, Tensor, Tensor, None] | None:
    """The same for plain graphs, whose faults show in the joined tensors."""
    try:
        (x, sizes), (index, counts) = graphs.joined("x", 0), graphs.joined("edge_index", 1)
        index, values = _edges({"edge_index": index}, "")
        return (
            (_features({"x": x}, ""), sizes, index, counts, values)
            if values is None and sizes.all()
            else None
        )
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, InputError):
        return None


def _where(graphs: Records, position: int) -> str:
    return f"graph {position}" if len(graphs) > 1 else "data"


def read(graphs: Records, wanted: Collection[str] | None, device: torch.device) -> Graph:
    """Join `graphs`, with the attributes in `wanted` (all of them if None), on `device`."""
    x, sizes, edge_index, edge_counts, values = _at_once(graphs) or _each(graphs)
    x, edge_index = _join([x], device), _join([edge_index], device).long()
    sizes, edge_counts, first = sizes.to(device), edge_counts.to(device), graphs[0]
    node_ptr = offsets(sizes)
    # The graph of each edge. For a single graph, one entry stands for all.
    home = torch.repeat_interleave(edge_counts) if len(graphs) > 1 else node_ptr[:1]
    outside = (edge_index[0].minimum(edge_index[1]) < 0) | (
        edge_index[0].maximum(edge_index[1]) >= sizes[home]
    )
    if outside.any():
        column = int(outside.nonzero()[0])
        position = int(home.expand_as(outside)[column])
        raise InputError(
            f"{_where(graphs, position)}: the edge {edge_index[:, column].tolist()} of "
            f"edge_index is out of range for {int(sizes[position])} nodes"
        )
    _check_finite("x", x, "node features")

    source, receiver = (edge_index + node_ptr[home]).contiguous()
    graph = Graph(x, source, receiver, node_ptr, offsets(edge_counts))
    if values is not None:
        graph.layout = next(first[key] for key in ADJACENCY if key in first).layout
        graph.edge_attrs[Graph.VALUES] = values.to(device)
    batch = first.get("batch")
    if (wanted is None or "batch" in wanted) and batch is not None and len(batch.unique()) > 1:
        raise InputError("data.batch joins several graphs in one Data; pass a list or a Batch")
    for key in first:
        if key not in _RESERVED and (wanted is None or key in wanted):
            filed = _add_attribute(graph, key, graphs.values(key))
            if not filed and wanted is not None:
                raise Unsupported(
                    f"the model takes {key!r}, which has no row for each node, edge or graph"
                )
    for key in {*_EDGE_VALUES, Graph.VALUES} & set(graph.edge_attrs):
        _check_finite(key, graph.edge_attrs[key], "edge values")
    return graph


def _join(tensors: Iterable[Any], device: torch.device) -> Tensor:
    first, *others = tensors
    joined = (torch.cat([first, *others]) if others else first).detach().to(device)
    return joined.float() if joined.dtype in HALF else joined


def _check_finite(name: str, values: Tensor, what: str) -> None:
    # A finite sum proves it in one pass, with no mask of the tensor's size.
    if values.is_floating_point() and not values.sum().isfinite() and not values.isfinite().all():
        row = int((~values.isfinite()).nonzero()[0, 0])
        raise InputError(f"{name} has NaN or infinite {what}, first in row {row}; fill them in")


def _features(graph: Record, where: str) -> Tensor:
    x = graph.get("x")
    if not isinstance(x, Tensor):
        raise InputError(f"{where} has no tensor of node features `x`")
    if x.dim() != 2 and (x.is_floating_point() or x.dim() != 1):
        raise InputError(f"{where}: x must be [nodes, features], not {list(x.shape)}")
    if not x.size(0):
        raise InputError(f"{where} has no nodes")
    return x.to_dense()


def _edges(graph: Record, where: str) -> tuple[Tensor, Tensor | None]:
    """The [2, e] edges, and the values of a sparse adjacency."""
    index = graph.get("edge_index", graph.get("adj_t"))
    if not isinstance(index, Tensor):
        raise InputError(f"{where} needs `edge_index`, or `adj_t` as a torch sparse tensor")
    if index.layout != torch.strided:
        transposed, values = to_edge_index(index.coalesce() if index.is_sparse else index)
        return transposed.flip(0), values
    if index.dim() != 2 or index.size(0) != 2 or (index.is_floating_point() and index.numel()):
        raise InputError(
            f"{where}: edge_index must be integers of shape [2, edges], "
            f"not {index.dtype} of shape {list(index.shape)}"
        )
    return index if type(index) is Tensor else index.as_tensor(), None  # type: ignore[attr-defined]


def _add_attribute(graph: Graph, key: str, values: list[Any]) -> bool:
    """File an attribute under nodes, edges or graphs, by its length in each graph."""
    device = graph.x.device
    if graph.graph_count > 1 and all(isinstance(value, int | float) for value in values):
        values = [torch.tensor(value) for value in values]
    joinable = all(isinstance(value, Tensor) for value in values) and (
        len({value.shape[1:] for value in values}) == 1
    )
    if joinable and "index" not in key:
        values = [torch.atleast_1d(value) for value in values]
        joined, lengths = _join(values, device), [len(value) for value in values]
        levels = [(graph.node_ptr, graph.node_attrs), (graph.edge_ptr, graph.edge_attrs)]
        # Where nodes and edges are as many, the name decides, as in PyG.
        for ptr, attributes in levels[:: -1 if "edge" in key or key == "weight" else 1]:
            if lengths == ptr.diff().tolist():
                attributes[key] = joined
                return True
        if len(set(lengths)) == 1 and key not in _EDGE_VALUES:
            graph.graph_attrs[key] = joined.unflatten(0, (len(lengths), lengths[0]))
            return True
    if key in _EDGE_VALUES:
        raise InputError(f"{key} must have one row for each of the {graph.edge_count} edges")
    if graph.graph_count == 1:
        graph.constants[key] = values[0].to(device) if isinstance(values[0], Tensor) else values[0]
    return graph.graph_count == 1
