"""Summarise and rank one metric over the rows of a table."""

from collections.abc import Sequence

import numpy as np

from gnnxbench.harness.cell import Scores
from gnnxbench.report.schema import Summary
from gnnxbench.report.statistics import LEVEL, Array, holm, intervals, p_values

BySeed = dict[int, Scores]


def summarize(rows: Sequence[BySeed]) -> list[Summary]:
    """One summary for each row. Only rows with all the seeds that any has are ranked."""
    all_seeds = frozenset().union(*rows)
    summaries: dict[int, Summary] = {}
    for seeds in {frozenset(row) for row in rows}:
        members = [index for index, row in enumerate(rows) if row.keys() == seeds]
        values = [[rows[index][seed].values for seed in sorted(seeds)] for index in members]
        metric = rows[members[0]][min(seeds)]
        group = _summarize(np.array(values, dtype=np.float64), metric, ranked=seeds == all_seeds)
        summaries.update(zip(members, group, strict=True))
    return [summaries[index] for index in range(len(rows))]


def _summarize(values: Array, metric: Scores, *, ranked: bool) -> list[Summary]:
    counts = (~np.isnan(values)).sum(axis=(1, 2))
    fields = [{"count": count} for count in counts.tolist()]
    if counts.any():
        defined = [fields[index] for index in np.flatnonzero(counts)]
        values = values[counts > 0]
        for row, (low, mean, high) in zip(defined, intervals(values).tolist(), strict=True):
            row.update(low=low, mean=mean, high=high)
        if ranked:
            standings = _standings(values if metric.higher_is_better else -values)
            for row, standing in zip(defined, standings, strict=True):
                row.update(standing)
    return [
        Summary(higher_is_better=metric.higher_is_better, options=metric.metric.options, **row)
        for row in fields
    ]


def _standings(merit: Array) -> list[dict[str, float | None]]:
    means = np.nanmean(merit, axis=(1, 2))
    best = int(means.argmax())
    p = holm(p_values(merit[best] - np.delete(merit, best, axis=0))).tolist()
    p.insert(best, None)
    return [
        {"rank": 1 + int((means > mean).sum()), "tied": one is None or one > LEVEL, "p_value": one}
        for mean, one in zip(means, p, strict=True)
    ]
