"""Summarise and rank one metric over the rows of a table."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from gnnxbench.harness.cell import Scores
from gnnxbench.report.schema import Summary
from gnnxbench.report.statistics import LEVEL, Array, holm, intervals, means_along, p_values

BySeed = Mapping[int, Scores]
# Sums in another order differ beyond this many decimals, which must not break a tie.
_DECIMALS = 12


def matrix(scores: Sequence[Scores]) -> Array:
    """The values of one row, [seeds, targets], with NaN where they are undefined.

    A pooled metric stores each target's share, and seeds can differ in the targets that have one.
    The shares are spread over all targets, so that every seed's pooled value weighs the same.
    """
    values = np.array([one.values for one in scores], dtype=np.float64)
    for shares, one in zip(values, scores, strict=True):
        if one.pooled and (defined := ~np.isnan(shares)).any():
            pooled = shares[defined].mean()
            shares[:] = pooled + np.where(defined, shares - pooled, 0) / defined.mean()
    return values


def summarize(
    rows: Mapping[int, BySeed], rivals: Sequence[int], against: int | None = None
) -> dict[int, Summary]:
    """One summary for each row. Those `rivals` that have all the seeds of any are ranked.

    Those with the same seeds as the row `against` are also tested against it.
    """
    values = {key: matrix([row[seed] for seed in sorted(row)]) for key, row in rows.items()}
    fields = {key: _description(list(row.values())) for key, row in rows.items()}
    all_seeds = frozenset().union(*(rows[key] for key in rivals))
    for seeds in {frozenset(row) for row in rows.values()}:
        members = [key for key, row in rows.items() if row.keys() == seeds and fields[key]["count"]]
        if not members:
            continue
        metric = rows[members[0]][min(seeds)]
        ends = intervals(np.stack([values[key] for key in members]))
        if metric.pooled:
            ends = ends.clip(*_range(metric))
        for key, (low, mean, high) in zip(members, ends.tolist(), strict=True):
            by_seed = means_along(values[key], 1)
            fields[key].update(low=low, mean=mean, high=high, deviation=deviation(by_seed))

        if seeds == all_seeds and (ranked := [key for key in members if key in rivals]):
            sign = 1 if metric.higher_is_better else -1
            merits = {key: round(sign * fields[key]["mean"], _DECIMALS) for key in ranked}
            p = _tests(values, ranked, max(ranked, key=merits.__getitem__))
            for key, merit in merits.items():
                rank = 1 + sum(other > merit for other in merits.values())
                fields[key].update(rank=rank, tied=p.get(key, 1) > LEVEL, p_value=p.get(key))
        if against is not None and against in members:
            tested = [key for key in members if key in rivals]
            for key, p_against in _tests(values, tested, against).items():
                fields[key]["p_against"] = p_against
    return {key: Summary(**row) for key, row in fields.items()}


def over_seeds(values: Sequence[float]) -> Summary:
    """The summary of a figure that has one value for each seed, and is neither good nor bad."""
    known: dict[str, Any] = {}
    if values:
        by_seed = np.array(values)
        low, mean, high = intervals(by_seed[None, :, None])[0].tolist()
        known.update(low=low, mean=mean, high=high, deviation=deviation(by_seed))
    return Summary(count=len(values), higher_is_better=None, options={}, **known)


def deviation(by_seed: Array) -> float | None:
    return float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None


def _description(scores: Sequence[Scores]) -> dict[str, Any]:
    curves = [one.curve for one in scores if one.curve]
    return {
        "count": sum(len(one.values) - one.values.count(None) for one in scores),
        "higher_is_better": scores[0].higher_is_better,
        "options": scores[0].metric.options,
        "pooled": scores[0].pooled,
        "curve": np.mean(curves, axis=0).tolist() if curves else None,
    }


def _range(metric: Scores) -> tuple[float, float]:
    low, high = metric.worst, metric.best
    if not metric.higher_is_better:
        low, high = high, low
    return -inf if low is None else low, inf if high is None else high


def _tests(values: Mapping[int, Array], keys: Sequence[int], base: int) -> dict[int, float]:
    """Holm-corrected p-values of the other rows among `keys` against the row `base`."""
    others = [key for key in keys if key != base]
    if not others:
        return {}
    differences = values[base] - np.stack([values[key] for key in others])
    return dict(zip(others, holm(p_values(differences.round(_DECIMALS))).tolist(), strict=True))
