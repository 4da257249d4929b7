"""The mean, the test-time gate and the `Distribution`, which are the same on every backend."""

import numpy as np
import pytest
import torch
from scipy import special

from gnnx_kernels import hard
from gnnx_kernels.hard import rule
from tests.kernels import hard_oracle as oracle

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's tails overflow.
each_law = pytest.mark.parametrize("name", oracle.BASES)
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
ERROR = {torch.float32: 5e-6, torch.float64: 1e-8}


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


def assert_near(found, expected):
    np.testing.assert_allclose(oracle.array(found), expected, rtol=0, atol=ERROR[found.dtype])


@each_law
@each_dtype
def test_means_match_quadrature(device, name, dtype):
    law = hard.distribution(name, *oracle.grid(name, dtype=dtype, device=device))
    assert_near(law.mean, oracle.grid_means(name))


@each_law
@each_dtype
def test_cdf_and_masses_match_scipy(device, name, dtype):
    a, b = oracle.grid(name, dtype=dtype, device=device)
    ours, theirs = hard.distribution(name, a, b), oracle.unclipped(name, a, b)
    assert_near(ours.prob_zero, theirs.cdf(0))
    assert_near(ours.prob_one, theirs.sf(1))
    z = a.new_tensor([[0], [0.125], [0.75]])
    assert_near(ours.cdf(z), theirs.cdf(oracle.array(z)))
    assert ours.cdf(a.new_tensor([[-1e-6], [1], [7]])).t().tolist() == [[0, 1, 1]] * len(a)


@each_law
@each_dtype
def test_the_gate_follows_the_largest_probability(monkeypatch, device, name, dtype):
    monkeypatch.setattr(rule, "CHUNK", 40)
    a, b = oracle.grid(name, dtype=dtype, device=device)
    law = oracle.unclipped(name, a, b)
    chances = np.stack([law.cdf(0), 1 - law.cdf(0) - law.sf(1), law.sf(1)])
    expected = np.choose(chances.argmax(0), [0, oracle.grid_means(name), 1])
    second, first = np.sort(chances, axis=0)[1:]
    clear = first - second > 1e-5
    gate = hard.gate(name, a, b)
    assert_near(gate[clear], expected[clear])
    assert torch.equal(hard.closed(name, a, b), gate == 0)
    assert torch.equal(hard.distribution(name, a, b).gate(), gate)


@pytest.mark.parametrize("name", list(oracle.BASES)[1:])
def test_the_hard_gate_follows_the_larger_mass(device, name):
    a, b = oracle.grid(name, device=device)
    law = oracle.unclipped(name, a, b)
    clear = ~np.isclose(law.cdf(0), law.sf(1), rtol=1e-6, atol=0)
    gate = hard.gate(name, a, b, hard=True)
    assert_near(gate[clear], (law.sf(1) > law.cdf(0))[clear])
    assert torch.equal(hard.closed(name, a, b, hard=True), gate == 0)


@pytest.mark.parametrize(
    ("name", "a", "b", "expected"),
    [
        ("hard_normal", [0.49, 0.51], 1e-6, [0, 1]),
        ("hard_laplace", [0.49, 0.51], 1e-6, [0, 1]),
        # P(Z = 0) = exp(−exp(a/b)) against P(Z = 1) = exp(−(1 − a)/b), which cross at a = 0.000921.
        ("hard_gumbel", [0.00091, 0.00093, 0.3], 1e-4, [0, 1, 1]),
        ("hard_concrete", [-0.1, 0.1], 1e3, [0, 1]),
    ],
)
def test_the_hard_gate_compares_masses_that_underflow(name, a, b, expected):
    law = hard.distribution(name, torch.tensor(a), b)
    assert not (law.prob_zero + law.prob_one).any()
    assert law.gate(hard=True).tolist() == expected


def test_the_hard_gate_of_plain_kuma_rounds_its_mean():
    a, b = torch.tensor([0.9, 1.1, 3.0]), torch.tensor([1.0, 1.0, 9.0])
    assert hard.gate("kuma", a, b, hard=True).tolist() == [0, 1, 0]
    assert hard.closed("kuma", a, b, hard=True).tolist() == [True, False, True]


@each_law
def test_gradcheck(device, name):
    a, b, u = oracle.moderate(name, 15, device)

    def everything(a, b, z):
        law = hard.distribution(name, a, b)
        return torch.stack([law.mean, law.gate(), law.prob_zero, law.prob_one, law.cdf(z)])

    assert torch.autograd.gradcheck(everything, (a, b, u.requires_grad_()), fast_mode=True)


@each_law
def test_the_gate_has_accurate_float32_gradients_over_the_whole_range(device, name):
    def slopes(dtype):
        a, b = (t.clone().requires_grad_() for t in oracle.grid(name, dtype=dtype, device=device))
        law = hard.distribution(name, a, b)
        others = (law.mean + law.prob_zero + law.prob_one + law.cdf(0.0) + law.cdf(1.0)).sum()
        assert torch.stack(torch.autograd.grad(others, (a, b))).isfinite().all()
        in_a, in_b = torch.autograd.grad(law.gate().sum(), (a, b))
        return in_a if name in oracle.LOCATED else a * in_a, b * in_b

    found, expected = slopes(torch.float32), slopes(torch.float64)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-5, check_dtype=False)


@each_law
@pytest.mark.parametrize("rounded", [False, True])
def test_nan_parameters_give_a_nan_gate(device, name, rounded):
    a, b = torch.tensor([[torch.nan, 0.5, 0.5], [0.5, torch.nan, 0.5]], device=device)
    assert hard.gate(name, a, b, rounded).isnan().tolist() == [True, True, False]


@each_law
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)], ids=str)
def test_results_have_the_broadcast_shape(name, shape):
    law = hard.distribution(name, torch.full(shape, 0.5), 2)
    assert isinstance(law, torch.distributions.Distribution)
    found = [law.mean, law.prob_one, law.gate(), law.gate(True), law.cdf(0.5), law.icdf(0.5)]
    with torch.random.fork_rng():
        found += [law.rsample(), law.prob_zero, law.sample((4,))[0]]
    assert {(t.shape, t.dtype) for t in found} == {(shape, torch.float32)}


@pytest.mark.parametrize(
    ("name", "option", "ends"),
    [
        ("hard_kuma", {"stretch": (-0.5, 1.5)}, (-0.5, 1.5)),
        ("hard_beta", {"stretch": (-0.01, 1.3)}, (-0.01, 1.3)),
        ("hard_concrete", {"stretch": (-0.2, 1.02)}, (-0.2, 1.02)),
        ("hard_weibull", {"shift": -0.5}, (-0.5, 0.5)),
    ],
)
def test_stretch_and_shift(path, name, option, ends):
    a, b, u = oracle.moderate(name, 63, path.device)
    ours, theirs = hard.distribution(name, a, b, **option), oracle.unclipped(name, a, b, ends)
    assert_near(ours.icdf(u), theirs.ppf(oracle.array(u)).clip(0, 1))
    assert_near(ours.prob_zero, theirs.cdf(0))
    assert_near(ours.mean, oracle.mean(theirs))
    assert_near(ours.gate(hard=True), theirs.sf(1) > theirs.cdf(0))


def test_a_sample_lends_its_masses_only_where_they_carry_the_gradient(monkeypatch):
    a = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    law = hard.distribution("hard_concrete", a, 1.0)
    zero = special.expit(special.logit(1 / 12) - 0.5)
    with torch.random.fork_rng():
        law.sample()
        assert_near(torch.autograd.grad(law.prob_zero, a)[0], -zero * (1 - zero))
        law.rsample().backward()
    monkeypatch.delattr(rule, "mass")
    assert_near(torch.autograd.grad(law.prob_zero, a)[0], -zero * (1 - zero))


def test_a_first_use_in_inference_mode_leaves_gradients_working():
    a, b, _ = oracle.moderate("hard_kuma", 5)
    rule._panels.cache_clear()
    with torch.inference_mode():
        hard.gate("hard_kuma", a, b)
    assert torch.autograd.grad(hard.gate("hard_kuma", a, b).sum(), a)[0].any()


@pytest.mark.parametrize(
    ("name", "a", "b", "options", "message"),
    [
        ("hard_kumar", 1, 1, {}, "unknown distribution 'hard_kumar'.*hard_kuma"),
        ("hard_kuma", 0, 1, {}, "first shape a of hard_kuma must be positive and finite, not 0"),
        ("hard_beta", 1, torch.tensor([2.0, -3.0]), {}, "second shape b of hard_beta.*not -3"),
        ("hard_normal", -5, 0, {}, "scale b of hard_normal"),
        ("hard_normal", torch.tensor([0, torch.nan, 1]), 1, {}, "location a .* finite, not nan"),
        ("hard_weibull", torch.inf, 1, {}, "scale a of hard_weibull.*not inf"),
        ("hard_kuma", 1, 1, {"stretch": (0, 1.1)}, "stretch=.*start below 0"),
        ("hard_normal", 1, 1, {"stretch": (-1, 2)}, "hard_normal is not stretched"),
        ("hard_weibull", 1, 1, {"shift": 0.1}, "shift=0.1 .*negative"),
        ("hard_kuma", 1, 1, {"shift": -0.1}, "hard_kuma is not shifted"),
    ],
)
def test_bad_arguments_are_named(name, a, b, options, message):
    with pytest.raises(ValueError, match=message):
        hard.distribution(name, a, b, **options)
