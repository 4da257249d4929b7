import os
from functools import cache
from pathlib import Path

import pytest

from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.models import MODELS
from gnnxbench.models.training import train


@pytest.fixture
def train_on(tmp_path):
    """Train a model on a dataset as the harness does, in a cache of the test's own."""

    def train_on(dataset, spec, **changes):
        architecture = MODELS.create(spec, dataset.model_options[spec.partition(":")[0]])
        names = "train", "val", "test", "classes", "digest", "imbalanced", "vectors"
        given = {name: getattr(dataset, name) for name in names}
        given |= {"seed": 0, "cache": tmp_path, "quick": False, "device": "cpu"}
        return train(architecture, dataset.data, **given | changes)

    return train_on


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """A dataset by name, shared between tests."""

    @cache
    def load(name):
        source, folder = DATASETS.create(name), os.environ.get("GNNXBENCH_DATA")
        if source.remotes and not folder:
            pytest.skip("GNNXBENCH_DATA is not set")
        scratch = tmp_path_factory.mktemp("cache")
        try:
            return source.load(Files(Path(folder) if folder else None, scratch, offline=True))
        except Missing as error:  # A data directory may lack the largest files.
            pytest.skip(str(error))

    return load
