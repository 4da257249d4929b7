"""The attributes of each of the user's graphs, and of all of them joined."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset, HeteroData, InMemoryDataset

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.graph import spans

Record = dict[str, Any]


class Records(Sequence[Record]):
    """A graph is only looked at when it is needed, since a call may explain few of very many."""

    def __init__(self, graphs: Any) -> None:
        self._graphs = graphs

    def __len__(self) -> int:
        return len(self._graphs)

    def __getitem__(self, position: Any) -> Any:
        return self._graphs[range(len(self))[position]].to_dict()

    @cached_property
    def keys(self) -> set[str]:
        """Those that any graph has."""
        return set().union(*self._stores)

    @cached_property
    def _stores(self) -> list[Record]:
        return [graph.__dict__["_store"]._mapping for graph in self._graphs]

    def values(self, key: str) -> list[Any]:
        return [store.get(key) for store in self._stores]

    def joined(self, key: str, dim: int) -> tuple[Tensor, Tensor]:
        """Every graph's tensor along `dim`, and their lengths. Raises if they do not fit."""
        values = self.values(key)
        whole = torch.cat(values, dim) if len(values) > 1 else values[0]
        entries = np.fromiter(map(Tensor.numel, values), np.int64)  # far faster than `shape`
        return whole, torch.from_numpy(entries) // whole.movedim(dim, 0).shape[1:].numel()


class _Collated(Records):
    """An `InMemoryDataset` holds its graphs joined already."""

    @cached_property
    def keys(self) -> set[str]:
        return set(self._graphs.slices)

    @cached_property
    def _stores(self) -> list[Record]:
        return list(self)

    def values(self, key: str) -> list[Any]:
        whole = self._graphs._data
        if not isinstance(whole[key] if key in self.keys else None, Tensor):
            return super().values(key)
        dim = whole.__cat_dim__(key, whole[key])
        if not isinstance(dim, int) or whole[key].layout != torch.strided:
            return super().values(key)
        values, lengths = self.joined(key, dim)
        return list(values.split(lengths.tolist(), dim))

    def joined(self, key: str, dim: int) -> tuple[Tensor, Tensor]:
        dataset = self._graphs
        values, ptr = dataset._data[key], dataset.slices[key]
        if dataset._indices is None:
            return values, ptr.diff()
        picks = torch.as_tensor(dataset.indices()) % (len(ptr) - 1)
        return values.index_select(dim, spans(ptr, picks)[0].to(values.device)), ptr.diff()[picks]


def _is_collated(data: Any) -> bool:
    """Whether its graphs are what it stores: no transform or own `get` changes them."""
    return (
        isinstance(data, InMemoryDataset)
        and (type(data).get, type(data).__getitem__) == (InMemoryDataset.get, Dataset.__getitem__)
        and data.transform is None
        and type(data._data) is Data
        and data.slices is not None
        and len(data) > 0
    )


def records(data: Any) -> Records:
    if _is_collated(data):
        return _Collated(data)
    if isinstance(data, Batch):
        graphs = data.to_data_list()
    elif isinstance(data, Data | HeteroData):
        graphs = [data]
    elif isinstance(data, list | tuple):
        graphs = list(data)
    elif isinstance(data, Dataset | torch.utils.data.Dataset):
        graphs = [data[position] for position in range(len(data))]  # type: ignore[arg-type]
    else:
        raise InputError(
            f"data must be a PyG Data, or a dataset or list of them, not {type(data).__name__}"
        )
    if not graphs:
        raise InputError("the dataset has no graphs")
    for kind in set(map(type, graphs)):
        if issubclass(kind, HeteroData):
            raise Unsupported("heterogeneous graphs are not supported; pass a homogeneous Data")
        if not issubclass(kind, Data):
            raise InputError(f"the dataset must hold PyG Data, not {kind.__name__}")
    return Records(graphs)
