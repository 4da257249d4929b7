from functools import partial

import numpy as np
import pytest
import torch
from torch_geometric.utils import softmax

from gnnx_kernels.propagate import Adjacency, edge_softmax, reference
from gnnx_kernels.propagate.adjacency import PIECE

pytestmark = pytest.mark.filterwarnings("error")


def pyg(adjacency, logits, keep):
    """A positive keep is a shift of the logit by its logarithm."""
    if keep is not None:
        count = max(logits.shape[1], keep.shape[1])
        logits = logits.repeat(1, count // logits.shape[1])
        logits = logits + keep.log().repeat(1, count // keep.shape[1])
    return softmax(logits, adjacency.receiver, num_nodes=adjacency.receivers)


@pytest.mark.parametrize(
    ("logit_groups", "keep_groups", "spread"), [(3, None, 1), (1, 3, 1), (4, 2, 15), (2, None, 100)]
)
def test_equals_pyg(path, adjacency, logit_groups, keep_groups, spread):
    logits = path.normal(adjacency.edges, logit_groups) * spread
    keep = keep_groups and path.normal(adjacency.edges, keep_groups).sigmoid()
    path.check(partial(edge_softmax, adjacency), partial(pyg, adjacency), logits, keep)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("logit_groups", "keep_groups"), [(1, 1), (2, 6), (130, 1)])
def test_equals_the_reference_with_deletions(path, dtype, logit_groups, keep_groups):
    adjacency = path.graph(7, 9, 19)
    logits = path.normal(logit_groups, 19, dtype=dtype).t()
    keep = (path.integers(3, keep_groups, 19).to(dtype) / 2).t()
    oracle = partial(reference.edge_softmax, adjacency)
    path.check(partial(edge_softmax, adjacency), oracle, logits, keep)


def test_zero_equals_removing_the_edge(path, adjacency):
    logits = path.normal(adjacency.edges, 2) * 100
    kept = path.integers(2, adjacency.edges).bool()
    expected = torch.zeros_like(logits)
    expected[kept] = softmax(logits[kept], adjacency.receiver[kept], num_nodes=adjacency.receivers)
    torch.testing.assert_close(edge_softmax(adjacency, logits, kept.float()[:, None]), expected)


@pytest.mark.parametrize("runs", [3, PIECE + 2], ids=["merged_once", "merged_twice"])
def test_a_hub_with_extreme_logits(path, runs):
    """Runs of its edges are reduced apart, and each head gives them other levels."""
    edges = runs * PIECE - 5
    adjacency = path.graph(3, 2, edges, edges)
    run = torch.arange(edges, device=path.device) // PIECE
    levels = [run * 0 - 3e4, 1e4 * (run == 1) - 1e4 * (run == 2), 90.0 * run, 3e38 * (run == 0)]
    logits = torch.stack(levels, 1) + path.normal(edges, 4)
    # The first run is deleted whole, although the last head has it far above all others.
    kept = (run > 0) & (path.integers(4, edges) > 0)
    logits[~kept, 2] = -torch.inf
    logits.requires_grad_()

    def oracle(logits):
        return logits.double().masked_fill(~kept[:, None], -torch.inf).softmax(0).float()

    found, expected = edge_softmax(adjacency, logits, kept.float()[:, None]), oracle(logits)
    torch.testing.assert_close(found, expected)
    cotangent = path.normal(edges, 4)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, logits, cotangent) for each in (found, expected))
    )


def test_a_deleted_edge_far_above_the_rest_and_a_receiver_with_nothing_kept(path):
    tensor = partial(torch.tensor, device=path.device)
    adjacency = Adjacency(tensor([0] * 5), tensor([0, 0, 0, 1, 1]), 1, 2)
    logits = tensor([[100.0], [-100.0], [-100.0], [3.0], [-200.0]], requires_grad=True)
    keep = tensor([[0.0], [0.25], [0.75], [0.0], [0.0]], requires_grad=True)
    alpha = edge_softmax(adjacency, logits, keep)
    torch.testing.assert_close(alpha, keep)
    for grad in torch.autograd.grad(alpha, (logits, keep), path.normal(5, 1)):
        assert grad.isfinite().all()
        assert not grad[3:].any()


@np.errstate(over="ignore")  # Triton's interpreter computes in NumPy.
def test_a_tiny_keep_beside_a_deleted_edge(path):
    tensor = partial(torch.tensor, device=path.device)
    adjacency = Adjacency(tensor([0, 0]), tensor([0, 0]), 1, 1)
    alpha = edge_softmax(adjacency, tensor([[100.0], [0.0]]), tensor([[0.0], [1e-20]]))
    torch.testing.assert_close(alpha, tensor([[0.0], [1.0]]))
