"""What every dataset in the registry promises."""

import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from gnnxbench import InputError
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.base import Generated, split
from gnnxbench.datasets.settings import every_model
from gnnxbench.metrics import METRICS
from gnnxbench.models import MODELS

# Stored results and trained models are found by these.
DIGESTS = {
    "karate": "9a71208ab712",
    "cora": "8c3da65a58c1",
    "citeseer": "22d82800f41d",
    "pubmed": "44d10359dbe1",
    "mutag": "0cafc17bbe05",
    "mutagenicity": "d930d60c1211",
    "molhiv": "fb041b1fcaf7",
}


def global_state():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


@pytest.mark.parametrize("name", [name for name in DATASETS if DATASETS.load(name).by_default])
def test_contract(load, name):
    before = global_state()
    dataset = load(name)
    assert global_state() == before
    assert dataset.digest.startswith(DIGESTS.get(name, ""))

    graphs = dataset.data if isinstance(dataset.data, list) else [dataset.data]
    assert all(graph.validate() for graph in graphs[:: -(-len(graphs) // 2000)])
    labels = torch.cat([graph.y for graph in graphs])
    items = torch.cat([dataset.train, dataset.val, dataset.test])
    assert len(items.unique()) == len(items)
    assert labels.unique().tolist() == list(range(dataset.classes))
    common = set((labels.bincount() >= 5).nonzero().flatten().tolist())  # Texas has a class of 1.
    for part in (dataset.train, dataset.val, dataset.test):
        assert common <= set(labels[part].tolist())
    assert 0 < dataset.targets <= len(dataset.candidates.unique()) <= len(labels)

    assert dataset.model in MODELS
    assert set(dataset.model_options) <= set(MODELS)
    for model in MODELS:
        MODELS.create(model, dataset.model_options[model])
    for metric, options in dataset.metric_options.items():
        METRICS.create(metric, options)


@pytest.mark.parametrize("name", [name for name in DATASETS if not DATASETS.load(name).by_default])
def test_a_reader_of_own_data_says_which_option_it_needs(no_files, name):
    with pytest.raises(InputError, match=rf"as in {name}:\w+="):
        DATASETS.create(name).load(no_files)


def test_a_model_that_no_dataset_knows_gets_the_shared_options():
    settings = every_model({"widths": "8"}, degrees=True, gcn={"epochs": 3})
    assert settings.get("new") == {"widths": "8", "features": "degree"}
    assert settings["gcn"] == {"widths": "8", "features": "auto", "epochs": 3}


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


def test_the_digest_covers_text_vectors_and_sparse_features(no_files):
    karate = DATASETS.create("karate").load(no_files)

    def digest(vectors=None, **attributes):
        return replace(karate, data=karate.data.clone().update(attributes), vectors=vectors).digest

    changes = [{}, {"text": "a b"}, {"text": "a c"}, {"text": ["a", "b"]}]
    changes += [{"vectors": torch.eye(2) * i} for i in (1, 2)]
    changes += [{"x": (karate.data.x * i).to_sparse()} for i in (1, 2)]
    assert len({digest(**change) for change in changes * 2}) == len(changes)


def test_the_split_gives_each_part_its_share_of_each_class():
    labels = torch.tensor([0] * 70 + [1] * 20 + [2] * 10)
    counts = {name: labels[part].bincount().tolist() for name, part in split(labels).items()}
    assert counts == {"train": [56, 16, 8], "val": [7, 2, 1], "test": [7, 2, 1]}


def test_the_registries_import_no_torch():
    code = "import sys, gnnxbench.datasets, gnnxbench.models; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
