"""`pytest bench/test_kernels.py`: each kernel timed beside its peer, once their answers agree."""

import pytest
import torch

from bench import hard
from bench.suite.operations import NODES, OPERATIONS, hard_inputs, hard_step, random_edges


@pytest.mark.parametrize("side", ["ours", "pyg"])
@pytest.mark.parametrize("channels", [16, 300])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_kernel(benchmark, operation, channels, side):
    ours, pyg = OPERATIONS[operation](random_edges(), NODES, channels)
    torch.testing.assert_close(ours(), pyg(), rtol=1e-4, atol=1e-4)
    benchmark.group = f"{operation}, {channels} channels"
    benchmark(ours if side == "ours" else pyg)


@pytest.mark.parametrize("side", ["ours", "torch"])
@pytest.mark.parametrize("law", hard.PEERS)
def test_hard(benchmark, law, side):
    ours, peer = hard.contest(law)
    benchmark.group = f"{law}, a million edges"
    benchmark(ours if side == "ours" else peer)


def test_hard_beta_which_has_no_peer(benchmark):
    benchmark.group = "hard_beta, 90,000 edges"
    benchmark(hard_step, "hard_beta", *hard_inputs("hard_beta", 90_000))
