"""Training, every explainer and every metric, with the Triton kernels run by the interpreter.

Triton chooses that at import, so tests/kernels/test_triton.py starts a process for these.
"""

import os

import numpy as np
import pytest
import torch

import gnnxbench
from gnnx_kernels import backend
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS
from gnnxbench.models.gating import Gating
from tests import zoo
from tests.cuda import cases
from tests.cuda.test_training import trainer

pytestmark = pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") != "1", reason="runs in a process of its own"
)


@pytest.fixture
def both(monkeypatch):
    """What some work gives on the CPU backend, and on Triton's."""
    load, loaded = backend.load, set()
    monkeypatch.setattr(backend, "load", lambda *which: loaded.add(which[1]) or load(*which))

    def run(work):
        for name in ("cpu", "triton"):
            monkeypatch.setenv("GNNXBENCH_BACKEND", name)
            loaded.clear()
            result = work()
            assert loaded == {name}
            yield result

    return run


@pytest.mark.parametrize("kind", ["node", "graph"])
def test_pipeline_explains_and_scores(both, kind):
    """A gated graph task suits every method. The node task adds the trimming of fields."""
    data = zoo.with_truth(zoo.undirected([(0, 1), (1, 2), (2, 3)], 4))
    if kind == "graph":
        model, data = zoo.net(["gat_heads"], (4, 6), pool="attention"), [data]
        explainers = [name for name in cases.EXPLAINING if ":" not in name]
        metrics = cases.MEASURING
    else:
        model = zoo.net()
        explainers = ["integrated_gradients", "smoothgrad", "gnnexplainer", "lrp"]
        metrics = ["integrated_fidelity", "fidelity_plus", "delta_pc:erase=delete"]

    def work():
        plain, gated = (gnnxbench.bind(each, data) for each in (model, zoo.with_gates(model)))
        assert plain.engine == gated.engine == "fused"
        found = {
            name: (gated if name in ("kedge", "knode") else plain).explain(
                cases.spec(EXPLAINERS, name), [0]
            )
            for name in explainers
        }
        specs = [cases.spec(METRICS, name) for name in metrics]
        return found, plain.score(found["gnnexplainer"], specs)

    (expected, wanted), (found, table) = both(work)
    for name in explainers:
        zoo.assert_same(found[name], expected[name], 1e-4)
    np.testing.assert_allclose(table, wanted, atol=1e-5)


def test_pipeline_trains_a_gated_model(both, tmp_path_factory):
    def work():
        cache, gating = tmp_path_factory.mktemp("cache"), Gating(maskedness=0.1)
        return trainer("gcn", "sparse", cache, gating=gating)().module.state_dict()

    torch.testing.assert_close(*both(work), atol=1e-4, rtol=1e-4)
