"""What a dataset is: its options, and what loading them gives."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypedDict

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options
from gnnxbench.datasets.files import Files, Remote

Settings = Mapping[str, Mapping[str, Any]]

# Attributes that only pictures read. No result depends on them.
_FOR_PICTURES = {"atoms"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """One graph, whose items are nodes, or a list of graphs, whose items are its positions."""

    data: Data | list[Data]
    train: Tensor
    val: Tensor
    test: Tensor
    classes: int  # 0 if the labels are no classes
    imbalanced: bool = False  # two classes, to be weighted in training and judged by ROC-AUC
    candidates: Tensor  # the items that targets are drawn from
    targets: int  # how many are drawn by default
    model: str  # the name of its published model
    model_options: Settings = field(default_factory=dict)  # by model name
    metric_options: Settings = field(default_factory=dict)  # by metric name
    vectors: Tensor | None = None  # [words, width], frozen, where `x` holds word ids

    own: bool = False  # a user's data
    untrainable: str | None = None  # why no built-in model can learn it, and what to do
    ids: list[str] | None = None  # the user's name for each item
    node_ids: list[list[str]] | None = None  # on graph tasks, for each node of each graph
    feature_names: list[str] | None = None  # for each column of `x`, where a table gave it
    class_names: list[str] | None = None  # the user's label for each class
    notes: tuple[str, ...] = ()  # what reading left out or assumed, for the user to see

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the graphs, their ground truth, the split, the candidates and the names."""
        graphs = self.data if isinstance(self.data, list) else [self.data]
        named = [item for graph in graphs for item in sorted(graph.to_dict().items())]
        for name in ("train", "val", "test", "candidates", "vectors", "ids", "node_ids"):
            named.append((name, getattr(self, name)))
        digest = hashlib.sha256()
        for name, value in named:
            if value is not None and name not in _FOR_PICTURES:
                for piece in _pieces(name, value):
                    digest.update(piece)
        return digest.hexdigest()

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of `score` or `Explanations.to_frame`, with the user's ids for positions."""
        if (ids := self.ids) is None:
            return table
        if table.index.name == "target":
            return table.rename(index=lambda target: ids[target])
        targets = table["target"].tolist()
        columns = {"target": [ids[target] for target in targets]}
        for name in {"node", "source", "receiver"}.intersection(table):
            if self.node_ids is not None:
                pairs = zip(targets, table[name], strict=True)
                columns[name] = [self.node_ids[target][node] for target, node in pairs]
            elif isinstance(self.data, Data):
                columns[name] = [ids[node] for node in table[name]]
        return table.assign(**columns)


def _pieces(name: str, value: Any) -> Iterator[bytes | memoryview]:
    """An attribute as bytes that are the same in every process."""
    if isinstance(value, Tensor) and value.layout != torch.strided:
        entries = value.detach().to_sparse_coo().coalesce()
        yield from _pieces(name, (entries.shape, entries.indices(), entries.values()))
    elif isinstance(value, Tensor):
        exact = value.float() if value.dtype == torch.bfloat16 else value  # NumPy has no such type
        array = exact.contiguous().numpy(force=True)
        yield f"{name}{array.dtype.str}{array.shape}".encode()
        yield array.data
    elif isinstance(value, np.ndarray | np.generic):
        yield from _pieces(name, value.tolist())
    elif isinstance(value, Mapping):
        yield from _pieces(name, list(value.items()))
    elif isinstance(value, list | tuple):
        yield f"{name}[{len(value)}]".encode()
        for part in value:
            yield from _pieces("", part)
    elif isinstance(value, str | bytes | int | float | None):
        yield f"{name}={value!r};".encode()
    else:  # Such as an RDKit molecule, whose repr is its address. No model gets these.
        yield f"{name}<{type(value).__name__}>".encode()


@dataclass(frozen=True, kw_only=True)
class Source(Options, ABC):
    """A dataset's options."""

    remotes: ClassVar[tuple[Remote, ...]] = ()
    by_default: ClassVar[bool] = True  # whether `all` includes it

    @abstractmethod
    def load(self, files: Files) -> Dataset:
        """Read or generate the dataset. Raises `Missing` if its raw files cannot be had."""

    def download(self, files: Files) -> None:
        """Fetch the raw files that are not here yet, whatever their size."""
        files.read(self.remotes, any_size=True)


@dataclass(frozen=True, kw_only=True)
class Generated(Source):
    """A dataset that needs no files. Its `seed` is its own, so a run's seed leaves it as it is."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0


class Split(TypedDict):
    train: Tensor
    val: Tensor
    test: Tensor


def split(labels: Tensor, seed: int = 0, hands: int = 10) -> Split:
    """A stratified split. Validation and test each get one of so many `hands` of the items."""
    if len(labels) < hands:
        raise InputError(f"{len(labels)} items are too few to split; ask for at least {hands}")
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
    # Dealing out the items class by class gives every part its share of each class.
    dealt = shuffled[labels[shuffled].argsort(stable=True)]
    hand = torch.arange(len(labels)) % hands
    held = hand == hands // 2 - 1, hand == hands - 1
    train, val, test = (dealt[mask].sort().values for mask in (~(held[0] | held[1]), *held))
    return Split(train=train, val=val, test=test)


def evenly(items: Tensor, labels: Tensor) -> Tensor:
    """The items of class 1, and a fixed draw of as many of class 0."""
    active, inactive = items[labels[items] == 1], items[labels[items] == 0]
    drawn = torch.randperm(len(inactive), generator=torch.Generator().manual_seed(0))
    return torch.cat([active, inactive[drawn[: len(active)]]]).sort().values
