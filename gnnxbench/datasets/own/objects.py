"""A PyG `Data`, or a dataset or list of them, as a dataset of the benchmark."""

from copy import copy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.own import limits
from gnnxbench.datasets.own.task import assemble
from gnnxbench.engine.reading import read
from gnnxbench.engine.records import Record, records

_CPU = torch.device("cpu")
# Integer features of graphs are embedded, unless they cannot be categories.
MOST_CATEGORIES = 10_000


class Given(Source):
    """Data that is in memory already. `name` is what its rows are called."""

    by_default = False

    def __init__(self, name: str, dataset: Dataset) -> None:
        self.name, self.dataset = name, dataset

    def load(self, files: Files) -> Dataset:
        return self.dataset

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Given) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Given({self.name!r})"

    @property
    def _identity(self) -> tuple[str, str]:
        return self.name, self.dataset.digest


def as_source(
    data: Any, *, name: str | None = None, train: Any = None, val: Any = None, test: Any = None
) -> Given:
    """One graph, whose nodes are the items, or a dataset or list of graphs.

    `train`, `val` and `test` are indices or masks of items. Without them, the split is the data's
    own `train_mask`, `val_mask` and `test_mask`, or its `get_idx_split()`, or else a fixed draw.
    """
    if hasattr(data, "__len__") and not isinstance(data, Data | HeteroData):
        limits.check("the dataset", "graphs", len(data))
    notes: list[str] = []
    found = list(records(data))
    _fill_features(found, notes)
    graphs = [Data.from_dict(record) for record in found]
    read(records(graphs), (), _CPU)  # It refuses what no explainer could take.
    one = len(graphs) == 1 and (
        (isinstance(data, Data) and not isinstance(data, Batch)) or _rows(found[0]) != 1
    )
    labels = _node_labels(graphs[0]) if one else _graph_labels(graphs)
    count = len(graphs[0].x) if one else len(graphs)

    given = {"train": train, "val": val, "test": test}
    if all(part is None for part in given.values()):
        given = _own_split(data, found, one)
    masks = {part: _mask(part, it, count, notes) for part, it in given.items() if it is not None}
    dataset = assemble(graphs[0] if one else graphs, labels, masks, notes)
    return Given(name or _name(data), dataset)


def for_training(dataset: Dataset) -> Dataset:
    """The dataset in the types that the built-in models take. Refuses labels they cannot learn."""
    if dataset.untrainable:
        raise Unsupported(f"no model can be trained here: {dataset.untrainable}")
    if not dataset.own or dataset.vectors is not None:  # Word ids stay as they are.
        return dataset
    if isinstance(dataset.data, Data):
        return replace(dataset, data=_plain(dataset.data, embedded=False))
    x = torch.cat([graph.x.to_dense() for graph in dataset.data])
    embedded = x.dtype in (torch.int64, torch.int32) and 0 <= x.min() <= x.max() < MOST_CATEGORIES
    return replace(dataset, data=[_plain(graph, bool(embedded)) for graph in dataset.data])


def _plain(graph: Data, embedded: bool) -> Data:
    graph, edges = copy(graph), graph.get("edge_index")
    if type(edges) is not Tensor or edges.layout != torch.strided:
        whole = read(records(graph), (), _CPU)
        edges = torch.stack([whole.source, whole.receiver])
        del graph.adj_t
    x = graph.x.detach().to_dense().to(_CPU, torch.int64 if embedded else torch.float32)
    graph.x, graph.edge_index = x.reshape(len(x), -1), edges.to(_CPU, torch.int64)
    return graph


def _name(data: Any) -> str:
    if isinstance(data, Data | list | tuple):
        return "data"
    name = getattr(data, "name", None)
    return name if isinstance(name, str) else type(data).__name__


def _fill_features(graphs: list[Record], notes: list[str]) -> None:
    """Check the size of the data, and give it a constant feature if it has none."""
    bare = all("x" not in graph for graph in graphs)
    xs = [x for graph in graphs if isinstance(x := graph.get("x"), Tensor) and x.dim()]
    sizes = [_size(graph) for graph in graphs] if bare else [x.size(0) for x in xs]
    limits.check("the data", "nodes", sum(sizes), "Number the nodes from 0 without gaps")
    limits.check("the data's x", "values", sum(x.numel() for x in xs))
    edges = (graph.get("edge_index") for graph in graphs)
    dense = (each for each in edges if isinstance(each, Tensor) and each.layout == torch.strided)
    limits.check("the data", "edges", sum(each.numel() // 2 for each in dense))
    if bare:
        notes.append("the data has no `x`, so each node gets the one feature 1")
        for graph, size in zip(graphs, sizes, strict=True):
            graph["x"] = torch.ones(size, 1)


def _size(graph: Record) -> int:
    edges = graph.get("edge_index", graph.get("adj_t"))
    if "num_nodes" in graph or not isinstance(edges, Tensor) or not edges.numel():
        return int(graph.get("num_nodes", 1))
    return int(edges.max()) + 1 if edges.layout == torch.strided else edges.size(0)


def _y(graph: Data | Record) -> Tensor | None:
    y = graph.get("y")
    try:
        return None if y is None else torch.atleast_1d(torch.as_tensor(y)).detach().cpu()
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"`y` must be a tensor of numbers, not {type(y).__name__}") from None


def _rows(graph: Record) -> int | None:
    return None if (y := _y(graph)) is None else len(y)


def _classes(y: Tensor) -> Tensor:
    """Classes [items] if `y` holds any, with -1 for no label, and otherwise `y`."""
    if y[0].numel() != 1:
        return y
    flat = y.flatten().double()
    values = set(flat[~flat.isnan()].unique()[:3].tolist())
    if values == {-1, 1}:
        return ((flat + 1) / 2).nan_to_num(-1).long()
    if y.is_floating_point():
        return flat.nan_to_num(-1).long() if values == {0, 1} else y.flatten()
    return y.flatten().long()


def _node_labels(graph: Data) -> Tensor | None:
    if (y := _y(graph)) is None:
        return None
    if len(y) != len(graph.x):
        raise InputError(
            f"`y` has {len(y):,} rows for {len(graph.x):,} nodes. One Data is a node task; "
            "pass a list of them for a graph task"
        )
    labels = _classes(y)
    if labels.dim() == 1 and not labels.is_floating_point():
        graph.y = labels
    return labels


def _graph_labels(graphs: list[Data]) -> Tensor | None:
    ys = [y for graph in graphs if (y := _y(graph)) is not None]
    if not ys:
        return None
    by_node = all(len(y) == len(graph.x) for y, graph in zip(ys, graphs, strict=False))
    if len(ys) < len(graphs) or len({y.numel() for y in ys}) > 1 or (by_node and len(ys[0]) > 1):
        raise InputError(
            "each graph of a list needs its own `y` of the same shape, with one row. For labels "
            "of nodes, join the graphs into one Data"
        )
    labels = _classes(torch.stack([y.flatten() for y in ys]))
    if labels.dim() == 1 and not labels.is_floating_point():
        for graph, label in zip(graphs, labels.split(1), strict=True):
            graph.y = label
    return labels


def _own_split(data: Any, graphs: list[Record], one: bool) -> dict[str, Any]:
    if hasattr(data, "get_idx_split"):
        parts = data.get_idx_split()
        return {"train": parts["train"], "val": parts["valid"], "test": parts["test"]}
    found: dict[str, Any] = {}
    for name, part in (("train", "train"), ("valid", "val"), ("val", "val"), ("test", "test")):
        masks = [torch.as_tensor(each[key]) for each in graphs if (key := f"{name}_mask") in each]
        if masks:
            found[part] = (masks[0] if one else torch.cat([m.flatten() for m in masks])).bool()
    return found


def _mask(part: str, items: Any, count: int, notes: list[str]) -> Tensor:
    items = torch.as_tensor(items).cpu()
    if items.dtype == torch.bool and items.dim() == 2:
        notes.append(f"{part}_mask has {items.size(1)} splits, of which the first is used")
        items = items[:, 0]
    if items.dtype == torch.bool and items.shape == (count,):
        return items
    whole = items.dtype != torch.bool and not (items.is_floating_point() and items.numel())
    if not whole or items.dim() != 1 or ((items < 0) | (items >= count)).any():
        raise InputError(
            f"{part} must be a mask of the {count:,} items, or indices under {count:,}"
        )
    return torch.zeros(count, dtype=torch.bool).index_fill_(0, items.long(), True)
