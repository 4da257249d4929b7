"""Bootstrap intervals and paired tests over seeds and targets."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LEVEL = 0.05
# The smallest p-value is 1 / 4000, so a Holm correction can still reject among 200 rows.
RESAMPLES = 3999
_CHUNK_ELEMENTS = 1 << 20


def resampled_means(values: Array) -> Array:
    """Means of `values` [series, seeds, targets] over each resample: [series, RESAMPLES].

    Every seed is scored on the same targets, so seeds and targets are drawn independently, with
    replacement (the pigeonhole bootstrap). NaN marks an undefined value, which is left out. The
    draws depend only on the numbers of seeds and targets, so a row's interval does not change
    when other rows join it.
    """
    series, seeds, targets = values.shape
    seed_random, target_random = np.random.default_rng(0).spawn(2)
    sums_and_counts = np.stack([np.nan_to_num(values), ~np.isnan(values)]).reshape(-1, targets)
    step = max(1, _CHUNK_ELEMENTS // max(targets, series * seeds))
    means = []
    for start in range(0, RESAMPLES, step):
        size = min(step, RESAMPLES - start)
        by_seed = sums_and_counts @ _times_drawn(target_random, size, targets).T
        by_seed = by_seed.reshape(2, series, seeds, size) * _times_drawn(seed_random, size, seeds).T
        total, count = by_seed.sum(axis=2)
        means.append(np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0))
    return np.concatenate(means, axis=1)


def _times_drawn(random: np.random.Generator, resamples: int, n: int) -> Array:
    drawn = random.integers(n, size=(resamples, n)) + n * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(-1, n).astype(np.float64)


def intervals(values: Array) -> Array:
    """Low end, mean and high end of each series of `values`: [series, 3].

    Each series needs a defined value.
    """
    mean = np.nanmean(values, axis=(1, 2))
    low, high = np.nanquantile(resampled_means(values), [LEVEL / 2, 1 - LEVEL / 2], axis=1)
    # Where all values are equal, rounding can put an end on the wrong side of the mean.
    return np.stack([np.minimum(low, mean), mean, np.maximum(high, mean)], axis=1)


def p_values(differences: Array) -> Array:
    """Two-sided bootstrap p-value that the mean of each series of `differences` is zero."""
    p = np.ones(len(differences))
    # Resampling one target shows no spread, which is no evidence of a difference.
    testable = (~np.isnan(differences)).any(axis=1).sum(axis=1) > 1
    if testable.any():
        mean = np.nanmean(differences[testable], axis=(1, 2))[:, None]
        resampled = resampled_means(differences[testable])
        extreme = (np.abs(resampled - mean) >= np.abs(mean)).sum(axis=1)
        p[testable] = (1 + extreme) / (1 + (~np.isnan(resampled)).sum(axis=1))
    return p


def holm(p: Array) -> Array:
    """Holm's step-down correction of one family of p-values."""
    order = np.argsort(p)
    corrected = np.empty_like(p)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)
