"""What every dataset in the registry promises."""

import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.base import Generated, split
from gnnxbench.metrics import METRICS
from gnnxbench.models import MODELS


def global_state():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


@pytest.mark.parametrize("name", list(DATASETS))
def test_contract(request, name):
    source = DATASETS.create(name)
    files = request.getfixturevalue("real_files" if source.remotes else "no_files")
    before = global_state()
    dataset = source.load(files)
    assert global_state() == before
    assert list(files.cache.iterdir()) == []

    graphs = dataset.data if isinstance(dataset.data, list) else [dataset.data]
    assert all(graph.validate() for graph in graphs)
    labels = torch.cat([graph.y for graph in graphs])
    items = torch.cat([dataset.train, dataset.val, dataset.test])
    assert len(items.unique()) == len(items)
    for part in (dataset.train, dataset.val, dataset.test):
        assert labels[part].unique().tolist() == list(range(dataset.classes))
    assert 0 < dataset.targets <= len(dataset.candidates.unique()) <= len(labels)

    assert dataset.model in MODELS
    assert set(dataset.model_options) == set(MODELS)
    for registry, settings in ((MODELS, dataset.model_options), (METRICS, dataset.metric_options)):
        for key, options in settings.items():
            registry.create(key, options)


@pytest.mark.parametrize("name", [n for n in DATASETS if issubclass(DATASETS.load(n), Generated)])
def test_only_its_own_seed_changes_a_generated_dataset(no_files, name):
    first = DATASETS.create(name).load(no_files)
    torch.rand(1), np.random.rand(), random.random()
    assert DATASETS.create(name).load(no_files).digest == first.digest
    other = DATASETS.create(f"{name}:seed=1").load(no_files)
    assert replace(first, data=other.data).digest != first.digest


def test_the_digest_covers_the_split_and_each_tensor(no_files):
    dataset = DATASETS.create("tree_grid").load(no_files)
    changed = [replace(dataset, val=dataset.test, test=dataset.val)]
    for key, _ in dataset.data:
        changed.append(replace(dataset, data=dataset.data.clone()))
        changed[-1].data[key][0] += 1
    assert len({each.digest for each in [dataset, *changed]}) == 7


def test_the_split_gives_each_part_its_share_of_each_class():
    labels = torch.tensor([0] * 70 + [1] * 20 + [2] * 10)
    counts = {name: labels[part].bincount().tolist() for name, part in split(labels).items()}
    assert counts == {"train": [56, 16, 8], "val": [7, 2, 1], "test": [7, 2, 1]}


def test_the_registries_import_no_torch():
    code = "import sys, gnnxbench.datasets, gnnxbench.models; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
