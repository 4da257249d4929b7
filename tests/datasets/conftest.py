import os
from functools import cache
from pathlib import Path

import pytest

from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files, Missing


@pytest.fixture
def no_files(tmp_path):
    return Files(None, tmp_path, offline=True)


@pytest.fixture
def real_files(tmp_path):
    if not (folder := os.environ.get("GNNXBENCH_DATA")):
        pytest.skip("GNNXBENCH_DATA is not set")
    return Files(Path(folder), tmp_path, offline=True)


@pytest.fixture(scope="session")
def load():
    """A dataset by its spec, shared between tests."""

    @cache
    def load(spec):
        try:
            return DATASETS.create(spec).load(Files.from_environment())
        except Missing as error:
            pytest.skip(str(error))

    return load
