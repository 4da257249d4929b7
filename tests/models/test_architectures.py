"""The networks are plain PyG, and the trimmed pass that trains them is exact."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.data import Batch, Data

from gnnxbench import InputError
from gnnxbench.models import MODELS
from gnnxbench.models.batches import Collator
from gnnxbench.models.features import choose_features
from gnnxbench.models.sparse import Sparse
from tests.models.graphs import (
    CPU,
    SPECS,
    TRIMMED,
    assert_same_outputs_and_gradients,
    build,
    random_graph,
)


@pytest.mark.parametrize("density", [1.0, 0.02], ids=["dense", "sparse"])
@pytest.mark.parametrize("spec", SPECS)
def test_training_on_the_field_equals_the_whole_graph(spec, density):
    torch.manual_seed(0)
    data, nodes = random_graph(200, 60, density), torch.tensor([199, 17, 3, 120])
    architecture = MODELS.create(spec)
    network = build(architecture, 60, graphs=False)
    batch = Collator(architecture, data, CPU).batch(nodes)
    assert len(batch.x) < 100
    assert isinstance(batch.x, Sparse) == (density < 1 and architecture.projects_first)
    assert torch.equal(batch.y, data.y[nodes])
    assert_same_outputs_and_gradients(network, batch, network(data.x, data.edge_index)[nodes])


@pytest.mark.parametrize("pool", ["sum", "mean", "max", "attention"])
@pytest.mark.parametrize(
    "spec", [*SPECS, "supergat:heads=2", "mpnn:widths=6", "graphnets:widths=8-4-6"]
)
def test_collated_graphs_equal_each_graph_alone(spec, pool):
    torch.manual_seed(0)
    graphs = [random_graph(nodes, 4) for nodes in (2, 7, 30, 5)]
    for graph in graphs:
        graph.y = graph.y[:1]
    architecture = MODELS.create(f"{spec},pool={pool}")
    network = build(architecture, 4, graphs=True)
    chosen = [graphs[i] for i in (2, 0, 1)]
    alone = torch.cat([network(graph.x, graph.edge_index) for graph in chosen])
    whole = Batch.from_data_list(chosen)
    torch.testing.assert_close(network(whole.x, whole.edge_index, whole.batch), alone)
    batch = Collator(architecture, graphs, CPU).batch(torch.tensor([2, 0, 1]))
    assert torch.equal(batch.y, whole.y)
    assert_same_outputs_and_gradients(network, batch, alone)


@pytest.mark.parametrize("name", [*TRIMMED, "supergat"])
def test_layers_are_pygs_own(name):
    for conv in MODELS.create(name).build(4, 3, graphs=False).convs:
        assert type(conv) is getattr(pyg, type(conv).__name__)


def test_the_thesis_models_have_the_weights_of_its_tables_3_and_4():
    def count(spec, graphs):
        return sum(p.numel() for p in MODELS.create(spec).build(7, 2, graphs=graphs).parameters())

    head, gate = 200 * 2 + 2, 200 * 5 + 5 + 5 * 1 + 1
    assert count("gcn:widths=300-200", False) == 7 * 300 + 300 + 300 * 200 + 200 + head
    convs = 2 * 7 * 300 + 300 + 2 * 300 * 200 + 200
    assert count("graphconv:widths=300-200", True) == convs + head
    assert count("graphconv:widths=300-200,pool=attention", True) == convs + gate + head


def test_the_pgexplainer_recipe_equals_its_formula():
    torch.manual_seed(0)
    data = random_graph(12, 4)
    spec = "gcn:widths=5-5-5,adjacency=raw,normalize=true,concat=true"
    network = build(MODELS.create(spec), 4, graphs=False)
    source, target = data.edge_index
    adjacency = torch.zeros(12, 12).index_put((target, source), torch.ones(()), accumulate=True)
    states = [data.x]
    for conv in network.convs:
        h = adjacency @ states[-1] @ conv.lin.weight.T + conv.bias
        states.append((h / h.norm(dim=1, keepdim=True)).relu())
    expected = network.head(torch.cat(states[1:], dim=1))
    torch.testing.assert_close(network(data.x, data.edge_index), expected)


@pytest.mark.parametrize("pool", ["sum", "mean", "max"])
def test_each_pool_is_the_reduction_of_its_name(pool):
    x = torch.tensor([[1.0, 5.0], [3.0, -1.0]])
    network = MODELS.create(f"gcn:pool={pool}").build(2, 2, graphs=True)
    expected = {"sum": [4, 4], "mean": [2, 2], "max": [3, 5]}[pool]
    assert network.pool(x, None).tolist() == [expected]


STAR = torch.tensor([[1, 2, 3, 0], [0, 0, 0, 1]])
DEGREES = [[0, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("name", list(MODELS))
def test_equal_rows_give_way_to_degrees_for_models_that_cannot_count(name):
    data = Data(x=torch.ones(4, 2), edge_index=STAR)
    chosen, features = choose_features(MODELS.create(name), data)
    blind = name in ("gat", "gatv2", "supergat", "sage", "sgc")
    assert features == ("degree" if blind else "given")
    assert chosen.x.tolist() == (DEGREES if blind else [[1, 1]] * 4)
    assert data.x.tolist() == [[1, 1]] * 4
    assert choose_features(MODELS.create(f"{name}:features=given"), data)[0] is data


def test_degrees_follow_the_columns_that_vary():
    graphs = [Data(x=torch.tensor([[7.0, i]] * 4), edge_index=STAR) for i in range(2)]
    assert choose_features(MODELS.create("gat"), graphs)[0] is graphs
    chosen, _ = choose_features(MODELS.create("gat:features=degree"), graphs)
    assert [g.x.tolist() for g in chosen] == [[[i, *row] for row in DEGREES] for i in range(2)]


def test_widths_are_text_a_number_or_a_list():
    gcn = MODELS.load("gcn")
    assert gcn(widths=[300, 200]) == MODELS.create("gcn:widths=300-200")
    assert gcn(widths=16) == MODELS.create("gcn:widths=16")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("gcn:widths=16-0", "as in 300-200"),
        ("gcn:widths=16x16", "as in 300-200"),
        ("gcn:widths=-16", "as in 300-200"),
        ("gat:widths=16-6,heads=4", "must divide"),
        ("gin:pool=add", "'sum'"),
        ("gcn:dropout=1", "less than 1"),
        ("sage:heads=2", "unknown"),
    ],
)
def test_bad_options_are_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        MODELS.create(spec)
