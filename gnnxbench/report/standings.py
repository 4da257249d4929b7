"""How explainers stand across tables, and which of a table's are worth their time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf
from statistics import fmean
from typing import NamedTuple

from gnnxbench.report.schema import Row


class Standing(NamedTuple):
    explainer: str
    # The mean share of a table's other rows that it beats. Unlike a mean rank, it does not favour
    # an explainer that applies only where few others do.
    beats: float | None
    mean_rank: float | None
    best: int  # tables in which it is best or tied
    tables: int


def standings(metric: str, tables: Sequence[Mapping[str, Row]]) -> list[Standing]:
    """Every explainer that has `metric`, best first. Where `random` saturates it, none counts."""
    places: dict[str, list[tuple[float, float, bool]]] = defaultdict(list)
    for table in tables:
        summaries = {
            name: row.metrics[metric] for name, row in table.items() if metric in row.metrics
        }
        ranks = [one.rank for one in summaries.values() if one.rank]
        for name, one in summaries.items():
            own = places[name]
            if one.rank and len(ranks) > 1 and not saturated(table[name], metric):
                rank = one.rank + (ranks.count(one.rank) - 1) / 2
                own.append(((len(ranks) - rank) / (len(ranks) - 1), rank, bool(one.tied)))
    found = []
    for name, own in places.items():
        if own:
            beats, rank_in, best = zip(*own, strict=True)
            found.append(Standing(name, fmean(beats), fmean(rank_in), sum(best), len(own)))
        else:
            found.append(Standing(name, None, None, 0, 0))
    return sorted(found, key=lambda one: inf if one.beats is None else -one.beats)


def saturated(row: Row, metric: str) -> bool:
    return f"saturated:{metric}" in row.flags


def seconds(row: Row) -> float | None:
    """The time for one target, with its share of the fitting."""
    if row.seconds_per_target is None:
        return None
    return row.seconds_per_target + (row.fit_seconds or 0) / row.targets


def front(metric: str, table: Mapping[str, Row]) -> list[str]:
    """The Pareto front, fastest first: ranked rows that none matches in both time and rank."""
    entries = sorted(
        (time, rank, name)
        for name, row in table.items()
        if metric in row.metrics
        and (rank := row.metrics[metric].rank)
        and (time := seconds(row)) is not None
    )
    found, last = [], (inf, inf)
    for time, rank, name in entries:
        if rank < last[1] or (time, rank) == last:
            found.append(name)
            last = time, rank
    return found
