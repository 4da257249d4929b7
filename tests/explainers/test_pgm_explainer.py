"""PGM-Explainer against PyG's, under the same perturbations, and its test against SciPy's."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from scipy.stats import chi2_contingency

import gnnxbench
from bench import search_peers
from gnnxbench import Unsupported
from gnnxbench.explainers import pgm_explainer
from gnnxbench.explainers.pgm_explainer import PGMExplainer, dependence, perturbations
from tests import zoo
from tests.explainers import games


def scipy_dependence(table):
    return 1 - chi2_contingency(table[table.any(1)][:, table.any(0)]).pvalue


def test_tables_with_empty_rows_and_columns():
    rng = np.random.default_rng(0)
    tables = rng.integers(12, size=(300, 4, 4)) * (rng.random((300, 4, 1)) < 0.6)
    tables *= rng.random((300, 1, 4)) < 0.6
    tables[:, 0, 0] += 1
    expected = [scipy_dependence(table) for table in tables]
    np.testing.assert_allclose(dependence(torch.from_numpy(tables)), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("layer", "perturbation"), [("gcn", "randint"), ("gat", "zero"), ("sage", "columns")]
)
def test_nodes_as_pyg(layer, perturbation, monkeypatch):
    work = games.task("node", layer, 24)
    method = PGMExplainer(samples=40, perturbation=perturbation)
    found = gnnxbench.explain(work.model, work.data, method, work.targets)
    assert found.engine == "fused"
    for item, probe in zip(found, games.probes(work), strict=True):
        expected = search_peers.pgm_explainer(work, probe, method, method.pool(probe).rows)
        torch.testing.assert_close(item.node_scores, expected)
    monkeypatch.setattr(pgm_explainer, "_COUNTED", 200)
    module = gnnxbench.explain(work.model, work.data, method, work.targets, fuse=False)
    zoo.assert_same(found, module)


@pytest.mark.parametrize("fuse", [True, False])
def test_graphs_on_the_samples_of_pyg(fuse, monkeypatch):
    work, method = games.task("graph"), PGMExplainer(samples=48)
    monkeypatch.setattr(pgm_explainer, "_COUNTED", 200)
    found = gnnxbench.explain(work.model, work.data, method, fuse=fuse)
    for item, data, probe in zip(found, work.data, games.probes(work), strict=True):
        perturbed, rows = perturbations(probe.draws("pgm", "nodes"), slice(0, 48))
        pyg, pool = search_peers.LentPGM(num_samples=48), method.pool(probe).rows
        pyg.noise = (pool[row[which]] for row, which in zip(rows, perturbed, strict=True))
        with patch("numpy.random.randint", side_effect=list(99 * (~perturbed).numpy())):
            inputs = work.model, data.x, data.edge_index, np.arange(data.num_nodes)
            *nodes, changed = pyg._batch_perturb_features_on_node(*inputs).long().numpy().T
        tables = [np.bincount(2 * node + changed, minlength=4).reshape(2, 2) for node in nodes]
        np.testing.assert_allclose(item.node_scores, [*map(scipy_dependence, tables)], atol=1e-6)


def test_it_needs_classes():
    with pytest.raises(Unsupported, match="needs classes"):
        gnnxbench.explain(zoo.net(out=1), zoo.fork(), PGMExplainer(), mode="regression")
