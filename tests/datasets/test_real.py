"""The datasets that are read from files, against PyG's loaders and the published counts."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.datasets import Planetoid, TUDataset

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
    [("MUTAG", [63, 125], 3371, 7442), ("Mutagenicity", [2401, 1936], 131488, 266894)],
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
    with pytest.raises(Missing, match=f"`gnnxbench download {name}`"):
        DATASETS.create(name).load(no_files)


def test_molhiv_has_the_published_counts_and_balanced_candidates(real_files):
    ours = DATASETS.create("molhiv").load(real_files)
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
