"""The studies of published tables from end to end, and the published values that they must meet."""

import os
from dataclasses import replace

import pytest
import torch
from matplotlib.image import imread
from torch_geometric.data import Data

import gnnxbench
from bench.networks import GAT
from gnnxbench.core.registry import Entry
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.infection import Infection
from gnnxbench.datasets.motifs import BAShapes
from gnnxbench.studies import STUDIES, infection_case, reproduce
from gnnxbench.studies.motif_accuracy import ANY_NODES, AUROC, pgexplainer


class SmallShapes(BAShapes):
    def load(self, files):
        return BAShapes.load(replace(self, nodes=8, motifs=4), files)


class SmallInfection(Infection):
    def load(self, files):
        return Infection(nodes=60, probability=0.04, infected=4).load(files)


@pytest.fixture
def small(monkeypatch):
    for name, source in {"ba_shapes": SmallShapes, "infection": SmallInfection}.items():
        monkeypatch.setitem(DATASETS.entries, name, Entry(f"{__name__}:{source.__name__}", ""))


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("study", list(STUDIES))
def test_every_spec_is_valid(study, quick):
    assert STUDIES.create(study).plans(quick)


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("study", "lines"),
    [
        ("attention_accuracy:dataset=infection,model=gatv2", 10),
        ("motif_accuracy:dataset=ba_shapes", 7),
        ("architectures:dataset=ba_shapes,samples=2,steps=2", 21),
    ],
)
def test_every_line_gets_a_value(study, lines, tmp_path):
    found = reproduce(study, quick=True, out=tmp_path)
    assert found.values["ours"].between(0, 1).sum() == len(found.values) == lines
    assert bool(found.figures) == ("infection" in study)
    for name in found.figures:
        assert imread(tmp_path / f"{name}.png").std() > 0


def test_the_picture_shows_the_true_path_and_each_edges_own_score():
    # 0 is infected, and reaches 3 along 0-1-2-3. Node 4 is a bystander.
    edge_index = torch.tensor([[4, 2, 0, 1], [2, 3, 1, 2]])
    data = Data(x=torch.randn(5, 2), edge_index=edge_index, y=torch.tensor([0, 1, 2, 3, 4]))
    data.edge_truth = torch.tensor([[1, 3, 3, 3], [2, 1, 2, 3]])
    scores = torch.tensor([4.0, 3, 2, 1]).expand(2, -1)
    found = gnnxbench.Explanations.from_scores(GAT(2, 3, 3, 5), data, [1, 3], edge_scores=scores)
    truth, method = (
        [arrow.get_linewidth() for arrow in ax.patches]
        for ax in infection_case.draw(data, {"method": found}).axes
    )
    assert truth[0] < truth[1] == truth[2] == truth[3]
    assert method[0] > method[1] > method[2] > method[3]


@pytest.mark.skipif(not os.environ.get("GNNXBENCH_DATA"), reason="GNNXBENCH_DATA is not set")
def test_gatt_is_as_faithful_on_cora_as_published(tmp_path):
    values = reproduce(
        "attention_faithfulness:dataset=cora,model=gat,layers=2", out=tmp_path
    ).values
    ours = values[values["method"] == "GAtt"]["ours"]
    assert ours.tolist() == pytest.approx([0.847, 0.711, 0.976], abs=0.05)


@pytest.mark.parametrize(
    ("title", "name"), [("BA-Shapes", "ba_shapes"), ("Tree-Cycles", "tree_cycles")]
)
def test_pgexplainer_fitted_on_any_nodes_finds_the_motifs(title, name, tmp_path):
    """Fitted on the published targets alone, it does so on Tree-Cycles only for some seeds."""
    dataset, spec = f"{name}:candidates=pgexplainer", pgexplainer(title, **ANY_NODES)
    board = gnnxbench.run(dataset, "gcn", spec, AUROC, seeds=5, devices="cpu", out=tmp_path)
    assert board.set_index("explainer").loc[spec, AUROC] >= 0.9
