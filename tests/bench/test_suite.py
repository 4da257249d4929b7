"""The benchmark suites keep working as the package changes. CI also runs each case once."""

from contextlib import suppress

import pytest
import torch
from asv_runner.benchmarks.mark import SkipNotImplemented

from bench.suite import methods
from bench.suite.catalogue import NAMES
from bench.suite.measuring import peak_bytes
from bench.suite.operations import NODES, OPERATIONS, random_edges
from bench.suite.tasks import TASKS
from gnnxbench.explainers import EXPLAINERS, gradient
from gnnxbench.metrics import METRICS


def prepared(kind, *params):
    benchmark = kind()
    with torch.random.fork_rng(devices=[]):
        benchmark.setup(*params)
    return benchmark


@pytest.mark.parametrize("operation", OPERATIONS)
def test_both_sides_of_a_kernel_benchmark_agree(operation):
    ours, pyg = OPERATIONS[operation](random_edges(), NODES, 16)
    torch.testing.assert_close(ours(), pyg())


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (methods.Prototypes if name in NAMES["model_level"] else methods.Explain, name)
        for name in EXPLAINERS
    ]
    + [(methods.Score, name) for name in METRICS],
)
def test_no_method_is_skipped_on_every_task(kind, name):
    assert name in kind.params[0]
    for task in TASKS:
        with suppress(SkipNotImplemented):
            prepared(kind, name, task, "cpu")
            return
    pytest.fail(f"no model of bench/suite/tasks.py passes the check of {name}")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["gradients", "gatt", "kedge"])
def test_each_model_runs_on_the_fused_engine(name, task):
    assert prepared(methods.Explain, name, task, "cpu").bound.engine == "fused"


@pytest.mark.parametrize("task", TASKS)
def test_a_wrong_sign_costs_quality(task, monkeypatch):
    def losses(name):
        benchmark = prepared(methods.Explain, name, task, "cpu")
        return torch.tensor([benchmark.track_auroc(), benchmark.track_fidelity()])

    right, chance, call = losses("grad_input"), losses("random"), gradient.GradInput.__call__

    def negated(self, probe):
        scores = call(self, probe)
        return scores._replace(nodes=-scores.nodes)

    monkeypatch.setattr(gradient.GradInput, "__call__", negated)
    assert (right < chance).all()
    assert (chance < losses("grad_input")).all()


def test_a_method_that_the_commit_lacks_is_skipped(monkeypatch):
    monkeypatch.delitem(EXPLAINERS.entries, list(EXPLAINERS)[-1])
    (lacking,) = {*NAMES["explainers"], *NAMES["model_level"]} - set(EXPLAINERS)
    with pytest.raises(SkipNotImplemented, match=lacking):
        prepared(methods.Explain, lacking, "nodes", "cpu")


def test_cuda_is_skipped_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SkipNotImplemented, match="GPU"):
        prepared(methods.Explain, "gradients", "nodes", "cuda")


def test_the_peak_is_of_the_tensors_that_live_at_once():
    def call():
        kept = torch.empty(1000)
        for size in (3000, 2000):
            torch.empty(size)
        return kept

    assert peak_bytes(call, "cpu") == 4 * (1000 + 3000)
