"""PAGE, and the measures of its prototypes."""

import itertools
from functools import partial
from statistics import fmean, pstdev

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import gnnxbench
from gnnxbench import Unsupported
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.explainers.page import PAGE, matches
from gnnxbench.explainers.prototype import Prototype
from gnnxbench.harness import prototypes
from gnnxbench.models import MODELS
from gnnxbench.models.training import train
from tests import zoo

MOTIFS = [nx.cycle_graph(5), nx.house_graph()]


@pytest.fixture(scope="module")
def motifs():
    """BA-2Motifs, and a function that trains its published model."""
    files = Files.from_environment(None, True)
    dataset = DATASETS.create("ba_2motifs").load(files)

    def trained(seed, **options):
        names = ("train", "val", "test", "classes", "digest")
        model = MODELS.create("gcn", dataset.model_options["gcn"] | options)
        about = {name: getattr(dataset, name) for name in names}
        return train(model, dataset.data, **about, seed=seed, cache=files.cache)

    return dataset, trained


def on_its_own(model, graphs, prototype):
    part = graphs[prototype.graph].subgraph(prototype.nodes)
    return model(part.x, part.edge_index).softmax(1)[0, prototype.label].item()


@pytest.mark.parametrize("seed", range(3))
def test_it_recovers_the_cycle_and_the_house(motifs, seed):
    dataset, trained = motifs
    model = trained(seed).module
    found = gnnxbench.fit(model, dataset.data, PAGE(), seed=seed).prototypes
    for label, motif in enumerate(MOTIFS):
        best = next(each for each in found if each.label == label)
        assert nx.is_isomorphic(nx.Graph(best.ends.tolist()), motif)
        assert best.probability == pytest.approx(on_its_own(model, dataset.data, best), abs=1e-5)


def test_matches_follow_the_published_formula():
    generator = torch.Generator().manual_seed(0)
    states = [torch.randn(n, 3, generator=generator).double() for n in (2, 3, 4)]
    types = [torch.arange(len(each)) % 2 for each in states]
    s = np.einsum("ad,bd,cd->abc", *states)
    expected = (
        sum(
            np.exp(s)
            / np.exp(s).sum(axis, keepdims=True)
            / (1 + np.exp(-s.mean(axis, keepdims=True)))
            for axis in range(3)
        )
        / 3
    )
    unlike = [torch.full((len(each),), kind) for kind, each in enumerate(states)]
    np.testing.assert_allclose(np.exp(matches(states, unlike)), expected)
    for triple in itertools.product(range(2), range(3), range(4)):
        expected[triple] *= len({node % 2 for node in triple}) == 1
    np.testing.assert_allclose(np.exp(matches(states, types)), expected)
    assert np.isfinite(matches([each * 100 for each in states], unlike)).all()


def small():
    return zoo.net(pool="max"), [
        zoo.random_graph(n, 2 * n, seed=n, messy=n % 2) for n in range(1, 25)
    ]


@pytest.mark.parametrize("nodes", [2, 4, 30])
def test_prototypes_are_connected_induced_subgraphs_on_either_probe(nodes):
    model, graphs = small()
    fused, module = (
        gnnxbench.fit(model, graphs, PAGE(nodes=nodes, restarts=2), fuse=fuse).prototypes
        for fuse in (True, False)
    )
    assert fused
    for each, twin in zip(fused, module, strict=True):
        assert (each.graph, each.nodes.tolist()) == (twin.graph, twin.nodes.tolist())
        graph, whole = nx.Graph(each.ends.tolist()), graphs[each.graph]
        assert nx.is_connected(graph)
        assert sorted(graph) == each.nodes.tolist()
        assert 2 <= len(graph) <= nodes
        assert torch.equal(whole.edge_index[:, each.edges].T, each.ends)
        assert len(each.edges) == whole.subgraph(each.nodes).num_edges
        assert model(whole.x, whole.edge_index).argmax() == each.label
        assert each.probability == pytest.approx(on_its_own(model, graphs, each), abs=1e-5)


def test_one_molecule_is_fitted_saved_and_drawn(tmp_path):
    graph = zoo.fork().update({"atoms": torch.tensor([6, 6, 7, 8, 6, 9])})
    fitted = gnnxbench.fit(zoo.net(pool="sum"), [graph] * 2, PAGE(nodes=3))
    fitted.save(tmp_path / "page")
    (first,), (loaded,) = fitted.prototypes, PAGE.load(tmp_path / "page").prototypes
    assert repr(loaded) == repr(first)
    assert torch.equal(loaded.atoms, graph.atoms[first.nodes])
    ax = loaded.plot()
    assert ax.get_title().startswith(f"class {first.label}")
    plt.close(ax.figure)


def test_what_page_cannot_do_is_unsupported():
    model, graphs = small()
    with pytest.raises(Unsupported, match=r"gnnxbench\.fit.*prototypes"):
        gnnxbench.explain(model, graphs, PAGE())
    with pytest.raises(Unsupported, match="whole graphs"):
        gnnxbench.fit(*zoo.tasks()["node"], PAGE())
    with pytest.raises(Unsupported, match="largest=5"):
        gnnxbench.fit(model, graphs, PAGE(largest=5))
    with pytest.raises(Unsupported, match="no edge"):
        gnnxbench.fit(model, [Data(x=g.x, edge_index=g.edge_index[:, :0]) for g in graphs], PAGE())


def test_accuracy_counts_nodes_and_edges_against_the_best_truth():
    graph = zoo.fork()
    graph.node_masks = torch.tensor([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 0]]).bool().T
    binding = gnnxbench.bind(zoo.net(pool="sum"), [zoo.fork(), graph]).binding
    marked, unmarked = (Prototype.cut(binding, 0, 1.0, k, torch.tensor([1, 2, 3])) for k in (1, 0))
    # Nodes 2, 3 and their edge are right; nodes 1 and 4 and their edges are not.
    assert prototypes.accuracy(binding, marked) == pytest.approx(3 / 7)
    assert np.isnan(prototypes.accuracy(binding, unmarked))


def test_the_measures_on_the_motifs(motifs):
    dataset, trained = motifs
    bound, variants = gnnxbench.bind(trained(0).module, dataset.data), []

    def retrain(**options):
        variants.append(trained(0, **options))
        return variants[-1]

    fitted = bound.fit(PAGE(components=1), dataset.train)
    measure = partial(prototypes.evaluate, fitted, bound, dataset, seed=0)
    listed, overall = measure(retrain)
    assert [sorted(each) for each in listed] == [
        ["atoms", "ends", "graph", "label", "nodes", "probability"]
    ] * 2
    assert [each.module.head.in_features for each in variants] == [*prototypes.WIDTHS]
    spreads = [
        pstdev(on_its_own(each.module, dataset.data, prototype) for each in variants)
        for prototype in fitted.prototypes
    ]
    assert overall["accuracy"] == 1
    assert overall["density"] == pytest.approx((5 + 6) / 2 / 25)
    assert overall["consistency"] == pytest.approx(fmean(spreads), abs=1e-5)
    assert 0 < overall["faithfulness"] <= 1
    assert measure(None)[1] == overall | {"consistency": None}
