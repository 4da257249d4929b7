"""What a dataset is: its options, and what loading them gives."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypedDict

import torch
from pydantic import Field
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options
from gnnxbench.datasets.files import Files, Remote

Settings = dict[str, dict[str, Any]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """One graph, whose items are nodes, or a list of graphs, whose items are its positions."""

    data: Data | list[Data]
    train: Tensor
    val: Tensor
    test: Tensor
    classes: int
    imbalanced: bool = False  # two classes, to be weighted in training and judged by ROC-AUC
    candidates: Tensor  # the items that targets are drawn from
    targets: int  # how many are drawn by default
    model: str  # the name of its published model
    model_options: Settings = field(default_factory=dict)  # by model name
    metric_options: Settings = field(default_factory=dict)  # by metric name

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the graphs, their ground truth, the split and the candidates."""
        graphs = self.data if isinstance(self.data, list) else [self.data]
        named = [item for graph in graphs for item in sorted(graph.to_dict().items())]
        named += [(name, getattr(self, name)) for name in ("train", "val", "test", "candidates")]
        digest = hashlib.sha256()
        for name, tensor in named:
            array = tensor.contiguous().numpy()
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
            digest.update(array.data)
        return digest.hexdigest()


@dataclass(frozen=True, kw_only=True)
class Source(Options, ABC):
    """A dataset's options."""

    remotes: ClassVar[tuple[Remote, ...]] = ()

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


def split(labels: Tensor, seed: int = 0) -> Split:
    """A stratified 80/10/10 split of the items."""
    if len(labels) < 10:
        raise InputError(f"{len(labels)} items cannot be split 80/10/10; ask for at least 10")
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
    # Dealing out the items class by class gives every part its share of each class.
    dealt = shuffled[labels[shuffled].argsort(stable=True)]
    hand = torch.arange(len(labels)) % 10
    train, val, test = (
        dealt[mask].sort().values for mask in ((hand != 4) & (hand != 9), hand == 4, hand == 9)
    )
    return Split(train=train, val=val, test=test)
