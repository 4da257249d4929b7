"""The loader of ogbn-arxiv, on made-up files in OGB's format."""

import gzip
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch

from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Missing
from gnnxbench.datasets.ogb import Arxiv

TABLES = {
    "raw/node-feat": np.arange(-6, 6).reshape(6, 2) / 8,
    "raw/node-label": [0, 1, 2, 0, 1, 2],
    "raw/edge": [[4, 0], [5, 0], [1, 0], [3, 2]],
    "split/time/train": [0, 1, 2],
    "split/time/valid": [3],
    "split/time/test": [4, 5],
}


class Small(Arxiv):
    shapes: ClassVar = {name: np.shape(table) for name, table in TABLES.items()}
    classes = 3


def packed(table):
    return gzip.compress(pd.DataFrame(table).to_csv(header=False, index=False).encode(), 1)


def write(files, tables):
    for name, table in tables.items():
        path = files.cache / f"raw/OGB/ogbn_arxiv/{name}.csv.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(table if isinstance(table, bytes) else packed(table))


def test_a_small_graph_is_read_as_it_is(no_files):
    write(no_files, TABLES)
    dataset = Small().load(no_files)
    data = dataset.data
    found = data.x, data.y, data.edge_index.T, dataset.train, dataset.val, dataset.test
    assert [each.tolist() for each in found] == [np.array(it).tolist() for it in TABLES.values()]
    assert (data.x.dtype, dataset.candidates.tolist()) == (torch.float32, [4, 5])
    both = Small(undirected=True).load(no_files).data
    assert (both.is_undirected(), both.num_edges) == (True, 8)


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        ("raw/edge", [[4, 0]] * 5, r"edge.csv.gz does not have the published shape \[4, 2\]"),
        ("raw/edge", [[6, 0]] * 4, "out of range"),
        ("raw/node-feat", packed(TABLES["raw/node-feat"])[:-9], "node-feat.csv.gz cannot be read"),
        ("raw/node-feat", b"<html>", "cannot be read"),
        ("raw/node-label", [0, 1] * 3, "3 published classes"),
        ("split/time/valid", [4], "each node once"),
    ],
    ids=["count", "range", "cut", "no gzip", "classes", "split"],
)
def test_other_files_are_refused_and_leave_the_cache(no_files, name, table, cause):
    write(no_files, TABLES | {name: table})
    with pytest.raises(Missing, match=f"{cause}.*gnnxbench download arxiv"):
        Small().download(no_files)
    assert not list(no_files.cache.rglob("*.gz"))


def test_a_graph_of_the_published_size_with_hubs(no_files):
    nodes, edges, rng = 169_343, 1_166_243, np.random.default_rng(0)
    rows = rng.integers(10, size=(1000, 128))
    cited = (nodes * rng.random(edges) ** 2.7).astype(int)
    train, val, test = np.split(np.arange(nodes), [90_941, 90_941 + 29_799])
    tables = (
        packed(rows) * 169 + packed(rows[:343]),
        np.arange(nodes) % 40,
        np.stack([rng.integers(nodes, size=edges), cited], axis=1),
        train,
        val,
        test,
    )
    write(no_files, dict(zip(TABLES, tables, strict=True)))
    dataset = DATASETS.create("arxiv").load(no_files)
    assert (dataset.data.x.shape, dataset.classes, len(dataset.test)) == ((nodes, 128), 40, 48_603)
    assert np.array_equal(dataset.data.edge_index[1], cited)
    assert dataset.data.x[-1].tolist() == rows[342].tolist()
