"""The benchmark suites keep working as the package changes."""

import pytest
import torch

from bench.suite import methods
from bench.suite.operations import NODES, OPERATIONS, random_edges


@pytest.mark.parametrize("operation", OPERATIONS)
def test_both_sides_of_a_kernel_benchmark_agree(operation):
    ours, pyg = OPERATIONS[operation](random_edges(), NODES, 16)
    torch.testing.assert_close(ours(), pyg())


@pytest.mark.parametrize("task", methods.TASKS)
def test_the_asv_suite_times_the_fused_engine(task):
    benchmark = methods.Score()
    with torch.random.fork_rng(devices=[]):
        benchmark.setup("auroc", task)
    benchmark.time_score("auroc", task)
    assert benchmark.bound.engine == "fused"
