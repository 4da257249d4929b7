"""The models that a run explains: how one is trained, and what is measured of a user's own."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnxbench.datasets.base import Dataset
from gnnxbench.engine import Result
from gnnxbench.harness.bound import Bound
from gnnxbench.harness.cell import Weights
from gnnxbench.models.base import Architecture
from gnnxbench.models.gating import Gating
from gnnxbench.models.training import Trained, train


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train one model."""

    architecture: Architecture
    gating: Gating | None
    digest: str  # of the data, and of the architecture's code if that is a user's
    seed: int
    quick: bool
    device: str
    cache: Path | None  # None for a worker that may not have the run's

    def load(self, dataset: Dataset) -> Trained:
        """From the cache, on the CPU. Raises `Untrained` if it is not there."""
        assert self.cache
        return replace(self, device="cpu")._train(dataset, self.cache, stored_only=True)

    def store(self, dataset: Dataset) -> dict[str, bytes]:
        """Train into the cache. Without one, return the files that it would have got."""
        if self.cache:
            self._train(dataset, self.cache)
            return {}
        with TemporaryDirectory() as folder:
            self._train(dataset, Path(folder))
            files = Path(folder).rglob("*.safetensors")
            return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}

    def variant(self, dataset: Dataset, **options: Any) -> Trained:
        other = replace(self, architecture=replace(self.architecture, **options))
        with TemporaryDirectory() as folder:
            return other._train(dataset, self.cache or Path(folder))

    def _train(self, dataset: Dataset, cache: Path, stored_only: bool = False) -> Trained:
        return train(
            self.architecture,
            dataset.data,
            train=dataset.train,
            val=dataset.val,
            test=dataset.test,
            classes=dataset.classes,
            imbalanced=dataset.imbalanced,
            vectors=dataset.vectors,
            digest=self.digest,
            seed=self.seed,
            cache=cache,
            quick=self.quick,
            device=self.device,
            gating=self.gating,
            stored_only=stored_only,
        )


@dataclass(eq=False)
class Subject:
    """A trained model, as a worker holds it."""

    module: nn.Module
    data: Any = None  # if it reads other features than the dataset has
    options: dict[str, Any] = field(default_factory=dict)  # of `Bound`
    recipe: Recipe | None = None  # None for a user's model
    _bound: tuple[str, Bound] | None = None

    def bound(self, dataset: Dataset, device: str) -> Bound:
        if self._bound is None or self._bound[0] != device:
            self._bound = None  # frees the other device first
            data = dataset.data if self.data is None else self.data
            self._bound = device, Bound(self.module.to(device), data, **self.options)
        return self._bound[1]


def weights_of(trained: Trained) -> Weights:
    return Weights(
        hash=trained.digest,
        accuracy=trained.accuracy,
        majority_accuracy=trained.majority,
        roc_auc=trained.roc_auc,
        features=trained.features,
        removed=trained.removed,
        collapsed=trained.collapsed,
    )


class Examined(NamedTuple):
    """What a model predicts. For regression all of it is None."""

    predicted: list[int] | None = None  # the class of each candidate
    accuracy: float | None = None  # on the labelled items of the test split
    majority_accuracy: float | None = None
    roc_auc: float | None = None


def examine(dataset: Dataset, subject: Subject, *, device: str) -> Examined:
    bound = subject.bound(dataset, device)
    if bound.binding.head.mode == "regression":
        return Examined()
    items, where = torch.cat([dataset.candidates, dataset.test]).unique(return_inverse=True)
    classes, chances = (each.cpu()[where] for each in _predictions(bound, items))
    count = len(dataset.candidates)
    predicted, labels = classes[:count].tolist(), _labels(bound, dataset.test)
    known = labels >= 0  # a missing label is NaN or negative
    if not known.any():
        return Examined(predicted)
    labels, classes, chances = labels[known], classes[count:][known], chances[count:][known]
    counts = labels.unique(return_counts=True)[1]
    area = None
    if dataset.imbalanced and len(counts) == 2:
        from sklearn.metrics import roc_auc_score  # half a second that most runs need not pay

        area = float(roc_auc_score(labels, chances.where(classes == 1, 1 - chances)))
    return Examined(
        predicted,
        accuracy=int((classes == labels).sum()) / len(labels),
        majority_accuracy=int(counts.max()) / len(labels),
        roc_auc=area,
    )


@torch.no_grad()
def _predictions(bound: Bound, items: Tensor) -> tuple[Tensor, Tensor]:
    """Each item's class, and its probability."""
    binding = bound.binding
    items = binding.targets(items)
    with torch.random.fork_rng([]):
        if binding.pooled:
            results = [probe.clean for probe in binding.probes(items, 0)]
        else:  # one pass is far less than the fields of a whole split
            whole = binding.runner.forward(binding.graph).reshape(binding.target_count, -1)[items]
            results = [Result(binding.head, whole[None], binding.head.predict(whole))]
    classes = torch.cat([each.predicted for each in results])
    return classes, torch.cat([each.probability[0] for each in results])


def _labels(bound: Bound, items: Tensor) -> Tensor:
    binding = bound.binding
    records = (
        [binding.records[one] for one in items.tolist()] if binding.pooled else binding.records
    )
    if not len(items) or any(each.get("y") is None for each in records):
        return torch.full((len(items),), -1.0)
    labels = [torch.as_tensor(each["y"]).cpu() for each in records]
    if binding.pooled:
        rows = torch.stack([each.flatten() for each in labels])
    else:
        rows = labels[0].reshape(binding.target_count, -1)[items]
    if rows.size(1) == 1:
        return rows[:, 0].double()
    if binding.head.mode == "multiclass_classification":  # one-hot
        return rows.double().argmax(1).double()
    return rows[:, binding.head.column or 0].double()
