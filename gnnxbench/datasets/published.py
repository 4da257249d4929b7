"""One real graph with a published split, and the options that papers vary on it."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import NormalizeFeatures

from gnnxbench.datasets.base import Dataset, Source, Split

MOST_TO_TRAIN = 0.6  # of a class, so that a small one is still tested
TO_VALIDATE = 0.2  # of the nodes that are not trained on


@dataclass(frozen=True, kw_only=True)
class Published(Source):
    """Shin et al. (2025) use `normalize=true,per_class=100,candidates=all`."""

    normalize: bool = False  # each row of features sums to 1
    per_class: PositiveInt | None = None  # random training nodes, in place of the published split
    candidates: Literal["test", "all"] = "test"

    def dataset(self, data: Data, parts: Split, *, targets: int, **settings: Any) -> Dataset:
        if self.per_class:
            parts = _draw(data.y, self.per_class)
        candidates = parts["test"] if self.candidates == "test" else torch.arange(len(data.y))
        return Dataset(
            data=NormalizeFeatures()(data) if self.normalize else data,
            **parts,
            classes=int(data.y.max()) + 1,
            candidates=candidates,
            targets=min(targets, len(candidates)),
            **settings,
        )


def _draw(labels: Tensor, per_class: int) -> Split:
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    pieces = []
    for label in labels.unique():
        members = shuffled[labels[shuffled] == label]
        train = min(per_class, max(int(MOST_TO_TRAIN * len(members)), 1))
        val = round(TO_VALIDATE * (len(members) - train))
        pieces.append(members.tensor_split([train, train + val]))
    first, second, third = (torch.cat(part).sort().values for part in zip(*pieces, strict=True))
    return Split(train=first, val=second, test=third)
