"""The generators, against the published constructions and the authors' released graphs."""

import hashlib
import pickle
import zipfile
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.utils import is_undirected

from gnnxbench import InputError
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.infection import spread

PGEXPLAINER_SHA256 = "5ccc4ae0009519a5c59bb60e4fd28da82ba7b3cc3bdedc6e41da2718f625c937"


def undirected(edge_index):
    return nx.Graph(edge_index.T.tolist())


def pieces(data):
    truth = undirected(data.edge_index[:, data.edge_mask > 0])
    return [truth.subgraph(nodes) for nodes in nx.connected_components(truth)]


@pytest.mark.parametrize(
    ("spec", "nodes", "edges", "motif", "count"),
    [
        ("ba_shapes", 700, [4110], nx.house_graph(), 80),
        ("ba_community", 1400, [8920], nx.house_graph(), 160),
        # The second links are a coin toss each; the released graph has 32 and 1,942 edges.
        ("tree_cycles", 871, range(1910, 1970), nx.cycle_graph(6), 60),
        ("tree_grid", 1231, [3130], nx.grid_2d_graph(3, 3), 80),
        ("ba_shapes:nodes=20,motifs=20,noise=0", 120, [2 * (75 + 140)], nx.house_graph(), 20),
        ("tree_grid:height=3,motifs=2,noise=1", 33, [4 * (14 + 26)], nx.grid_2d_graph(3, 3), 2),
    ],
)
def test_the_truth_is_exactly_the_motifs(no_files, spec, nodes, edges, motif, count):
    dataset = DATASETS.create(spec).load(no_files)
    data = dataset.data
    assert data.x.shape == (nodes, 10)
    assert data.num_edges in edges
    assert is_undirected(data.edge_index, data.edge_mask)
    assert data.is_coalesced()
    assert not data.has_self_loops()
    assert nx.is_connected(undirected(data.edge_index))
    found = pieces(data)
    assert len(found) == count
    assert all(nx.is_isomorphic(piece, motif) for piece in found)
    inside = sorted(node for piece in found for node in piece)
    assert dataset.candidates.tolist() == inside == data.node_mask.nonzero().flatten().tolist()
    assert (data.y % 4 > 0).nonzero().flatten().tolist() == inside


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("ba_shapes", "syn1"),
        ("ba_community", "syn2"),
        ("tree_cycles", "syn3"),
        ("tree_grid", "syn4"),
    ],
)
def test_labels_and_truth_equal_the_released_graphs(real_files, name, member):
    path = real_files.data_dir / "PGExplainer/datasets.zip"
    assert hashlib.sha256(path.read_bytes()).hexdigest() == PGEXPLAINER_SHA256
    with zipfile.ZipFile(path) as archive:
        (inner,) = (each for each in archive.namelist() if each.endswith(f"{member}.pkl"))
        _, _, *labels, _, _, _, truth = pickle.loads(archive.read(inner))
    data = DATASETS.create(name).load(real_files).data
    assert data.y.tolist() == sum(labels).argmax(axis=1).tolist()
    marked = data.edge_index[:, data.edge_mask > 0]
    assert marked.T.tolist() == np.argwhere(truth + truth.T).tolist()


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("ba_shapes", range(400, 700, 5)),
        ("ba_community", range(400, 700, 5)),
        ("tree_cycles", range(511, 871, 6)),
        ("tree_grid", range(511, 800)),
        ("ba_2motifs", [*range(100), *range(500, 600)]),
    ],
)
def test_the_targets_of_pgexplainer(load, name, published):
    dataset = load(f"{name}:candidates=pgexplainer")
    assert (dataset.candidates.tolist(), dataset.targets) == (list(published), len(published))
    assert replace(dataset, candidates=load(name).candidates).digest == load(name).digest


def test_the_ba_shapes_of_gatt(load):
    dataset = load("ba_shapes:variant=gatt")
    data = dataset.data
    assert dataset.candidates.tolist() == list(range(300, 700))
    assert (dataset.targets, len(dataset.train), data.x.size(1)) == (400, 560, 50)
    assert [nx.is_isomorphic(piece, nx.house_graph()) for piece in pieces(data)] == [True] * 80
    graph = undirected(data.edge_index)
    assert data.x.argmax(1).tolist() == [min(graph.degree[node], 49) for node in range(700)]
    anchors, doors = zip(*nx.edge_boundary(graph, range(300)), strict=True)
    assert len(set(anchors)) == len(doors) == len({door // 5 for door in doors}) == 80
    assert {door % 5 for door in doors} == set(range(5))
    assert data.num_edges == pytest.approx(2852, abs=40)  # of the released graph


def test_two_features_tell_the_communities_apart(no_files):
    data = DATASETS.create("ba_community").load(no_files).data
    second = data.y >= 4
    assert (second[data.edge_index[0]] != second[data.edge_index[1]]).sum() == 2 * 350
    for rows, mean in ((~second, -1), (second, 1)):
        # Four standard errors of 700 draws.
        assert data.x[rows].mean(0).tolist() == pytest.approx([mean] * 2 + [0] * 8, abs=0.15)
        assert data.x[rows].var(0).tolist() == pytest.approx([0.5] * 2 + [1] * 8, rel=0.22)


def test_ba_2motifs_is_a_tree_and_the_motif_of_its_class(no_files):
    graphs = DATASETS.create("ba_2motifs").load(no_files).data
    assert [int(graph.y) for graph in graphs] == [0] * 500 + [1] * 500
    for graph in graphs:
        (piece,) = pieces(graph)
        assert sorted(piece) == [20, 21, 22, 23, 24]
        assert nx.is_isomorphic(piece, nx.house_graph() if graph.y else nx.cycle_graph(5))
        assert nx.is_connected(undirected(graph.edge_index))
        assert graph.num_edges == 2 * (19 + 1 + piece.number_of_edges())
        assert torch.equal(graph.x, torch.full((25, 10), 0.1))


def truth_by_target(data):
    found = {}
    for target, column in data.edge_truth.T.tolist():
        found.setdefault(target, set()).add(tuple(data.edge_index[:, column].tolist()))
    return found


def test_infection_equals_a_search_of_all_shortest_paths(no_files):
    dataset = DATASETS.create("infection").load(no_files)
    data = dataset.data
    assert data.x.sum(dim=0).tolist() == [50, 950]
    graph = nx.DiGraph(data.edge_index.T.tolist())
    graph.add_edges_from(("origin", node) for node in data.x[:, 0].nonzero().flatten().tolist())
    labels, unique = [4] * 1000, {}
    for node, paths in nx.single_source_all_shortest_paths(graph, "origin"):
        if 0 <= (distance := len(paths[0]) - 2) <= 3:
            labels[node] = distance
            if distance and len(paths) == 1:
                unique[node] = set(nx.utils.pairwise(paths[0][1:]))
    assert data.y.tolist() == labels
    assert truth_by_target(data) == unique
    assert dataset.candidates.tolist() == sorted(unique)


def test_infection_equals_the_graph_and_paths_that_gatt_released(real_files):
    released = np.load(real_files.data_dir / "GAtt/infection_3layer.npz")
    spec = "infection:nodes=5000,probability=0.0004,infected=100"
    edges = DATASETS.create(spec).load(real_files).data.edge_index.T.tolist()
    assert edges == sorted(released["edge_index"].T.tolist())
    graph = nx.empty_graph(5000, nx.DiGraph)
    graph.add_edges_from(edges)
    data = spread(graph, np.flatnonzero(released["y"] == 0).tolist())
    assert data.y.tolist() == released["y"].tolist()
    assert truth_by_target(data) == {
        target: set(nx.utils.pairwise(path[path >= 0].tolist()))
        for target, path in zip(released["targets"].tolist(), released["paths"], strict=True)
    }


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("ba_shapes:nodes=5", "nodes"),
        ("ba_shapes:motifs=301", "do not fit"),
        ("ba_shapes:seed=-1", "seed"),
        ("ba_shapes:nodes=6,motifs=1,noise=2", "noise"),
        ("ba_community:nodes=6,motifs=1,links=122", "too dense"),
        ("tree_cycles:height=1,motifs=1", "at least 10"),
        ("ba_2motifs:graphs=9", "graphs"),
        ("infection:infected=1000", "less than"),
        ("infection:nodes=10,infected=1,probability=1e-9", "unique path"),
    ],
)
def test_impossible_sizes_are_refused(no_files, spec, cause):
    with pytest.raises(InputError, match=cause):
        DATASETS.create(spec).load(no_files)
