"""`pytest bench/test_kernels.py`: each kernel timed beside PyG, once their answers agree."""

import pytest
import torch

from bench.suite.operations import NODES, OPERATIONS, random_edges


@pytest.mark.parametrize("side", ["ours", "pyg"])
@pytest.mark.parametrize("channels", [16, 300])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_kernel(benchmark, operation, channels, side):
    ours, pyg = OPERATIONS[operation](random_edges(), NODES, channels)
    torch.testing.assert_close(ours(), pyg(), rtol=1e-4, atol=1e-4)
    benchmark.group = f"{operation}, {channels} channels"
    benchmark(ours if side == "ours" else pyg)
