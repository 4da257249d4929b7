"""A sample, the L0 term and their gradients: the hard kernel beside torch.distributions."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch import distributions as peers

from bench.suite.operations import Call, hard_inputs, hard_step, with_l0
from gnnx_kernels import hard

EDGES = 1_000_000


class Concrete(peers.RelaxedBernoulli):
    """torch's sampler, with the distribution function that it lacks."""

    def __init__(self, a: Tensor, b: Tensor, validate_args: bool) -> None:
        super().__init__(b, logits=a, validate_args=validate_args)

    def cdf(self, value: Tensor) -> Tensor:
        return torch.sigmoid(self.temperature * value.logit() - self.logits)


# hard_beta is missing: torch has no incomplete beta function, so it cannot give that L0 term.
PEERS = {
    "kuma": peers.Kumaraswamy,
    "hard_kuma": peers.Kumaraswamy,
    "hard_cauchy": peers.Cauchy,
    "hard_gumbel": peers.Gumbel,
    "hard_laplace": peers.Laplace,
    "hard_normal": peers.Normal,
    "hard_weibull": peers.Weibull,
    "hard_concrete": Concrete,
}


def peer(name: str, a: Tensor, b: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
    # Like `hard.sample`, it checks no argument, and it skips a stretch that changes nothing.
    law, base = hard.LAWS[name], PEERS[name](a, b, validate_args=False)
    z = base.rsample()
    if not law.hard:
        return with_l0(z, None, a, b, grad)
    z = z if law.width == 1 else law.width * z
    z = z + law.offset if law.offset else z
    return with_l0(z.clamp(0, 1), base.cdf(a.new_tensor(law.low)), a, b, grad)


def contest(name: str, edges: int = EDGES, device: str = "cpu") -> tuple[Call, Call]:
    """Our call and the peer's, both warm. Raises AssertionError if their answers differ."""
    given = hard_inputs(name, edges, device)
    _compare(name, *given)
    calls = partial(hard_step, name, *given), partial(peer, name, *given)
    for call in calls:
        call()
    return calls


def contests() -> Iterator[tuple[str, Callable[[], object], Callable[[], object]]]:
    """Each law that torch.distributions can express, with our call and the peer's."""
    for name in PEERS:
        yield name, *contest(name)


def _compare(name: str, a: Tensor, b: Tensor, grad: Tensor) -> None:
    """Hold our answers to the peer's in float64, at the uniform draws behind its own sample."""
    wide = a.detach().double().requires_grad_(), b.detach().double().requires_grad_()
    base = PEERS[name](*wide, validate_args=False)
    with torch.random.fork_rng([a.device] if a.is_cuda else []):
        torch.manual_seed(0)
        x = base.sample()
        # A sample within rounding of a clip may fall on either side of it, where slopes differ.
        law = hard.LAWS[name]
        grad = grad * (torch.minimum((x - law.low).abs(), (x - law.high).abs()) > 1e-4)
        torch.manual_seed(0)
        expected = peer(name, *wide, grad.double())
    found = hard_step(name, a, b, grad, base.cdf(x).float())
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3, check_dtype=False)
