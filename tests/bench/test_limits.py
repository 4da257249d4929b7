import torch

from bench import limits
from gnnx_kernels.propagate import Adjacency


def test_every_kernel_gets_a_share(capsys):
    with torch.random.fork_rng():
        limits.main(scale=0.001)
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if "`" in line]
    kernels = "propagate sampled_dot perturb edge_softmax hard.sample linear"
    assert {row[0].strip("| `") for row in rows} == set(kernels.split())


def test_bytes_are_counted_by_hand():
    adjacency = Adjacency(torch.tensor([1, 2, 0]), torch.tensor([0, 0, 1]), 3, 2)
    rows, indices, weights = (3 + 2) * 8 * 4, (3 + 3) * 8, 3 * 4
    moved = limits.propagate_bytes(adjacency, torch.ones(3, 1, 8), torch.ones(3, 1))
    assert moved == rows + indices + weights
