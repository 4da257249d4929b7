"""Every model runs on every dataset, and those that a run explains really learn."""

import os
from pathlib import Path

import pytest
import torch
from torch_geometric.data import Batch

from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.models import MODELS

FLOORS = {
    "cora": 0.78,
    "citeseer": 0.66,
    "pubmed": 0.75,
    "mutagenicity": 0.75,
    "ba_shapes": 0.95,
    "ba_community": 0.85,
    "tree_cycles": 0.95,
    "tree_grid": 0.95,
    "ba_2motifs": 0.95,
    "infection": 0.90,
}


@pytest.fixture(scope="module", params=list(DATASETS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def dataset(name, tmp_path_factory):
    source, folder = DATASETS.create(name), os.environ.get("GNNXBENCH_DATA")
    if source.remotes and not folder:
        pytest.skip("GNNXBENCH_DATA is not set")
    cache = tmp_path_factory.mktemp("cache")
    return source.load(Files(Path(folder) if folder else None, cache, offline=True))


@torch.no_grad()
def checked_accuracy(trained, dataset):
    """The reported accuracy, once the module's own forward pass has confirmed it."""
    data = trained.data
    if isinstance(data, list):
        batch = Batch.from_data_list([data[i] for i in dataset.test.tolist()])
        logits, labels = trained.module(batch.x, batch.edge_index, batch.batch), batch.y
    else:
        logits, labels = trained.module(data.x, data.edge_index)[dataset.test], data.y[dataset.test]
    assert logits.shape == (len(labels), dataset.classes)
    assert trained.accuracy == pytest.approx((logits.argmax(dim=1) == labels).float().mean())
    assert trained.majority == pytest.approx((labels == labels.mode().values).float().mean())
    return trained.accuracy


def test_the_published_model_learns(name, dataset, train_on):
    trained = train_on(dataset, dataset.model)
    assert checked_accuracy(trained, dataset) >= FLOORS.get(name, trained.majority + 0.1)
    assert trained.features == "given"


def test_the_gat_learns(dataset, train_on):
    trained = train_on(dataset, "gat")
    assert checked_accuracy(trained, dataset) >= trained.majority + 0.1


@pytest.mark.parametrize("model", list(MODELS))
def test_every_model_runs(dataset, train_on, model):
    checked_accuracy(train_on(dataset, f"{model}:epochs=1"), dataset)
