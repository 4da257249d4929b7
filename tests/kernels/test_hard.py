"""The fused pass, on every backend."""

import numpy as np
import pytest
import torch
from scipy import stats

from gnnx_kernels import hard
from gnnx_kernels.hard import cpu, fast_math, rule
from tests.kernels import hard_oracle as oracle

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's tails overflow.
each_law = pytest.mark.parametrize("name", oracle.BASES)
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
DRAWS = (1e-6, 0.02, 0.31, 0.77, 1 - 1e-6)
# A shape of 100 multiplies float32's rounding by 100, and one of 1e-6 float64's by a million.
ERROR = {torch.float32: 2e-5, torch.float64: 1e-8}


def slopes(name, a, b, u):
    """[result, parameter, element]: the derivatives of the sample and the masses."""
    leaves = a.detach().requires_grad_(), b.detach().requires_grad_()
    results = [t for t in hard.sample(name, *leaves, u) if t.requires_grad]
    return torch.stack([torch.stack(torch.autograd.grad(t.sum(), leaves)) for t in results])


def check_values(name, a, b, u):
    law = oracle.unclipped(name, a, b)
    expected = law.ppf(oracle.array(u)).clip(0, 1), law.cdf(0), law.sf(1)
    for tracked in (False, True):
        found = hard.sample(name, a.detach().requires_grad_(tracked), b, u)
        assert {t.dtype for t in found} == {a.dtype}
        np.testing.assert_allclose(oracle.array(torch.stack(found)), expected, 0, ERROR[a.dtype])


def check_float32_slopes(name, a, b, u):
    expected = slopes(name, a.double(), b.double(), u.double())
    # In the logarithm of a positive parameter, as training sees them.
    unit = torch.stack([torch.ones_like(a) if name in oracle.LOCATED else a, b]).double()
    torch.testing.assert_close(slopes(name, a, b, u) * unit, expected * unit, rtol=1e-3, atol=1e-6)


def check_extremes(name, dtype, device):
    just_under = 1 - torch.finfo(dtype).eps / 2
    a, b = oracle.grid(name, dtype=dtype, device=device)
    a, b, u = a.repeat(2), b.repeat(2), a.new_tensor([0, just_under]).repeat_interleave(len(a))
    found = torch.stack(hard.sample(name, a, b, u))
    assert ((found >= 0) & (found <= 1)).all()
    assert slopes(name, a, b, u).isfinite().all()


def test_every_law_has_an_oracle():
    assert list(hard.LAWS) == list(oracle.BASES)
    assert {name for name, law in hard.LAWS.items() if law.located} == oracle.LOCATED


@each_law
@each_dtype
def test_samples_and_masses_match_scipy(path, name, dtype):
    check_values(name, *oracle.grid(name, DRAWS, dtype=dtype, device=path.device))


@each_law
def test_gradcheck(path, name):
    a, b, u = oracle.moderate(name, 15, path.device)
    z = hard.sample(name, a, b, u)[0]
    assert ((z > 0) & (z < 1)).any()
    assert torch.autograd.gradcheck(lambda *p: hard.sample(name, *p, u), (a, b), fast_mode=True)


@each_law
def test_float32_gradients_match_float64_over_the_whole_range(path, name):
    check_float32_slopes(name, *oracle.grid(name, DRAWS, device=path.device))


@each_law
@each_dtype
def test_extreme_draws_and_parameters_give_finite_samples_and_gradients(path, name, dtype):
    check_extremes(name, dtype, path.device)


def test_beta_keeps_its_accuracy_at_large_shapes(path):
    a = torch.tensor([1e3, 1e3, 2.0, 9e3, 1e-3], dtype=torch.float64, device=path.device)
    b = a.new_tensor([1e3, 11e3, 5e3, 8e2, 1e3])
    check_values("hard_beta", a, b, a.new_tensor([0.4, 0.7, 0.9, 0.02, 0.999]))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (63, 5)], ids=str)
def test_any_shape_and_layout(path, shape):
    a, b, u = (path.normal(*shape[::-1]).t().sigmoid() for _ in range(3))
    check_values("hard_kuma", a, b, u)
    z = hard.sample("hard_kuma", a.requires_grad_(), b, u)[0]
    z.add_(0).sum().backward()  # Callers may modify a result in place.
    assert a.grad.shape == shape


def test_mismatched_shapes_are_refused(path):
    with pytest.raises(ValueError, match="b needs a's shape"):
        hard.sample("hard_kuma", path.normal(3), path.normal(2))


@each_law
def test_default_draws_follow_the_law_and_the_seed(path, name):
    a, b = (torch.full((1000,), value, device=path.device) for value in (0.6, 0.7))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        z, other = (hard.sample(name, a, b)[0] for _ in range(2))
        torch.manual_seed(0)
        assert torch.equal(hard.sample(name, a, b)[0], z)
    assert not torch.equal(z, other)
    points = np.linspace(0, 0.99, 34)
    seen = (oracle.array(z)[:, None] <= points).mean(0)
    distance = abs(seen - oracle.unclipped(name, a[0], b[0]).cdf(points)).max()
    assert distance < stats.kstwo(len(z)).isf(1e-4)


def test_chunks_give_the_same_answers(monkeypatch):
    monkeypatch.setenv("GNNXBENCH_BACKEND", "cpu")
    monkeypatch.setattr(rule, "CHUNK", 50)
    a, b, u = (t.reshape(8, -1) for t in oracle.grid("hard_beta", DRAWS))
    check_values("hard_beta", a, b, u)
    check_float32_slopes("hard_beta", *(t.flatten() for t in (a, b, u)))


@pytest.mark.parametrize("name", [name for name in oracle.BASES if name != "hard_beta"])
def test_what_the_cpu_compiles_holds_over_the_whole_range(monkeypatch, name):
    """With its own erfc, ndtri and expm1, but run uncompiled, which saves a minute."""
    traced = []
    monkeypatch.setenv("GNNXBENCH_BACKEND", "cpu")
    monkeypatch.setattr(cpu, "COMPILE_FROM", 0)
    monkeypatch.setattr(cpu, "_compile", lambda function: traced.append(function) or function)
    check_values(name, *oracle.grid(name, DRAWS))
    check_float32_slopes(name, *oracle.grid(name, DRAWS))
    check_extremes(name, torch.float32, "cpu")
    assert traced


def test_a_large_job_runs_compiled_and_matches_the_reference(monkeypatch):
    """Kuma, because it has the most to lose from a compiler that reorders arithmetic."""
    small = oracle.grid("hard_kuma", (0.0, *DRAWS, 1 - 2**-24))
    copies = cpu.COMPILE_FROM // len(small[0]) + 1
    a, b, u = (t.repeat(copies) for t in small)
    monkeypatch.setenv("GNNXBENCH_BACKEND", "reference")
    expected = hard.sample("hard_kuma", *small), slopes("hard_kuma", *small)

    monkeypatch.setenv("GNNXBENCH_BACKEND", "cpu")
    monkeypatch.delattr(cpu, "_uncompiled")
    found = hard.sample("hard_kuma", a.requires_grad_(), b, u), slopes("hard_kuma", a, b, u)
    for ours, theirs in zip((*found[0], *found[1]), (*expected[0], *expected[1]), strict=True):
        torch.testing.assert_close(ours, theirs.tile(copies), rtol=1e-4, atol=1e-6)

    with torch.random.fork_rng():
        torch.manual_seed(0)
        ones = torch.ones_like(a, requires_grad=True)
        first, second = (hard.sample("hard_kuma", ones, ones)[0] for _ in range(2))
        torch.manual_seed(0)
        assert torch.equal(hard.sample("hard_kuma", ones, ones)[0], first)
    assert not torch.equal(first, second)
    inside = oracle.array(first[(first > 0) & (first < 1)])
    assert stats.kstest(inside, "uniform").pvalue > 1e-4


def test_hashed_draws_are_uniform_and_independent_even_for_neighbouring_keys():
    keys = torch.tensor([[0, 0], [1, 0], [0, 1]], dtype=torch.int32)
    first, *others = (oracle.array(fast_math.uniform(torch.empty(100_000), k)) for k in keys)
    assert stats.kstest(first, "uniform").pvalue > 1e-4
    for other in (np.roll(first, 1), np.roll(first, 256), *others):
        cells = np.histogram2d(first, other, bins=16, range=[(0, 1)] * 2)[0]
        # Keys that differ in one bit swap neighbours, so that each pair is counted twice.
        assert stats.chisquare(cells[np.triu_indices(16, 1)]).pvalue > 1e-4
