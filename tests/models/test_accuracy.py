"""Every model runs on every dataset, and those that a run explains really learn."""

from dataclasses import replace

import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Batch

from gnnxbench.datasets import DATASETS
from gnnxbench.models import MODELS

FLOORS = {
    "cora": 0.78,
    "citeseer": 0.66,
    "pubmed": 0.75,
    "mutagenicity": 0.75,
    "molhiv": 0.72,
    "movies_linear": 0.78,
    "ba_shapes": 0.95,
    "ba_community": 0.85,
    "tree_cycles": 0.95,
    "tree_grid": 0.95,
    "ba_2motifs": 0.95,
    "infection": 0.90,
}
HETEROPHILIC = ("cornell", "texas", "wisconsin")


@pytest.fixture(scope="module", params=[n for n in DATASETS if DATASETS.load(n).by_default])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def dataset(name, load):
    return load(name)


@torch.no_grad()
def checked_score(trained, dataset):
    """The reported accuracy or ROC-AUC, once the module's own forward pass has confirmed it."""
    data = trained.data
    if isinstance(data, list):
        batch = Batch.from_data_list([data[i] for i in dataset.test.tolist()], None, ["node_masks"])
        logits, labels = trained.module(batch.x, batch.edge_index, batch.batch), batch.y
    else:
        logits, labels = trained.module(data.x, data.edge_index)[dataset.test], data.y[dataset.test]
    assert logits.shape == (len(labels), dataset.classes)
    assert trained.accuracy == pytest.approx((logits.argmax(dim=1) == labels).float().mean())
    assert trained.majority == pytest.approx((labels == labels.mode().values).float().mean())
    if not dataset.imbalanced:
        assert trained.roc_auc is None
        return trained.accuracy
    expected = roc_auc_score(labels, logits.double().softmax(1)[:, 1])
    assert trained.roc_auc == pytest.approx(expected, abs=1e-4)
    return trained.roc_auc


def few(dataset, items):
    """Four graphs of each class."""
    labels = torch.cat([dataset.data[i].y for i in items.tolist()])
    return torch.cat([items[labels == label][:4] for label in range(dataset.classes)])


def chance(trained):
    return trained.majority if trained.roc_auc is None else 0.5


def test_the_published_model_learns(name, dataset, train_on):
    trained = train_on(dataset, dataset.model, quick=name == "movies_complex")
    assert checked_score(trained, dataset) >= FLOORS.get(name, chance(trained) + 0.1)
    assert trained.features == "given"


def test_the_gat_learns(name, dataset, train_on):
    if name in HETEROPHILIC:
        pytest.skip("a gat averages over neighbours, whose classes differ here")
    trained = train_on(dataset, "gat", quick=dataset.imbalanced)  # molhiv is by far the largest
    assert checked_score(trained, dataset) >= chance(trained) + 0.1


@pytest.mark.parametrize("model", list(MODELS))
def test_every_model_runs(dataset, train_on, model):
    if isinstance(dataset.data, list):
        parts = {part: few(dataset, getattr(dataset, part)) for part in ("train", "val", "test")}
        dataset = replace(dataset, **parts)
        vars(dataset)["digest"] = "a few graphs"  # Hashing them all would take the longest.
    checked_score(train_on(dataset, f"{model}:epochs=1", quick=True), dataset)
