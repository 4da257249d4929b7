"""Bootstrap intervals and paired tests over seeds and targets."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LEVEL = 0.05
# The smallest p-value is 1 / 4000, so a Holm correction can still reject among 200 rows.
RESAMPLES = 3999
_CHUNK_ELEMENTS = 1 << 20
# Up to this many targets, a table's draws are kept for its next metric: at most 32 MB.
_KEPT_TARGETS = 1024


def resampled_means(values: Array) -> Array:
    """Means of `values` [series, seeds, targets] over each resample: [series, RESAMPLES].

    Every seed is scored on the same targets, so seeds and targets are drawn independently, with
    replacement (the pigeonhole bootstrap). NaN marks an undefined value, which is left out. The
    draws depend only on the numbers of seeds and targets, so a row's interval does not change
    when other rows join it.
    """
    series, seeds, targets = values.shape
    defined = ~np.isnan(values)
    # Rows mostly lack the same targets, and then share their counts.
    counted = defined[:1] if (defined == defined[0]).all() else defined
    terms = np.concatenate([np.where(defined, values, 0), counted]).reshape(-1, targets)
    step = max(1, _CHUNK_ELEMENTS // max(targets, 256))
    means = []
    for by_seed, by_target in (_kept if targets <= _KEPT_TARGETS else _draws)(seeds, targets, step):
        sums = (terms @ by_target.T).reshape(-1, seeds, len(by_seed))
        sums = np.einsum("isr,sr->ir", sums, by_seed.T.copy())
        with np.errstate(invalid="ignore"):
            means.append(sums[:series] / sums[series:])
    return np.concatenate(means, axis=1)


def _draws(seeds: int, targets: int, step: int) -> Iterator[tuple[Array, Array]]:
    """How often each seed and each target is drawn, `step` resamples at a time."""
    seed_random, target_random = np.random.default_rng(0).spawn(2)
    for start in range(0, RESAMPLES, step):
        size = min(step, RESAMPLES - start)
        yield _times_drawn(seed_random, size, seeds), _times_drawn(target_random, size, targets)


@lru_cache(maxsize=2)
def _kept(seeds: int, targets: int, step: int) -> list[tuple[Array, Array]]:
    return list(_draws(seeds, targets, step))


def _times_drawn(random: np.random.Generator, resamples: int, n: int) -> Array:
    drawn = random.integers(n, size=(resamples, n)) + n * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(-1, n).astype(np.float64)


def intervals(values: Array) -> Array:
    """Low end, mean and high end of each series of `values`: [series, 3].

    Each series needs a defined value.
    """
    mean = np.nanmean(values, axis=(1, 2))
    # numpy sorts several times faster than it selects a quantile from unsorted values.
    resampled = np.sort(resampled_means(values))
    quantile = np.nanquantile if np.isnan(resampled[:, -1]).any() else np.quantile
    low, high = quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2], axis=1)
    # Where all values are equal, rounding can put an end on the wrong side of the mean.
    return np.stack([np.minimum(low, mean), mean, np.maximum(high, mean)], axis=1)


def p_values(differences: Array) -> Array:
    """Two-sided bootstrap p-value that the mean of each series of `differences` is zero."""
    p = np.ones(len(differences))
    targets = (~np.isnan(differences)).any(axis=1).sum(axis=1)
    testable = targets > 1
    if testable.any():
        mean = np.nanmean(differences[testable], axis=(1, 2))[:, None]
        resampled = resampled_means(differences[testable])
        extreme = (np.abs(resampled - mean) >= np.abs(mean)).sum(axis=1)
        p[testable] = (1 + extreme) / (1 + (~np.isnan(resampled)).sum(axis=1))
    # Resampling a few targets shows too little spread. By chance alone, all of them lean the same
    # way this often.
    return np.maximum(p, 0.5 ** np.maximum(targets - 1, 0))


def holm(p: Array) -> Array:
    """Holm's step-down correction of one family of p-values."""
    order = np.argsort(p)
    corrected = np.empty_like(p)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)


def means_along(values: Array, axis: int) -> Array:
    """The means of `values` along `axis`, less those of no defined value."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis)[counts > 0] / counts[counts > 0]
