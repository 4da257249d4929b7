import json
import os

import pytest

from gnnxbench import InputError
from gnnxbench.harness.cell import Choice
from gnnxbench.harness.store import Store
from tests.harness.cells import finished, scores, stopped, task, weights


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "results")
    store.create()
    return store


def put(store, *cells):
    for cell in cells:
        store.put(cell)
    return store.cells()


def test_a_cell_comes_back_as_it_was(store):
    cell = finished("random", scores([1 / 3, None, 1e-300]))
    assert put(store, cell) == [cell]


def test_the_same_work_replaces_itself(store):
    first, second = finished("random"), finished("random", scores([0.2, 0.2, 0.2]))
    assert put(store, first, second) == [second]


@pytest.mark.parametrize(
    "changes",
    [
        {"task": task(quick=True)},
        {"task": task(target_ids=[0, 1, 7])},
        {"task": task(data_hash="other")},
        {"task": task(model_options={"widths": "8"})},
        {"weights": weights("other")},
        {"dataset": Choice(spec="cora", options={"seed": 1})},
        {"device": "cuda"},
        {"seed": 1},
        {"model": "gat"},
    ],
    ids=str,
)
def test_other_work_replaces_nothing(store, changes):
    cells = [finished("random"), finished("random", **changes)]
    assert put(store, *cells) == cells


def test_fewer_metrics_keep_the_others(store):
    auroc, sparsity = scores([1, 1, 1]), scores([0, 0, 0], "sparsity")
    again, other = scores([0.5, 0.5, 0.5]), scores([0, 0, 1], "sparsity", threshold=0.1)
    (cell,) = put(store, finished("random", auroc, sparsity), finished("random", again, other))
    assert cell.result.scores == [again, sparsity, other]


SETBACKS = {
    "loading": {"status": "skipped", "model": None},
    "loading a named model": {"status": "skipped"},
    "training": {"status": "failed", "task": task()},
    "explaining": {"status": "failed", "task": task(), "weights": weights("w0")},
}


@pytest.mark.parametrize("stage", SETBACKS)
def test_a_result_overtakes_an_earlier_setback(store, stage):
    cells = [stopped("random", **SETBACKS[stage]), finished("random")]
    assert put(store, *cells) == cells[1:]


@pytest.mark.parametrize("stage", SETBACKS)
def test_a_setback_keeps_an_earlier_result(store, stage):
    cells = [finished("random"), stopped("random", **SETBACKS[stage])]
    assert put(store, *cells) == cells


def test_a_failure_stays_when_other_work_succeeds(store):
    failure = stopped("random", **SETBACKS["explaining"])
    assert failure in put(
        store, failure, finished("cam"), finished("random", task=task(quick=True))
    )


def test_a_spec_cannot_choose_where_its_file_goes(store):
    cell = finished("../../up:" + "x" * 300, model="/a/b")
    assert put(store, cell) == [cell]
    assert [path.parent.name for path in store.folder.parent.rglob("*.json")] == ["cells"]


def test_a_write_that_fails_leaves_the_old_cell(store, monkeypatch):
    before = put(store, finished("random"))

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        store.put(finished("random", scores([0, 0, 0])))
    assert store.cells() == before
    assert not list(store.folder.rglob("*.partial"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: "",
        lambda text: "[1]",
        lambda text: text.replace("[0.1,0.5,0.9]", "[0.1]"),
        lambda text: text.replace("0.5,0.9", "NaN,0.9"),
        lambda text: json.dumps(json.loads(text) | {"result": None}),
        lambda text: json.dumps(json.loads(text) | {"task": None}),
        lambda text: json.dumps(json.loads(text) | {"format_version": "next"}),
    ],
)
def test_a_damaged_file_is_named(store, damage):
    store.put(finished("random"))
    (path,) = store.folder.glob("cells/*.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=f"{path.name} is damaged.*Delete"):
        store.cells()


def test_a_stored_cell_cannot_point_outside_its_folder(store):
    about = {"task": "node", "fields": "0" * 16, "scores": "1" * 16, "code": None}
    store.put(finished("random", measured={"explained": about}))
    (path,) = store.folder.glob("cells/*.json")
    path.write_text(path.read_text().replace("1" * 16, "/../../mine"))
    with pytest.raises(InputError, match="is damaged"):
        store.cells()


def test_a_cell_of_format_1_is_replaced_although_options_were_added_since(store):
    old = finished("random", scores([0, 0, 0], k=1), scores([1, 1, 1], "other"), format_version=1)
    cora = Choice(spec="cora", options={"normalize": True})
    new = finished("random", scores([0.5, 0.5, 0.5], k=1, pooled=False), dataset=cora)
    untouched = finished("cam", format_version=1)
    first, second = put(store, old, new, untouched)
    assert first.result.scores == [*new.result.scores, old.result.scores[1]]
    assert first.setting == second.setting
    assert len(list(store.folder.glob("cells/*.json"))) == 3


def test_a_newer_format_asks_for_an_upgrade(store):
    (store.folder / "cells" / "next.json").write_text('{"format_version": 99, "anything": 1}')
    with pytest.raises(InputError, match=r"next\.json was written by a newer gnnxbench.*Upgrade"):
        store.cells()


def test_a_file_is_no_results_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot store results in"):
        Store(tmp_path / "file").create()
