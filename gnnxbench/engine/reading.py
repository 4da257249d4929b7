"""Check the user's `Data`, or dataset of them, and read it into a `Graph`."""

from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset, HeteroData
from torch_geometric.utils import to_edge_index

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.copying import HALF
from gnnxbench.engine.graph import Graph, offsets

ADJACENCY = ("edge_index", "adj_t")
TRUTH = ("edge_mask", "node_mask", "node_masks", "edge_truth", "token_mask")
# Never read as attributes: the engine supplies these, or must keep them from the model.
_RESERVED = {"x", "batch", "ptr", "num_nodes", "token_node", *ADJACENCY, *TRUTH}
_EDGE_VALUES = ("edge_weight", "edge_attr")

Record = dict[str, Any]


def records(data: Any) -> list[Record]:
    """The attributes of each graph in `data`."""
    if isinstance(data, Batch):
        graphs = data.to_data_list()
    elif isinstance(data, Data | HeteroData):
        graphs = [data]
    elif isinstance(data, Dataset | torch.utils.data.Dataset | list | tuple):
        graphs = [data[position] for position in range(len(data))]  # type: ignore[arg-type]
    else:
        raise InputError(
            f"data must be a PyG Data, or a dataset or list of them, not {type(data).__name__}"
        )
    if not graphs:
        raise InputError("the dataset has no graphs")
    for graph in graphs:
        if isinstance(graph, HeteroData):
            raise Unsupported("heterogeneous graphs are not supported; pass a homogeneous Data")
        if not isinstance(graph, Data):
            raise InputError(f"the dataset must hold PyG Data, not {type(graph).__name__}")
    return [graph.to_dict() for graph in graphs]


def read(graphs: list[Record], wanted: Collection[str] | None, device: torch.device) -> Graph:
    """Join `graphs`, with the attributes in `wanted` (all of them if None), on `device`."""

    def where(position: int) -> str:
        return f"graph {position}" if len(graphs) > 1 else "data"

    xs = [_features(graph, where(position)) for position, graph in enumerate(graphs)]
    edges = [_edges(graph, where(position)) for position, graph in enumerate(graphs)]
    for position, x in enumerate(xs):
        if x.shape[1:] != xs[0].shape[1:]:
            raise InputError(
                f"the feature width differs: graph 0 has x of shape {list(xs[0].shape)}, "
                f"graph {position} {list(x.shape)}"
            )
    sizes = torch.tensor([x.size(0) for x in xs], device=device)
    edge_counts = torch.tensor([index.size(1) for index, _ in edges], device=device)
    node_ptr = offsets(sizes)
    x = _join(xs, device)
    edge_index = _join((index.T for index, _ in edges), device).T.long()
    # The graph of each edge. For a single graph, one entry stands for all.
    home = torch.repeat_interleave(edge_counts) if len(graphs) > 1 else node_ptr[:1]
    outside = ((edge_index < 0) | (edge_index >= sizes[home])).any(0)
    if outside.any():
        column = int(outside.nonzero()[0])
        position = int(home.expand_as(outside)[column])
        raise InputError(
            f"{where(position)}: the edge {edge_index[:, column].tolist()} of edge_index is "
            f"out of range for {int(sizes[position])} nodes"
        )
    _check_finite("x", x, "node features")

    source, receiver = (edge_index + node_ptr[home]).contiguous()
    graph = Graph(x, source, receiver, node_ptr, offsets(edge_counts))
    if edges[0][1] is not None:
        graph.layout = next(graphs[0][key] for key in ADJACENCY if key in graphs[0]).layout
        graph.edge_attrs[Graph.VALUES] = _join((values for _, values in edges), device)
    batch = graphs[0].get("batch")
    if (wanted is None or "batch" in wanted) and batch is not None and len(batch.unique()) > 1:
        raise InputError("data.batch joins several graphs in one Data; pass a list or a Batch")
    for key in graphs[0]:
        if key not in _RESERVED and (wanted is None or key in wanted):
            filed = _add_attribute(graph, key, [each.get(key) for each in graphs])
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
