import json
import re
import shutil
import subprocess
import sys
from html import unescape
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import gnnxbench
from gnnxbench.harness.store import Store
from gnnxbench.report import page
from gnnxbench.report.gallery import gallery
from gnnxbench.report.headings import named as by_name
from gnnxbench.report.rows import rows
from gnnxbench.report.samples import samples
from gnnxbench.report.standings import front, standings
from tests import zoo
from tests.harness.cells import ENVIRONMENT, finished, scores, stopped, task, weights
from tests.report.folders import call, explanations, folder_of, named, put_explained

PATH = [(0, 1), (1, 0), (1, 2), (2, 1), (2, 2)]


def table(values, seconds=None):
    cells = [
        finished(name, scores([value] * 3, best=None), measured={"seconds": time})
        for (name, value), time in zip(values.items(), seconds or [1] * len(values), strict=True)
    ]
    return by_name(rows("table", cells, ENVIRONMENT))


def exhibits(folder):
    store = Store(folder)
    return gallery(store, store.cells())


@pytest.mark.parametrize("seed", range(10))
def test_the_front_is_what_nothing_dominates(seed):
    quality, seconds = np.random.default_rng(seed).integers(1, 6, (2, 9)).tolist()
    points = dict(zip("abcdefghi", zip(quality, seconds, strict=True), strict=True))
    expected = {
        name
        for name, (q, s) in points.items()
        if not any(r >= q and t <= s and (r, t) != (q, s) for r, t in points.values())
    }
    assert set(front("auroc", table({n: q for n, (q, _) in points.items()}, seconds))) == expected


def test_a_small_table_gives_no_advantage_across_datasets():
    large = table({"a": 5, "b": 4, "c": 3, "d": 3, "e": 1})
    small = table({"a": 2, "only_here": 1})
    found = standings("auroc", [large, small])
    assert [(one.explainer, one.beats, one.mean_rank) for one in found] == [
        ("a", 1, 1),
        ("b", 0.75, 2),
        ("c", 0.375, 3.5),
        ("d", 0.375, 3.5),
        ("e", 0, 5),
        ("only_here", 0, 2),
    ]


def test_a_stored_run_of_version_1_is_shown_whole(tmp_path):
    shutil.copytree(Path(__file__).parent / "stored_v1", tmp_path, dirs_exist_ok=True)
    result = call("report", tmp_path)
    assert (result.exit_code, result.stdout.strip()) == (0, str(tmp_path / "report.html"))
    text = unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    for row in json.loads((tmp_path / "leaderboard.json").read_text())["rows"]:
        assert (row["reason"] or "") in text
        assert all(f"{one['mean']:.3f}" in text for one in row["metrics"].values())


def test_a_folder_without_cells_is_refused_and_one_without_scores_is_shown(tmp_path):
    assert call("report", tmp_path).exit_code == 2
    assert not list(tmp_path.iterdir())
    folder_of(tmp_path, stopped("a", "skipped", "no files", model=None))
    assert "skipped: no files" in page.write(tmp_path).read_text(encoding="utf-8")


def test_a_model_without_accuracy_and_a_metric_without_values(tmp_path):
    folder_of(tmp_path, finished("a", scores([None] * 3), weights=weights(accuracy=None)))
    assert "defined values, of 3: auroc 0" in page.write(tmp_path).read_text(encoding="utf-8")


def test_the_page_stays_under_10_mb_and_says_what_it_left_out(tmp_path):
    long = "<" * 10_000
    cells = [
        finished(f"{e}{long}", dataset=named(f"d{d}")) for d, e in product(range(40), range(4))
    ]
    text = page.write(folder_of(tmp_path, *cells)).read_bytes()
    assert 5e6 < len(text) < 10e6
    (left_out,) = re.findall(rb"(\d+) of the tables", text)
    assert text.count(b'<table class="scores">') + int(left_out) == 40


def test_a_long_table_keeps_its_best_rows_and_random(tmp_path):
    cells = [finished(f"e{index}", scores([index] * 3)) for index in range(1, 211)]
    folder_of(tmp_path, *cells, finished("random", scores([0] * 3)))
    text = page.write(tmp_path).read_text(encoding="utf-8")
    shown = set(re.findall(r'<tr data-name="(\w+)"', text))
    assert shown == {"random", *(f"e{index}" for index in range(11, 211))}
    assert "10 last rows are left out" in text


def test_a_molecule_has_its_symbols_its_truth_and_each_explainers_shades(tmp_path):
    facts = {"atoms": [6, 8, 17], "true_nodes": [1, 2], "true_edges": [2, 3]}
    for name, edges, nodes in [("a", [0, 5, 1, 1, 9], [0, 3, 1]), ("b", [np.nan] * 5, [2, 2, 2])]:
        put_explained(tmp_path, finished(name), explanations(PATH, edges, nodes), **facts)
    (exhibit,) = exhibits(tmp_path)
    assert (exhibit.sketch["symbols"], exhibit.sketch["ends"]) == (
        ["C", "O", "Cl"],
        [[0, 1], [1, 2]],
    )
    assert [(one.caption, one.nodes, one.lines) for one in exhibit.figures] == [
        ("ground truth", "099", "09"),
        ("a", "093", "90"),
        ("b", "444", "00"),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_large_field_is_cut_to_the_best_links_and_stays_connected(tmp_path, seed):
    ends = list(nx.barabasi_albert_graph(400, 2, seed=seed).edges)
    for name, values in zip("abc", np.random.default_rng(seed).random((3, len(ends))), strict=True):
        values[values.argmax()] = 100
        found = explanations(ends, values, np.arange(400) == 77, "node", 77)
        put_explained(tmp_path, finished(name), found)
    (exhibit,) = exhibits(tmp_path)
    drawn = nx.Graph(exhibit.sketch["ends"])
    assert nx.is_connected(drawn)
    assert len(drawn) == len(exhibit.sketch["places"]) < 200
    for figure in exhibit.figures:
        assert figure.lines.count("9") == 1
        assert figure.nodes.index("9") == exhibit.sketch["target"]


@pytest.mark.parametrize(("nodes", "level"), [(1, "node"), (1, "graph"), (300, "graph")])
def test_a_field_without_edges_is_drawn(tmp_path, nodes, level):
    put_explained(tmp_path, finished("a"), explanations([], [], [1] * nodes, level))
    assert 'data-lines=""' in page.write(tmp_path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "facts",
    [{"text": ["a", "b", "c"]}, {"text": "a b"}, {"atoms": ["C", "N", "O"]}, {"atoms": [6]}],
    ids=str,
)
def test_a_users_attribute_with_a_known_name_is_no_document_or_molecule(tmp_path, facts):
    cell = finished("a", task=task(target_names=["x", "y", "z"], notes=["2 rows were empty"]))
    put_explained(tmp_path, cell, explanations(PATH, [1] * 5, [1] * 3), **facts)
    assert [one.title for one in exhibits(tmp_path)] == ["graph x"]
    assert "data: 2 rows were empty" in page.write(tmp_path).read_text(encoding="utf-8")


def test_samples_are_the_stored_explanations(tmp_path):
    found = gnnxbench.explain(zoo.net(), zoo.fork(), "random", [4, 0, 2])
    put_explained(tmp_path, finished("a"), found)
    store = Store(tmp_path)
    read = samples(store, store.cells(), [2, 0], 8)
    for item in found[1:]:
        for name, value in read[item.target]["a"]._asdict().items():
            assert np.array_equal(value, getattr(item, name))


def test_the_page_does_not_import_torch(tmp_path):
    put_explained(tmp_path, finished("a"), explanations(PATH, [1] * 5, [1] * 3))
    command = [sys.executable, "-X", "importtime", "-m", "gnnxbench", "report", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "<figure" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_missing_explanations_cost_only_their_pictures(tmp_path):
    for name, value in [("a", 1), ("b", 2)]:
        put_explained(tmp_path, finished(name), explanations(PATH, [value] * 5, [1] * 3))
    next(tmp_path.glob("explanations/cora-gcn-a-*")).write_bytes(b"cut")
    assert [figure.explainer for figure in exhibits(tmp_path)[0].figures] == ["b"]
    shutil.rmtree(tmp_path / "explanations")
    assert "<figure" not in page.write(tmp_path).read_text(encoding="utf-8")
