"""The datasets that are read from files, against PyG's loaders and the published counts."""

import pickle
import re
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from torch_geometric.data import Batch
from torch_geometric.datasets import MoleculeNet, Planetoid, TUDataset, WebKB
from torch_geometric.transforms import NormalizeFeatures

from gnnxbench import InputError
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files, Missing


def writable_copy(files, folder):
    """PyG writes beside the raw files."""
    raw = files.cache / "pyg" / folder / "raw"
    raw.mkdir(parents=True)
    for path in (files.data_dir / folder / "raw").iterdir():
        shutil.copyfile(path, raw / path.name)
    return raw.parent.parent


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("title", "counts"),
    [
        ("Cora", (2708, 1433, 10556, 7, 140)),
        ("CiteSeer", (3327, 3703, 9104, 6, 120)),
        ("PubMed", (19717, 500, 88648, 3, 60)),
    ],
)
def test_citation_graphs_equal_pyg(real_files, title, counts):
    ours = DATASETS.create(title.lower()).load(real_files)
    assert (*ours.data.x.shape, ours.data.num_edges, ours.classes, len(ours.train)) == counts
    theirs = Planetoid(writable_copy(real_files, f"Planetoid/{title}"), title)[0]
    for key in ("x", "edge_index", "y"):
        assert torch.equal(ours.data[key], theirs[key])
    for part in ("train", "val", "test"):
        assert torch.equal(getattr(ours, part), theirs[f"{part}_mask"].nonzero().flatten())
    assert torch.equal(ours.candidates, ours.test)


@pytest.mark.parametrize(
    ("title", "by_class", "nodes", "edges"),
    [
        ("MUTAG", [63, 125], 3371, 7442),
        ("Mutagenicity", [2401, 1936], 131488, 266894),
        ("PROTEINS", [663, 450], 43471, 162088),
    ],
)
def test_molecules_equal_pyg(real_files, title, by_class, nodes, edges):
    ours = Batch.from_data_list(DATASETS.create(title.lower()).load(real_files).data)
    assert (ours.y.bincount().tolist(), ours.num_nodes, ours.num_edges) == (by_class, nodes, edges)
    root = writable_copy(real_files, f"TUDataset/{title}")
    theirs = Batch.from_data_list(list(TUDataset(root, title)))
    for key in ("x", "edge_index", "y", "batch"):
        assert torch.equal(ours[key], theirs[key])


def test_mutagenicity_marks_the_files_own_bonds(real_files):
    dataset = DATASETS.create("mutagenicity").load(real_files)
    whole = Batch.from_data_list(dataset.data)
    marked = whole.edge_index[:, whole.edge_mask > 0]
    raw = real_files.data_dir / "TUDataset/Mutagenicity/raw"
    bonds = np.loadtxt(raw / "Mutagenicity_A.txt", dtype=int, delimiter=",") - 1
    expected = bonds[np.loadtxt(raw / "Mutagenicity_edge_gt.txt") > 0]
    assert sorted(marked.T.tolist()) == sorted(expected.tolist())
    assert marked.size(1) == 7352
    oxygen, hydrogen, nitrogen = 1, 3, 4
    atoms = {frozenset(pair) for pair in whole.x.argmax(dim=1)[marked].T.tolist()}
    assert atoms == {frozenset({nitrogen, oxygen}), frozenset({nitrogen, hydrogen})}
    assert torch.equal(whole.node_mask.nonzero().flatten(), marked.unique())
    assert len(dataset.candidates) == 1015
    assert not whole.y[dataset.candidates].any()


def test_a_wrong_pickle_is_never_opened(tmp_path, monkeypatch):
    for remote in DATASETS.load("cora").remotes:
        (tmp_path / remote.folder).mkdir(parents=True, exist_ok=True)
        for name in remote.hashes:
            (tmp_path / remote.folder / name).write_bytes(pickle.dumps([1, 2, 3]))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(InputError, match="SHA-256"):
        DATASETS.create("cora").load(Files(tmp_path, tmp_path / "cache", offline=True))


@pytest.mark.parametrize("name", [name for name in DATASETS if DATASETS.load(name).remotes])
def test_missing_files_say_how_to_get_them(no_files, name):
    with pytest.raises(Missing, match="`gnnxbench download ") as error:
        DATASETS.create(name).load(no_files)
    (advised,) = re.findall(r"download (\w+)`", str(error.value))
    assert DATASETS.load(advised).remotes == DATASETS.load(name).remotes


def test_molhiv_has_the_published_counts_and_balanced_candidates(load):
    ours = load("molhiv")
    labels = torch.cat([graph.y for graph in ours.data])
    assert (len(labels), int(labels.sum())) == (41_127, 1_443)
    assert sum(graph.x.size(0) for graph in ours.data) == 1_049_163
    assert sum(graph.edge_index.size(1) for graph in ours.data) == 2_259_376
    assert [len(part) for part in (ours.train, ours.val, ours.test)] == [32_901, 4_113, 4_113]
    assert labels[ours.candidates].bincount().tolist() == [130, 130]
    assert torch.isin(ours.candidates, ours.test).all()

    # Column 2 counts an atom's bonds, with those to the hydrogens of column 4, which are no nodes.
    some = Batch.from_data_list(ours.data[::40])
    assert (some.x.dtype, some.x.size(1)) == (torch.int64, 9)
    assert some.is_undirected()
    assert torch.equal(
        some.edge_index[1].bincount(minlength=len(some.x)), some.x[:, 2] - some.x[:, 4]
    )


def test_atoms_are_the_elements_that_the_files_name(real_files, load):
    number = Chem.GetPeriodicTable().GetAtomicNumber
    for name, readme in (
        ("mutag", "MUTAG/raw/README.txt"),
        ("mutagenicity", "Mutagenicity/raw/Mutagenicity_label_readme.txt"),
    ):
        text = (real_files.data_dir / "TUDataset" / readme).read_text()
        symbols = re.findall(r"^\s+\d+\s+([A-Z][a-z]?)\s*$", text, re.MULTILINE)
        x, atoms = (torch.cat([graph[key] for graph in load(name).data]) for key in ("x", "atoms"))
        assert torch.equal(atoms, torch.tensor([*map(number, symbols)])[x.argmax(1)])
    smiles = pd.read_csv(real_files.data_dir / "OGB/ogbg_molhiv/mapping/mol.csv.gz").smiles
    for graph, text in zip(load("molhiv").data[:200], smiles, strict=False):
        assert graph.atoms.tolist() == [
            a.GetAtomicNum() for a in Chem.MolFromSmiles(text, sanitize=False).GetAtoms()
        ]


@pytest.mark.parametrize(
    ("name", "counts"),
    [("cornell", (183, 298, 3)), ("texas", (183, 325, 16)), ("wisconsin", (251, 515, 16))],
)
def test_webkb_equals_pyg(real_files, load, name, counts):
    ours = load(name)
    source, receiver = ours.data.edge_index
    assert (len(ours.data.x), len(source), int((source == receiver).sum())) == counts
    assert ours.data.is_directed()
    theirs = WebKB(writable_copy(real_files, f"WebKB/{name}"), name)[0]
    for key in ("x", "edge_index", "y"):
        assert torch.equal(ours.data[key], theirs[key])
    for part in ("train", "val", "test"):
        assert torch.equal(getattr(ours, part), theirs[f"{part}_mask"][:, 0].nonzero().flatten())


@pytest.mark.parametrize(("name", "trained"), [("cora", [100] * 7), ("texas", [19, 1, 10, 60, 18])])
def test_the_variant_of_gatt(load, name, trained):
    ours = load(f"{name}:normalize=true,per_class=100,candidates=all")
    assert torch.equal(ours.data.x, NormalizeFeatures()(load(name).data).x)
    assert ours.data.y[ours.train].bincount().tolist() == trained
    every = list(range(len(ours.data.x)))
    assert sorted(torch.cat([ours.train, ours.val, ours.test]).tolist()) == every
    assert ours.candidates.tolist() == every


@pytest.mark.filterwarnings("ignore")
def test_bbbp_equals_pyg(real_files, load):
    dataset = load("bbbp")
    assert dataset.notes == ("11 of 2,050 SMILES cannot be read and are left out",)
    theirs = MoleculeNet(writable_copy(real_files, "MoleculeNet/bbbp"), "BBBP")
    ours, theirs = Batch.from_data_list(dataset.data), Batch.from_data_list(list(theirs))
    assert ours.y.bincount().tolist() == [479, 1560]
    for key in ("x", "edge_index", "edge_attr", "batch"):
        assert torch.equal(ours[key], theirs[key])
    assert torch.equal(ours.y, theirs.y[:, 0].long())


@pytest.mark.parametrize(
    ("name", "folder", "counts", "fragments"),
    [
        ("benzene", "benzene", (12_000, 6_001, 2_000), ["c1ccccc1"]),
        ("fluoride_carbonyl", "logic7", (4_326, 375, 486), ["[FX1]", "[CX3]=O"]),
        (
            "alkane_carbonyl",
            "logic8",
            (8_671, 1_527, 918),
            ["[R0;D2,D1][R0;D2][R0;D2,D1]", "[CX3]=O"],
        ),
        (
            "amine_ether_benzene",
            "logic10",
            (8_687, 1_074, 969),
            ["[NX3;H2]", "[OD2](C)C", "[cX3]1[cX3H][cX3H][cX3H][cX3H][cX3H]1"],
        ),
    ],
)
def test_labels_and_truths_follow_the_rule(real_files, load, name, folder, counts, fragments):
    dataset = load(name)
    labels = torch.cat([graph.y for graph in dataset.data])
    assert (len(labels), int(labels.sum()), len(dataset.test)) == counts
    assert labels[dataset.candidates].all()
    assert torch.isin(dataset.candidates, dataset.test).all()
    table = pd.read_csv(real_files.data_dir / f"GraphAttribution/{folder}/{folder}_smiles.csv")
    patterns = [Chem.MolFromSmarts(fragment) for fragment in fragments]
    for graph, smiles in zip(dataset.data[::20], table.smiles[::20], strict=True):
        molecule = Chem.MolFromSmiles(smiles)
        assert graph.atoms.tolist() == [atom.GetAtomicNum() for atom in molecule.GetAtoms()]
        found = [molecule.GetSubstructMatches(pattern) for pattern in patterns]
        assert graph.y == all(found)
        truths = {frozenset(column.nonzero().flatten().tolist()) for column in graph.node_masks.T}
        one_of_each = {frozenset(sum(matches, ())) for matches in product(*found)}
        assert one_of_each <= truths if graph.y else truths == {frozenset()}


def test_a_wrong_file_of_truths_is_never_unpickled(real_files, tmp_path, monkeypatch):
    folder = "GraphAttribution/logic7"
    (tmp_path / folder).mkdir(parents=True)
    for path in (real_files.data_dir / folder).iterdir():
        shutil.copyfile(path, tmp_path / folder / path.name)
    np.savez(tmp_path / folder / "true_raw_attribution_datadicts.npz", datadict_list=[{}])
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(InputError, match="SHA-256"):
        DATASETS.create("fluoride_carbonyl").load(Files(tmp_path, tmp_path / "cache", offline=True))
