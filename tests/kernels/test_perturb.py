import pytest
import torch
from torch_geometric.nn import SimpleConv

from gnnx_kernels.perturb import perturb, reference

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("variants", "weighted"), [(1, True), (3, True), (2, False)])
def test_equals_pyg_on_the_chosen_rows(path, adjacency, variants, weighted):
    choice = path.integers(11, variants, adjacency.senders).t()
    edge_index = torch.stack([adjacency.source, adjacency.receiver])
    size = (adjacency.senders, adjacency.receivers)

    def pyg(table, weight):
        outs = [SimpleConv()((table[rows], None), edge_index, weight, size) for rows in choice.t()]
        return torch.stack(outs, 1)

    weight = path.normal(adjacency.edges, 1) if weighted else None
    path.check(
        lambda table, weight: perturb(table, choice, adjacency, weight),
        pyg,
        path.normal(11, 5),
        weight,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("variants", "channels"), [(1, 500), (63, 1), (5, 63)])
def test_equals_the_reference_on_strided_inputs(path, dtype, variants, channels):
    adjacency, choice = path.graph(7, 5, 19), path.integers(11, 7, variants)
    path.check(
        lambda table, weight: perturb(table, choice, adjacency, weight),
        lambda table, weight: reference.perturb(table, choice, adjacency, weight),
        path.normal(channels, 11, dtype=dtype).t(),
        path.normal(19, 2, dtype=dtype)[:, :1],
    )


@pytest.mark.parametrize("nodes", [0, 7])
def test_without_an_adjacency_it_picks_rows(path, nodes):
    choice = path.integers(11, 3, nodes).t()
    path.check(
        lambda table: perturb(table, choice), lambda table: table[choice], path.normal(11, 5)
    )


def test_wrong_shapes_are_refused(path):
    adjacency, table, choice = path.graph(7, 5, 19), path.normal(11, 5), path.integers(11, 7, 2)
    with pytest.raises(ValueError, match="choice needs 2 axes and 7 rows"):
        perturb(table, choice.t(), adjacency)
    with pytest.raises(ValueError, match=r"weight needs shape \(19, 1\)"):
        perturb(table, choice, adjacency, path.normal(19, 2))
    with pytest.raises(ValueError, match="need an adjacency"):
        perturb(table, choice, weight=path.normal(19, 1))
