"""Inner loops neither copy to the host nor wait for it: longer ones wait no more often."""

from functools import partial

import pytest

from gnnxbench import Learned
from gnnxbench.engine import Probe
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer
from gnnxbench.metrics import METRICS
from tests import zoo
from tests.cuda import cases

pytestmark = pytest.mark.parametrize("kind", ["node", "graph"])


def looping(registry, names):
    return [name for name in names if cases.lengths(registry, name.partition(":")[0])]


def searches(name):
    """It chooses on the host what to evaluate next, or solves there for its scores."""
    return EXPLAINERS.load(name.partition(":")[0]).cost is not Explainer.cost


@pytest.fixture(autouse=True)
def _one_variant_a_pass(monkeypatch):
    """So small a job would otherwise take all its steps at once."""
    monkeypatch.setattr(Probe, "_chunks", lambda self, n: [slice(k, k + 1) for k in range(n)])


def test_explainers(gpu, kind):
    _, bound = cases.on_both(*cases.task(kind))

    def work(name, length):
        method = EXPLAINERS.create(cases.spec(EXPLAINERS, name, length))
        bound.explain(bound.fit(method) if isinstance(method, Learned) else method)

    names = [name for name in looping(EXPLAINERS, cases.EXPLAINING) if not searches(name)]
    assert {"smoothgrad", "gnnexplainer", "graphmask"} < set(names)
    for name in names:
        assert not cases.added_waits(gpu, partial(work, name)), name


@pytest.mark.parametrize("layers", [("gat", "gcn"), ("sage_pool", "graph_mean")])
def test_metrics(gpu, kind, layers):
    _, bound = cases.on_both(*cases.task(kind, layers))
    found = bound.explain("gradients")

    def work(name, length):
        bound.score(found, cases.spec(METRICS, name, length))

    names = [name for name in looping(METRICS, METRICS) if METRICS.load(name).by_default]
    assert {"integrated_fidelity", "robust_fidelity_plus"} < set(names)
    for name in names:
        assert not cases.added_waits(gpu, partial(work, name)), name


def test_gated_models(gpu, kind):
    model, data = cases.task(kind)
    _, bound = cases.on_both(zoo.with_gates(model), data)

    def work(length):
        found = bound.explain(f"integrated_gradients:steps={length}")
        bound.score(found, f"rdt_fidelity:samples={length}")

    assert not cases.added_waits(gpu, work)
