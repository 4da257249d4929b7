"""Every form of the text peers agrees with us on a small corpus."""

import pytest

import gnnxbench
from bench import contests, text
from bench.calls import IG
from gnnxbench.datasets.files import Files
from tests import corpus


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    options = ",".join(f"{key}={path}" for key, path in corpus.write(folder, (16, 4, 10)).items())
    return text.reviews(Files(None, folder, offline=True), f"movies_linear:{options}")


@pytest.mark.parametrize("run", text.RUNS)
def test_each_form_of_the_peer_gives_our_gradients(work, run):
    found = gnnxbench.explain(work.model, work.data, IG, targets=[0, 1])
    theirs = text.gradients(text.embedded(work), found, run, chunk=16)
    contests.same_scores([item.node_scores for item in found], theirs)


@pytest.mark.parametrize("method", text.FLOORS)
def test_the_contests_run(work, method, monkeypatch):
    monkeypatch.setattr(text, "CHUNKS", (32,))
    assert list(getattr(text, method)(work, work.targets, calls=1))
