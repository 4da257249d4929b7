"""A user's TU folder, against PyG's reader."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset

from gnnxbench import InputError
from gnnxbench.datasets import DATASETS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def write(root, seed=0, **changed):
    """Twelve graphs of five nodes, with shuffled edges, self-loops and repeats."""
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(rng.integers(5, size=(96, 2)) + np.arange(96)[:, None] // 8 * 5) + 1
    tables = {
        "A": pairs,
        "graph_indicator": np.arange(60) // 5 + 1,
        "graph_labels": np.arange(12) % 2 * 2 - 1,
        "node_labels": rng.integers(1, 5, size=60),
        "node_attributes": rng.integers(-9, 9, size=(60, 2)) / 4,
        "edge_labels": rng.integers(3, size=96),
    } | changed
    raw = root / "Toy/raw"
    raw.mkdir(parents=True)
    for part, table in tables.items():
        if table is not None:
            np.savetxt(raw / f"Toy_{part}.txt", table, "%s", ", ")
    return raw


@pytest.mark.parametrize(("seed", "folder"), [(0, "."), (1, "Toy"), (2, "Toy/raw")])
@pytest.mark.parametrize("attributes", [True, False])
def test_the_graphs_equal_pyg(tmp_path, no_files, seed, folder, attributes):
    write(tmp_path, seed)
    dataset = DATASETS.create(f"tu:path={tmp_path / folder},attributes={attributes}").load(no_files)
    assert not (tmp_path / "Toy/processed").exists()
    theirs = Batch.from_data_list(list(TUDataset(tmp_path, "Toy", use_node_attr=attributes)))
    ours = Batch.from_data_list(dataset.data)
    for key in ("x", "edge_index", "edge_attr", "y", "batch"):
        assert torch.equal(ours[key], theirs[key])
    assert "self-loops are dropped" in dataset.notes[0]
    assert (dataset.class_names, dataset.ids[0]) == (["-1", "1"], "1")


def test_windows_files_with_ground_truth_and_real_labels(tmp_path, no_files):
    changed = {"graph_labels": None, "graph_attributes": np.arange(12) / 2, "node_labels": None}
    marks = {"A": [[3, 2], [1, 2]], "edge_gt": [1, 0], "edge_labels": None, "node_attributes": None}
    for path in write(tmp_path, **changed, **marks).iterdir():
        path.write_bytes((path.read_text() + "\n").replace("\n", "\r\n").encode("utf-8-sig"))
    dataset = DATASETS.create(f"tu:path={tmp_path}").load(no_files)
    first = dataset.data[0]
    assert (first.edge_mask.tolist(), first.node_mask.tolist()) == ([0, 1], [0, 1, 1, 0, 0])
    assert first.x.tolist() == [[1]] * 5
    assert dataset.data[3].y.tolist() == [1.5]
    assert "regression" in dataset.untrainable


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"A": None}, "NAME_A.txt, and has none"),
        ({"graph_indicator": None}, "lacks Toy_graph_indicator"),
        ({"A": [[0, 1]]}, "from 1 to 60"),
        ({"A": [[1, 2], [1, 60]]}, "row 2: it joins two graphs"),
        ({"graph_indicator": np.arange(60) // 5 * 2 + 1}, "without gaps"),
        ({"graph_labels": [1, 2]}, "2 rows for 12 graphs"),
        ({"node_labels": ["C"] * 60}, "node_labels.txt needs rows of numbers"),
        ({"node_attributes": [np.nan] * 60}, "NaN"),
    ],
)
def test_a_wrong_folder_is_named(tmp_path, no_files, changed, cause):
    with pytest.raises(InputError, match=cause):
        DATASETS.create(f"tu:path={write(tmp_path, **changed)}").load(no_files)
