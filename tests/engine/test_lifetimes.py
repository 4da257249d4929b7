"""A call's copy of the data goes with the call. The collector may not come by for minutes."""

import gc
import weakref
from contextlib import suppress

import pytest

import gnnxbench
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS
from tests import zoo


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("pool", [None, "mean"])
def test_no_cycle_holds_the_graph(no_collector, pool, fuse):
    model = zoo.net(("gat", "gcn"), pool=pool)
    graphs = [zoo.with_truth(zoo.random_graph(6, 5, seed=seed)) for seed in range(3)]
    data, held = graphs if pool else graphs[0], []
    found = gnnxbench.explain(model, data, "gradients", [0, 1])
    for name in [*EXPLAINERS, *METRICS]:
        bound = gnnxbench.bind(model, data, fuse=fuse)
        with suppress(gnnxbench.Unsupported):
            if name in METRICS:
                bound.score(found, name)
            elif not (method := EXPLAINERS.load(name)).model_level:
                bound.explain(method.configure(method.quick), [0, 1])
        graph = weakref.ref(bound.binding.graph)
        del bound
        if graph() is not None:
            held.append(name)
    assert held == []
