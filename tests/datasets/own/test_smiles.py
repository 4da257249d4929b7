"""A user's molecules, against PyG's `from_smiles`, and the cache that keeps them."""

import sys

import pytest
import torch
from torch_geometric.utils import from_smiles

from gnnxbench import InputError
from gnnxbench.datasets import DATASETS, chemistry

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SMILES = ["CCO", "c1ccccc1", "[Na+].[Cl-]", "C[C@H](N)C(=O)O", "F/C=C/F", "C#N", "C"]


@pytest.fixture
def load(tmp_path, no_files):
    def load(text, options=""):
        (tmp_path / "mine.csv").write_text(text, "utf-8-sig")
        return DATASETS.create(f"smiles:path={tmp_path / 'mine.csv'},{options}").load(no_files)

    return load


def test_molecules_equal_pyg_and_the_unreadable_are_reported(load, capfd):
    cells = ["C1CC", *SMILES[:3], "", "C CO", "CCö", *SMILES[3:]]
    rows = "".join(f"m{i};{cell};{i % 2};{i},5\n" for i, cell in enumerate(cells))
    with pytest.warns(UserWarning, match="4 of 11 SMILES cannot be read.*row 3: C1CC"):
        dataset = load(f"Screen\nName;SMILES;Active;Mass\n{rows}")
    kept = [1, 2, 3, 7, 8, 9, 10]
    assert dataset.ids == [f"m{i}" for i in kept]
    assert [int(graph.y) for graph in dataset.data] == [i % 2 for i in kept]
    for ours, theirs in zip(dataset.data, map(from_smiles, SMILES), strict=True):
        for key in ("x", "edge_index", "edge_attr"):
            assert torch.equal(ours[key], theirs[key])
    assert dataset.data[0].atoms.tolist() == [6, 6, 8]
    assert not capfd.readouterr().err


def test_split_truth_and_tasks_follow_their_molecules(load):
    text = 'smiles,p,q,split,truth\nC(,1,1,test,9\nCCO,0,,test,"[1, 2]"\nCN,1,0,train,\n'
    dataset = load(text, "label=p+q")
    assert [graph.node_mask.tolist() for graph in dataset.data] == [[0, 1, 1], [0, 0]]
    assert (dataset.test.tolist(), dataset.ids) == ([0], ["CCO", "CN"])
    assert dataset.data[1].y.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("smiles,p,q\nC,0,1\nN,1,0\n", "'p', 'q' could each be the label"),
        ("structure,label\nC,0\n", "no column 'smiles'.*smiles="),
        ("smiles\nwater\n", "none of the 1 SMILES"),
        ("smiles,truth\nCC,2\n", "row 2: column 'truth' has '2'"),
        ("smiles\n" + "C" * 5001, "5,000 characters in a SMILES"),
    ],
    ids=["labels", "column", "unreadable", "truth", "long"],
)
def test_the_message_names_the_cause(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_without_rdkit_the_extra_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    with pytest.raises(InputError, match=r"pip install 'gnnxbench\[chem\]'"):
        load("smiles\nC\n")


def test_molecules_are_parsed_once_and_again_when_the_file_changes(load, monkeypatch):
    first = load("smiles\nCCO\n")
    assert load("smiles\nCCN\n").data[0].atoms.tolist() == [6, 6, 7]
    monkeypatch.delattr(chemistry, "_parse")
    assert load("smiles\nCCO\n").digest == first.digest
