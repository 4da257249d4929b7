"""Seeding, selection and the cache."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import numpy as np
import pytest
import torch

from gnnxbench import InputError
from gnnxbench.core import cache
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.models import fitting, training

SPEC = "gcn:epochs=10,dropout=0.3"


@pytest.fixture(params=["karate", "ba_2motifs:graphs=40"])
def dataset(request, tmp_path):
    return DATASETS.create(request.param).load(Files(None, tmp_path, offline=True))


@pytest.fixture
def fits(monkeypatch):
    calls = []

    def counted(*args, **kwargs):
        calls.append(args)
        return fitting.fit(*args, **kwargs)

    monkeypatch.setattr(training, "fit", counted)
    return calls


def global_state():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


def test_the_seed_alone_decides_the_weights(dataset, train_on, tmp_path):
    before = global_state()
    first = train_on(dataset, SPEC)
    train_on(dataset, SPEC)
    assert global_state() == before
    torch.rand(3)
    with torch.no_grad():
        assert train_on(dataset, SPEC, cache=tmp_path / "other").digest == first.digest
    assert train_on(dataset, SPEC, seed=1).digest != first.digest


def test_test_labels_have_no_say(dataset, train_on):
    first = train_on(dataset, SPEC)
    if isinstance(dataset.data, list):
        for i in dataset.test.tolist():
            dataset.data[i].y = torch.tensor([0])
    else:
        dataset.data.y[dataset.test] = 0
    second = train_on(replace(dataset), SPEC)
    assert second.digest == first.digest
    assert first.majority < second.majority == 1


def test_the_best_check_of_all_starts_is_kept(dataset, train_on, monkeypatch):
    scores = iter([(0.5, 0.1), (0.9, 0.7), (0.6, 0.2), (0.9, 0.6), (0.9, 0.8), (1.0, torch.nan)])
    seen, sizes = [], []

    def scripted(objective, network, batches):
        seen.append(network.head.weight.detach().clone())
        sizes.append(sum(len(batch.y) for batch in batches))
        return fitting.Outcome(*next(scores, (0, 0)), None)

    monkeypatch.setattr(fitting.Objective, "evaluate", scripted)
    kept = train_on(dataset, "gcn:epochs=3,starts=2").module.head.weight
    assert [torch.equal(kept, weight) for weight in seen[:6]] == [i == 3 for i in range(6)]
    assert sizes == [len(dataset.val)] * 6 + [len(dataset.test)]


def test_a_stored_model_is_the_trained_one(dataset, train_on, fits):
    first, second = train_on(dataset, SPEC), train_on(dataset, SPEC)
    assert len(fits) == 1
    torch.testing.assert_close(
        first.module.state_dict(), second.module.state_dict(), rtol=0, atol=0
    )
    assert (first.accuracy, first.seconds) == (second.accuracy, second.seconds)
    assert not any(module.training for module in second.module.modules())


def test_each_part_of_the_key_counts(dataset, train_on, fits, monkeypatch):
    train_on(dataset, SPEC)
    for change in ({"seed": 1}, {"quick": True}, {"digest": "other"}):
        train_on(dataset, SPEC, **change)
    for spec in (f"{SPEC},lr=0.02", "gin:epochs=2", "graphconv:epochs=2"):
        train_on(dataset, spec)
    monkeypatch.setattr(training, "FORMAT", training.FORMAT + 1)
    train_on(dataset, SPEC)
    assert len(fits) == 8


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: b"",
        lambda body: body[: len(body) // 2],
        lambda body: body[:-1] + bytes([body[-1] ^ 1]),
        lambda body: body.replace(b"majority", b"minority"),
    ],
    ids=["empty", "cut", "flipped weight", "changed facts"],
)
def test_a_damaged_entry_is_rebuilt(dataset, train_on, fits, tmp_path, damage):
    first = train_on(dataset, SPEC)
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    assert train_on(dataset, SPEC).digest == first.digest
    train_on(dataset, SPEC)
    assert len(fits) == 2


def test_racing_callers_make_one_entry(tmp_path, monkeypatch):
    both_missed, made, lock = Barrier(2, timeout=60), [], cache.FileLock

    def lock_together(path):
        both_missed.wait()
        return lock(path)

    def make():
        made.append(cache.Stored({"weight": torch.tensor([len(made)])}, {}))
        return made[-1]

    monkeypatch.setattr(cache, "FileLock", lock_together)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: cache.remember(tmp_path, {}, make), range(2)))
    assert len(made) == 1
    assert results[0].digest == results[1].digest


def test_a_diverging_training_is_an_error_and_stores_nothing(dataset, train_on, tmp_path):
    with pytest.raises(InputError, match="lower `lr`"):
        train_on(dataset, "graphconv:lr=1e30,epochs=2")
    assert list(tmp_path.rglob("*.safetensors")) == []


def test_a_cache_that_cannot_be_written_is_named(dataset, train_on, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="GNNXBENCH_CACHE"):
        train_on(dataset, SPEC, cache=tmp_path / "file")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_serves_the_cpu(dataset, train_on):
    before = torch.cuda.get_rng_state()
    trained = train_on(dataset, SPEC, device="cuda")
    assert trained.module.head.weight.is_cuda
    assert torch.equal(torch.cuda.get_rng_state(), before)
    assert train_on(dataset, SPEC).digest == trained.digest
