"""Every kernel test runs on each backend that this process can run, and on awkward graphs."""

import os

import pytest
import torch

from gnnx_kernels import backend
from gnnx_kernels.propagate import Adjacency
from gnnx_kernels.propagate.adjacency import PIECE

# Triton chooses its interpreter at import, so test_triton.py starts a second process for it.
if os.environ.get("TRITON_INTERPRET") == "1":
    PATHS = [("triton", "cpu")]
else:
    PATHS = [("reference", "cpu"), ("cpu", "cpu")]
    if torch.cuda.is_available():
        PATHS += [("reference", "cuda"), ("triton", "cuda")]

# Senders, receivers, edges, and how many of the edges enter one hub and leave another.
GRAPHS = {
    "awkward": (63, 37, 150, 0),
    "mostly_empty_rows": (9, 70, 11, 0),
    "hubs": (21, 13, 3 * PIECE, 2 * PIECE + 5),
    "more_edges_than_pairs": (2, 3, 17, 0),
    "one_edge": (1, 1, 1, 0),
    "no_edges": (5, 4, 0, 0),
    "no_rows": (0, 0, 0, 0),
}


class Path:
    """A backend on a device, with seeded inputs for it."""

    def __init__(self, name, device):
        self.name, self.device = name, device
        self.generator = torch.Generator().manual_seed(0)

    def normal(self, *shape, dtype=torch.float32):
        return torch.randn(shape, generator=self.generator, dtype=dtype).to(self.device)

    def integers(self, high, *shape):
        return torch.randint(max(high, 1), shape, generator=self.generator).to(self.device)

    def graph(self, senders, receivers, edges, hub=0):
        source, receiver = self.integers(senders, edges), self.integers(receivers, edges)
        receiver[:hub] = receivers // 2
        source[edges - hub :] = senders // 3
        receiver, order = receiver.sort(stable=True)
        return Adjacency(source[order], receiver, senders, receivers)

    def check(self, function, oracle, *inputs):
        """Hold `function`'s output and gradients to `oracle`'s, which runs in float64."""
        given = [t for t in inputs if t is not None]
        exact = [None if t is None else t.double().detach().requires_grad_() for t in inputs]
        expected = oracle(*exact)
        cotangent = self.normal(*expected.shape[::-1]).permute(*range(expected.dim())[::-1])
        wanted = torch.autograd.grad(expected, [t for t in exact if t is not None], cotangent)

        leaves = [None if t is None else t.detach().requires_grad_() for t in inputs]
        out = function(*leaves)
        out.add_(0)  # Callers may modify a result in place.
        found = torch.autograd.grad(out, [t for t in leaves if t is not None], cotangent)
        with torch.no_grad():
            untracked = function(*leaves)

        dtype = given[0].dtype
        rounding = 100 * torch.finfo(dtype).eps
        for ours, theirs in zip(
            (out, untracked, *found), (expected, expected, *wanted), strict=True
        ):
            torch.testing.assert_close(ours, theirs.to(dtype), rtol=rounding, atol=rounding)


def new_nan(like, *shape, **options):
    """In place of `new_empty`, so that a kernel that skips part of its output cannot pass."""
    fresh = like.new_zeros(*shape, **options)
    return fresh.fill_(torch.nan) if fresh.is_floating_point() else fresh


@pytest.fixture(params=PATHS, ids="-".join)
def path(request, monkeypatch):
    name, device = request.param
    monkeypatch.setenv("GNNXBENCH_BACKEND", name)
    load = backend.load

    def load_forced(operation, chosen):
        assert chosen == name
        return load(operation, chosen)

    monkeypatch.setattr(backend, "load", load_forced)
    monkeypatch.setattr(torch.Tensor, "new_empty", new_nan)
    return Path(name, device)


@pytest.fixture(params=GRAPHS)
def adjacency(request, path):
    return path.graph(*GRAPHS[request.param])


@pytest.fixture
def awkward(path):
    return path.graph(*GRAPHS["awkward"])
