import sys
from functools import partial
from threading import Lock

import pytest
import torch
from torch_geometric.explain import GNNExplainer
from torch_geometric.nn import GCNConv, Sequential

from gnnxbench.harness import code
from gnnxbench.harness.code import fingerprint


def test_the_hash_follows_the_sources_that_decide_scores(tmp_path):
    def after(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return code.hash_sources(tmp_path)

    first = after("metrics/noise.py", "a")
    assert after("cli/tables.py", "a") == after("metrics/noise.pyc", "a") == first
    assert len({first, after("metrics/noise.py", "b"), after("engine/new.py", "")}) == 3


def typed(source):
    """As in a notebook, which has no file."""
    scope = {"__name__": "a_notebook", "torch": torch, "partial": partial}
    exec(source, scope)
    return scope["f"]


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return x + {}",
        "def f(x, k={}): return x + k",
        "K = {}\ndef f(x): return [K for _ in x]",
        "K = torch.ones(3) * {}\ndef f(x): return K",
        "def g(): return {}\ndef f(x): return g() + f(x)",
        "def make(k): return lambda x: k\nf = make({})",
        "f = partial(lambda x, k: k, k={})",
        "@torch.no_grad()\ndef f(x): return {}",
        "import functools\n@functools.cache\ndef g(): return {}\ndef f(x): return g()",
        "class F:\n    def __call__(self): return {}\nf = F()",
        "class F:\n    @property\n    def k(self): return {}\nf = F()",
        "class F: pass\nf = F(); f.k = {{'a', {}}}",
        "f = torch.nn.Dropout(0.{})",
        "f = torch.nn.ReLU(); f.register_forward_hook(lambda *_: {})",
    ],
)
def test_a_fingerprint_is_that_of_code_and_state(source):
    one, same, other = (fingerprint(typed(source.format(value))) for value in (1, 1, 2))
    assert None not in (one, other)
    assert one == same != other


def test_pygs_objects_are_known_by_their_settings_and_weights():
    def network(seed):
        torch.manual_seed(seed)
        return Sequential("x, edge_index", [(GCNConv(2, 2), "x, edge_index -> x")])

    with torch.random.fork_rng():
        assert fingerprint(network(0)) == fingerprint(network(0).eval()) != fingerprint(network(1))
    assert fingerprint(GNNExplainer()) == fingerprint(GNNExplainer())
    assert fingerprint(GNNExplainer()) != fingerprint(GNNExplainer(edge_size=0.5))


def test_a_setting_in_a_users_module_counts(monkeypatch):
    function = typed("def f(x): return settings.RATE")
    function.__globals__["settings"] = settings = sys.modules[__name__]
    monkeypatch.setattr(settings, "RATE", 1, raising=False)
    before = fingerprint(function)
    settings.RATE = 2
    assert before != fingerprint(function)


def test_what_cannot_be_looked_into_has_no_hash():
    assert fingerprint(partial(print, Lock())) is None
    assert code.code_hash("a", None) is None
