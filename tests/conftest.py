"""Keep every test away from the user's cache and from the network."""

from collections.abc import Iterator

import pytest


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GNNXBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GNNXBENCH_OFFLINE", "1")
        patch.setenv("GNNXBENCH_JOBS", "0")  # a worker process would import torch again
        yield
