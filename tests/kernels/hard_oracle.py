"""The hard laws from SciPy, in float64, and parameters over the whole range that KEdge gives."""

import itertools
from functools import cache

import numpy as np
import torch
from scipy import integrate, special, stats

POSITIVE = (1e-6, 1e-3, 0.07, 0.6, 1.0, 2.5, 13.0, 100.0)
LOCATIONS = (-100.0, -14.0, -1.5, -0.02, 0.3, 0.55, 0.97, 5.0, 100.0)


class Mapped:
    """The law of forward(Y), for an increasing function."""

    def __init__(self, law, forward, inverse):
        self.cdf = lambda x: law.cdf(inverse(x))
        self.sf = lambda x: law.sf(inverse(x))
        self.ppf = lambda u: forward(law.ppf(u))


def kuma(a, b):
    return Mapped(stats.beta(1, b), lambda y: y ** (1 / a), lambda x: x**a)


def concrete(a, b):
    return Mapped(stats.logistic(a / b, 1 / b), special.expit, special.logit)


# The base law, and the ends that its 0 and 1 are moved to.
BASES = {
    "kuma": (kuma, 0, 1),
    "hard_kuma": (kuma, -0.1, 1.1),
    "hard_beta": (stats.beta, -0.1, 1.1),
    "hard_cauchy": (stats.cauchy, 0, 1),
    "hard_gumbel": (stats.gumbel_r, 0, 1),
    "hard_laplace": (stats.laplace, 0, 1),
    "hard_normal": (stats.norm, 0, 1),
    "hard_weibull": (lambda a, b: stats.weibull_min(b, scale=a), -0.1, 0.9),
    "hard_concrete": (concrete, -0.1, 1.1),
}
LOCATED = {"hard_cauchy", "hard_gumbel", "hard_laplace", "hard_normal", "hard_concrete"}


def array(tensor):
    return tensor.detach().double().cpu().numpy()


def unclipped(name, a, b, ends=None):
    base, *default = BASES[name]
    left, right = ends or default
    width = right - left
    law = base(array(a), array(b))
    return Mapped(law, lambda x: left + width * x, lambda z: (z - left) / width)


def grid(name, *more, dtype=torch.float32, device="cpu"):
    """Every combination of a, b and `more`, as columns. Both dtypes get the same values."""
    first = LOCATIONS if name in LOCATED else POSITIVE
    rows = torch.tensor(list(itertools.product(first, POSITIVE, *more)))
    return rows.to(device, dtype).unbind(1)


def moderate(name, count, device="cpu"):
    """a, b and uniform draws in float64, at which finite differences are accurate."""
    generator = torch.Generator().manual_seed(0)
    a, b, u = torch.rand(3, count, generator=generator, dtype=torch.float64).to(device)
    a = 2 * a - 0.5 if name in LOCATED else 3 * a + 0.2
    return a.requires_grad_(), (2 * b * b + 0.1).requires_grad_(), u


def mean(law):
    """The integral of P(Z > z), between breakpoints that follow each law however sharp it is."""
    levels = special.expit(np.linspace(-32, 32, 33))[:, None]
    ends = law.ppf(levels).clip(0, 1)
    ends = np.concatenate([0 * ends[:1], ends, 0 * ends[:1] + 1])
    lengths = np.diff(ends, axis=0)

    def integrand(t):
        return (law.sf(ends[:-1] + t * lengths) * lengths).sum(0)

    return integrate.quad_vec(integrand, 0, 1, epsabs=1e-10, epsrel=0, norm="max")[0]


@cache
def grid_means(name):
    return mean(unclipped(name, *grid(name)))
