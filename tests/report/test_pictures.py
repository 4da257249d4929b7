from dataclasses import replace

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
import torch
from rdkit import Chem
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from gnnxbench.report.sketch import Lines, layout, symbols
from tests.report.folders import explanations


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)


def bonds(smiles):
    molecule = Chem.MolFromSmiles(smiles)
    return molecule.GetNumAtoms(), np.argwhere(np.triu(Chem.GetAdjacencyMatrix(molecule)))


def test_symbols_are_rdkits():
    table = Chem.GetPeriodicTable()
    assert symbols(range(119)) == [table.GetElementSymbol(number) for number in range(119)]


@pytest.mark.parametrize(
    "smiles", ["c1ccccc1", "CCO", "CC(=O)Oc1ccccc1C(=O)O", "Cn1cnc2c1c(=O)n(C)c(=O)n2C", "CC.[Na+]"]
)
def test_a_molecule_has_even_bonds_and_no_atoms_on_each_other(smiles):
    count, ends = bonds(smiles)
    places = layout(count, ends, molecule=True)
    lengths = np.linalg.norm(places[ends[:, 0]] - places[ends[:, 1]], axis=1)
    assert lengths == pytest.approx(1, abs=0.25)
    assert pdist(places).min() > 0.65  # the diameter of an atom


@pytest.mark.parametrize("smiles", ["Nc1ccc(cc1)-c1cccc(c1)N(=O)=O", "c1ccc2ccccc2c1CCc1ccccc1"])
def test_rings_are_not_twisted(smiles):
    places = layout(*bonds(smiles), molecule=True)
    for ring in Chem.MolFromSmiles(smiles).GetRingInfo().AtomRings():
        assert len(ConvexHull(places[list(ring)]).vertices) == 6


@pytest.mark.parametrize("seed", range(5))
def test_lines_are_the_undirected_edges_with_their_highest_score(seed):
    random = np.random.default_rng(seed)
    nodes = random.permutation(50)[:8]
    ends, values = random.choice(nodes, (30, 2)), random.normal(size=30)
    expected = nx.MultiGraph((a, b, {"score": s}) for (a, b), s in zip(ends, values, strict=True))
    lines = Lines(nodes, ends)
    assert len(lines.ends) == len({frozenset(pair) for pair in ends if pair[0] != pair[1]})
    for (a, b), score in zip(nodes[lines.ends], lines.scores(values), strict=True):
        assert score == max(edge["score"] for edge in expected[a][b].values())


@pytest.mark.parametrize("edge_scores", [[0, 1], [1, 1]], ids=str)
def test_plot_draws_a_whole_molecule_with_its_symbols(ax, edge_scores):
    item = explanations([(0, 1), (2, 1)], edge_scores, [0, 1, 2, 3])[0]
    replace(item, graph={"atoms": torch.tensor([6, 7, 8, 35])}).plot(top=1, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["C", "N", "O", "Br"]
    widths = ax.collections[1].get_linewidths()
    assert len(widths) == 2
    assert (widths[1] > widths[0]) == (edge_scores[1] > edge_scores[0])


def test_plot_draws_a_document_as_its_text(ax):
    document = {"text": "a fine film", "token_node": torch.tensor([-1, 0, 1])}
    replace(explanations([(0, 1)], [1], [1, 0])[0], graph=document).plot(ax=ax)
    assert [text.get_text() for text in ax.texts] == ["a", "fine", "film"]
