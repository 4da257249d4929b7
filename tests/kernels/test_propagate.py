from functools import partial

import pytest
import torch
from torch_geometric.nn import SimpleConv

from gnnx_kernels.propagate import Adjacency, propagate, reference, sampled_dot
from gnnx_kernels.propagate.adjacency import PIECE

pytestmark = pytest.mark.filterwarnings("error")


def pyg(adjacency, x, weight):
    edge_index = torch.stack([adjacency.source, adjacency.receiver])
    size = (adjacency.senders, adjacency.receivers)
    count = max(x.shape[1], 1 if weight is None else weight.shape[1])
    outs = []
    for group in range(count):
        scale = None if weight is None else weight[:, group % weight.shape[1]]
        outs.append(SimpleConv()((x[:, group % x.shape[1]], None), edge_index, scale, size))
    return torch.stack(outs, 1)


@pytest.mark.parametrize(
    ("x_groups", "weight_groups", "channels"),
    [(2, None, 3), (3, 1, 5), (1, 3, 4), (6, 2, 3), (2, 6, 1)],
)
def test_equals_pyg(path, adjacency, x_groups, weight_groups, channels):
    x = path.normal(adjacency.senders, x_groups, channels)
    weight = weight_groups and path.normal(adjacency.edges, weight_groups)
    path.check(partial(propagate, adjacency), partial(pyg, adjacency), x, weight)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("x_groups", "weight_groups", "channels"),
    [(1, 1, 1), (1, 1, 63), (1, 1, 500), (3, 3, 17), (2, 6, 7), (1, 130, 1), (4, 2, 1), (2, 2, 0)],
)
def test_equals_the_reference_on_strided_inputs(path, dtype, x_groups, weight_groups, channels):
    adjacency = path.graph(7, 5, 19)
    x = path.normal(channels, x_groups, 7, dtype=dtype).permute(2, 1, 0)
    weight = path.normal(19, 2 * weight_groups, dtype=dtype)[:, ::2]
    path.check(partial(propagate, adjacency), partial(reference.propagate, adjacency), x, weight)


@pytest.mark.parametrize("learned", [0, 1])
def test_one_gradient_alone(path, awkward, learned):
    inputs = [path.normal(awkward.senders, 2, 5), path.normal(awkward.edges, 2)]
    inputs[learned].requires_grad_()
    found, wanted = (
        torch.autograd.grad(function(awkward, *inputs).sum(), inputs[learned])
        for function in (propagate, pyg)
    )
    torch.testing.assert_close(found, wanted)


def test_a_hub_whose_runs_are_a_hub_too(path):
    edges = PIECE**2 + 1
    adjacency = path.graph(5, 3, edges, hub=edges)
    x = path.integers(9, 5, 1, 2).float()
    assert torch.equal(propagate(adjacency, x), pyg(adjacency, x, None))


def test_one_adjacency_serves_many_group_counts(path):
    adjacency = path.graph(7, 5, 19)
    for count in [*range(2, 10), 2]:
        x, weight = path.normal(7, count, 2), path.normal(19, count)
        torch.testing.assert_close(propagate(adjacency, x, weight), pyg(adjacency, x, weight))


@pytest.mark.parametrize(("count", "b_groups", "channels"), [(1, 1, 20), (4, 2, 3)])
def test_sampled_dot_picks_from_the_dense_product(path, adjacency, count, b_groups, channels):
    a = path.normal(adjacency.receivers, count, channels)
    b = path.normal(adjacency.senders, b_groups, channels)

    def picked(a, b):
        dense = torch.einsum("igc,jgc->ijg", a, b.repeat(1, count // b_groups, 1))
        return dense[adjacency.receiver, adjacency.source]

    path.check(partial(sampled_dot, adjacency), picked, a, b)


def test_each_edge_gets_both_its_ends(path, adjacency):
    def indexed(rows):
        return rows[adjacency.source] + rows[adjacency.senders :][adjacency.receiver]

    rows = path.normal(adjacency.senders + adjacency.receivers, 2, 5)
    path.check(partial(propagate, adjacency.ends), indexed, rows)


def test_wrong_shapes_are_refused(path):
    adjacency = path.graph(7, 5, 19)
    with pytest.raises(ValueError, match="x needs 3 axes and 7 rows"):
        propagate(adjacency, path.normal(6, 1, 2))
    with pytest.raises(ValueError, match="weight needs 2 axes and 19 rows"):
        propagate(adjacency, path.normal(7, 1, 2), path.normal(19))
    with pytest.raises(ValueError, match="2 groups do not broadcast to 3"):
        propagate(adjacency, path.normal(7, 3, 2), path.normal(19, 2))
    with pytest.raises(ValueError, match="does not fit"):
        sampled_dot(adjacency, path.normal(5, 1, 2), path.normal(7, 1, 3))
    with pytest.raises(ValueError, match="one length"):
        Adjacency(adjacency.source[1:], adjacency.receiver, 7, 5)
