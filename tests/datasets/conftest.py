import os
from pathlib import Path

import pytest

from gnnxbench.datasets.files import Files


@pytest.fixture
def no_files(tmp_path):
    return Files(None, tmp_path, offline=True)


@pytest.fixture
def real_files(tmp_path):
    if not (folder := os.environ.get("GNNXBENCH_DATA")):
        pytest.skip("GNNXBENCH_DATA is not set")
    return Files(Path(folder), tmp_path, offline=True)
