import networkx as nx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gnnxbench.engine import Field
from gnnxbench.engine.draws import Draws
from gnnxbench.engine.noise import POOL_ROWS, column_pool, normal_pool
from gnnxbench.engine.reading import read
from gnnxbench.engine.records import records
from tests import zoo


def graph_of(data):
    return read(records(data), None, torch.device("cpu"))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 25), st.integers(0, 50), st.integers(1, 4), st.integers(0, 99))
def test_fields_equal_those_of_a_breadth_first_search(nodes, edges, depth, seed):
    data = zoo.random_graph(nodes, edges, seed=seed, messy=True)
    graph, ends = graph_of(data), data.edge_index.T.tolist()
    field = Field.build(graph, torch.arange(nodes), depth)
    backward = nx.DiGraph([(j, i) for i, j in ends])
    backward.add_nodes_from(range(nodes))
    for target in range(nodes):
        hops = nx.single_source_shortest_path_length(backward, target, depth)
        for reach in range(depth + 1):
            rows = field.rows(reach)
            near = field.nodes[:rows][field.node_owner[:rows] == target]
            assert sorted(near.tolist()) == sorted(v for v in hops if hops[v] <= reach)
            assert len(near) <= graph.walks(depth)[reach, target]
        carrying = [k for k, (_, j) in enumerate(ends) if hops.get(j, depth) < depth]
        rim = [k for k, (i, j) in enumerate(ends) if i in hops and hops.get(j) == depth]
        assert sorted(field.edges[field.edge_owner == target].tolist()) == carrying
        assert sorted(field.rim.edges[field.node_owner[field.rim.source] == target].tolist()) == rim
    rows = torch.stack([field.source, field.receiver])
    assert torch.equal(field.nodes[rows], data.edge_index[:, field.edges])


@pytest.mark.parametrize("over", ["nodes", "edges"])
def test_draws_are_uniform_and_independent(over):
    field = Field.build(graph_of(zoo.random_graph(40, 150, messy=True)), torch.arange(40), 2)
    first, other_seed, other_stream = (
        Draws(field, seed, stream, over).uniform(slice(0, 50))
        for seed, stream in ((0, "a"), (1, "a"), (0, "b"))
    )
    assert stats.kstest(first.flatten(), "uniform").pvalue > 0.001
    assert (
        stats.kstest(Draws(field, 0, "a", over).normal(slice(0, 9)).flatten(), "norm").pvalue
        > 0.001
    )
    for other in (other_seed, other_stream, first.roll(1, 0), first.roll(1, 1)):
        assert stats.pearsonr(first.flatten(), other.flatten()).pvalue > 0.001
    keys = Draws(field, 0, "a", over).keys
    assert len(keys.unique()) == len(keys)


@pytest.mark.parametrize("count", [6, 500, 30_000])
def test_noise_rows_follow_each_column_and_break_up_the_rows(count):
    rare = (torch.arange(count) % 20 == 0).float()
    x = torch.stack([rare, rare, 1 - rare], 1)
    rows = column_pool(x, 0).rows
    torch.testing.assert_close(rows.mean(0), x.mean(0), atol=1 / POOL_ROWS, rtol=0)
    assert abs(stats.pearsonr(rows[:, 0], rows[:, 1]).statistic) < 0.07
    assert not torch.equal(rows, column_pool(x, 1).rows)


def test_noise_columns_stay_independent_when_they_outnumber_the_pool():
    x = torch.arange(100.0)[:, None].repeat(1, POOL_ROWS + 3)
    rows = column_pool(x, 0).rows
    assert abs(stats.pearsonr(rows[:, 0], rows[:, POOL_ROWS]).statistic) < 0.07


def test_gaussian_rows_have_the_deviation_asked_for():
    rows = normal_pool(torch.zeros(1, 8), 0, 0.3).rows
    assert stats.kstest(rows[: POOL_ROWS // 2].flatten() / 0.3, "norm").pvalue > 0.001
    assert rows.mean(0).abs().max() < 1e-6
