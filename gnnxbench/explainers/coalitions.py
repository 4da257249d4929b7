"""Shapley values of any game: exact, or by KernelSHAP on paired coalitions."""

from collections.abc import Callable
from itertools import combinations
from math import comb, isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

Floats = NDArray[np.float64]

_MOST_STEPS = 500  # It takes a few dozen, but would go on and on with a NaN.


class Coalitions(NamedTuple):
    """K patterns of taken seats under I seatings of the n players, which are I · K coalitions.

    Under random seatings any two of them are independent, so that averages vary as little as
    those of independent draws. But they are never all written out.
    """

    taken: NDArray[np.bool_]  # [n, K]
    seated: NDArray[np.int64]  # [n, I] the player in each seat


Game = Callable[[Coalitions], Floats]  # to their [K, I] values


def shapley_values(game: Game, n: int, samples: int | None, rng: np.random.Generator) -> Floats:
    """[n] values from at most `samples` coalitions beside the empty and the full one."""
    if samples is None or 2**n - 2 <= samples:
        return _exact(game, n)
    blocks = design(n, samples // 2, rng)
    sides = [
        np.split(game(Coalitions(np.hstack([taken, ~taken]), seated)), 2)
        for (taken, seated), _ in blocks
    ]
    equal = (sides[0][1][0, 0] - sides[0][0][0, 0]) / n
    # With φ = equal + δ and Σδ = 0, a pair's two equations become one: Σ δ over S = excess.
    excess = [
        (inside - outside + equal * n) / 2 - equal * block.taken.sum(0)[:, None]
        for (block, _), (inside, outside) in zip(blocks, sides, strict=True)
    ]
    # With few samples for each player, plain least squares would fit the interactions.
    ridge = max(0, 2 * n / samples - 1 / 8)
    return equal + _regress(blocks, excess, ridge / n)


def _exact(game: Game, n: int) -> Floats:
    taken = np.indices((2,) * n, np.uint8).reshape(n, -1).view(bool)
    values = game(Coalitions(taken, np.arange(n)[:, None]))
    by_size = 1 / (n * special.comb(n - 1, np.arange(n)))
    weight = by_size[taken[:, : 2 ** (n - 1)].sum(0)]
    return np.array(
        [np.diff(values.reshape(2**i, 2, -1), axis=1).ravel() @ weight for i in range(n)]
    )


def design(n: int, pairs: int, rng: np.random.Generator) -> list[tuple[Coalitions, Floats]]:
    """The smaller side of each pair with its weight: first the enumerated, then the sampled.

    The very first is the empty coalition, which only the constraint reads.
    """
    sizes = np.arange(1, n // 2 + 1)
    mass = np.where(2 * sizes < n, 2, 1) / (sizes * (n - sizes))
    listed, weights = [np.zeros((n, 1), bool)], [np.zeros(1)]
    while (count := comb(n, int(sizes[0]))) <= pairs * mass[0] / mass.sum():
        taken = np.zeros((n, count), bool)
        taken[np.array(list(combinations(range(n), sizes[0]))).T, np.arange(count)] = True
        listed.append(taken)
        weights.append(np.full(count, mass[0] / count))
        pairs, sizes, mass = pairs - count, sizes[1:], mass[1:]
    seatings = max(1, isqrt(pairs) // 2)
    patterns, seats = pairs // seatings, np.arange(n)[:, None]
    quantiles = (np.arange(patterns) + rng.random()) / patterns
    drawn = sizes[np.searchsorted(mass.cumsum()[:-1], quantiles * mass.sum())]
    sampled = Coalitions(
        rng.permuted(seats < drawn, axis=0), rng.permuted(seats.repeat(seatings, 1), axis=0)
    )
    return [
        (Coalitions(np.hstack(listed), seats), np.concatenate(weights)),
        (sampled, np.full(patterns, mass.sum() / (patterns * seatings))),
    ]


def _regress(blocks: list[tuple[Coalitions, Floats]], excess: list[Floats], ridge: float) -> Floats:
    """Weighted least squares by conjugate gradients, since no n × n matrix may be formed."""
    n = len(blocks[0][0].taken)
    members = [csr_array(block.taken).astype(float) for block, _ in blocks]
    sums = [each.T for each in members]

    def to_players(values: list[Floats]) -> Floats:
        total = np.zeros(n)
        for (block, weight), matrix, value in zip(blocks, members, values, strict=True):
            total += np.bincount(block.seated.ravel(), (matrix @ (weight[:, None] * value)).ravel())
        return total - total.mean()

    def normal(delta: Floats) -> Floats:
        fitted = [each @ delta[block.seated] for (block, _), each in zip(blocks, sums, strict=True)]
        return to_players(fitted) + ridge * delta

    operator = LinearOperator((n, n), normal, dtype=float)
    delta, _ = cg(operator, to_players(excess), rtol=1e-8, maxiter=_MOST_STEPS)
    return delta - delta.mean()
