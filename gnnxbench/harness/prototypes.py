"""Judge the prototypes of a model-level explainer, with the four measures of Shin et al. (2024).

Each measure is the mean over the prototypes for which it is defined, and None if there is none.
"""

from collections.abc import Callable
from math import isfinite, nan
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import torch
from scipy.stats import kendalltau
from torch import Tensor, nn
from torch_geometric.data import Data

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.base import Dataset
from gnnxbench.engine import Binding, Field
from gnnxbench.engine.draws import stream_key
from gnnxbench.explainers.page import PAGE, probabilities
from gnnxbench.explainers.prototype import Prototype
from gnnxbench.harness.bound import Bound
from gnnxbench.metrics.rerun import redrawn
from gnnxbench.models.training import Trained

WIDTHS = (16, 32, 64)  # of the models that consistency compares
SEEN = 20_000  # training graphs that each of them sees, over all its epochs; at least one epoch
MOST_EPOCHS = 100
SHARES = (0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)  # of noise in the degraded models' weights
TESTED = 200  # graphs of each class on which a degraded model is tested, at most


def evaluate(
    explainer: PAGE,
    bound: Bound,
    dataset: Dataset,
    retrain: Callable[..., Trained] | None,
    seed: int,
) -> tuple[list[dict[str, Any]], dict[str, float | None]]:
    """The prototypes as plain values, and their measures. `retrain` takes a model's options."""
    if explainer.weights is None:
        fitted = bound.fit(explainer, dataset.train, seed=seed)
        assert isinstance(fitted, PAGE)
        explainer = fitted
    found, binding = explainer.prototypes, bound.binding
    measures = {
        "accuracy": [accuracy(binding, each) for each in found],
        "density": [len(_pairs(each.ends)) / len(each.nodes) ** 2 for each in found],
        "consistency": _consistency(binding, found, len(dataset.train), retrain) if retrain else [],
        "faithfulness": _faithfulness(binding, found, dataset.test, seed),
    }
    defined = {name: [*filter(isfinite, values)] for name, values in measures.items()}
    overall = {name: fmean(values) if values else None for name, values in defined.items()}
    return [_plain(each) for each in found], overall


def _plain(prototype: Prototype) -> dict[str, Any]:
    values = {name: each.tolist() for name, each in prototype.tensors().items() if name != "edges"}
    return {"atoms": None} | values


def _pairs(ends: Tensor) -> set[frozenset[int]]:
    return {frozenset(each) for each in ends.tolist()}


def accuracy(binding: Binding, prototype: Prototype) -> float:
    """TP / (TP + FP + FN) over nodes and undirected edges, against its graph's best truth."""
    if not binding.truth:
        return nan
    field = Field.build(binding.graph, binding.targets(prototype.graph), None)
    ids = field.ids("nodes")
    ends = torch.stack([ids[field.source], ids[field.receiver]], 1)
    ours = {*prototype.nodes.tolist(), *_pairs(prototype.ends)}
    labels = zip(*(binding.truth.labels(field, over) for over in ("nodes", "edges")), strict=True)
    truths = [{*ids[nodes].tolist(), *_pairs(ends[edges])} for nodes, edges in labels]
    return max((len(ours & true) / len(ours | true) for true in truths if true), default=nan)


def _judged(
    binding: Binding, model: nn.Module, found: list[Prototype], tested: list[int]
) -> tuple[list[float], Tensor]:
    """Under another model: each prototype's probability, and the classes of the `tested` graphs."""
    positions = [each.graph for each in found] + tested
    graphs = [Data.from_dict(binding.records[position]) for position in positions]
    other = Bound(model, graphs, **vars(binding.head), memory=binding.memory)
    chances = [
        float(probabilities(other.binding, number, [each.nodes], each.label))
        for number, each in enumerate(found)
    ]
    return chances, other.predict()[len(found) :]


def _consistency(
    binding: Binding, found: list[Prototype], examples: int, retrain: Callable[..., Trained]
) -> list[float]:
    """The standard deviation of each prototype's probability, across models of three widths."""
    epochs = min(max(SEEN // examples, 1), MOST_EPOCHS)
    models = (retrain(widths=[width] * binding.depth, epochs=epochs).module for width in WIDTHS)
    chances = [_judged(binding, each.to(binding.runner.device), found, [])[0] for each in models]
    return [pstdev(each) for each in zip(*chances, strict=True)]


def _faithfulness(binding: Binding, found: list[Prototype], test: Tensor, seed: int) -> list[float]:
    """Kendall's τ between each prototype's probability and test accuracy, as the weights decay.

    Accuracy is the mean over the classes, so that always giving the commonest one gains nothing.
    """
    by_class: dict[int, list[int]] = {}
    for position in test.tolist():
        label = torch.as_tensor(binding.records[position].get("y", nan)).flatten()
        if len(label := label[binding.head.column or 0 :]) and label[0].isfinite():
            by_class.setdefault(int(label[0]), []).append(position)
    if not by_class:
        return []
    tested = [each for positions in by_class.values() for each in positions[:TESTED]]
    labels = torch.tensor([label for label, own in by_class.items() for _ in own[:TESTED]])
    chances, accuracies = [], []
    for share in SHARES:
        model = redrawn(binding.runner.module, stream_key(seed, "degraded"), share)
        try:
            own, predicted = _judged(binding, model, found, tested)
        except InputError:  # such weights give no finite output
            continue
        chances.append(own)
        accuracies.append(
            fmean(float((predicted[labels == c] == c).double().mean()) for c in by_class)
        )
    return [float(kendalltau(each, accuracies).statistic) for each in np.array(chances).T]
