"""What changed between two runs: scores beyond noise, times, and the work itself."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr

from gnnxbench.harness.cell import Cell, Scores
from gnnxbench.report.ranking import matrix
from gnnxbench.report.rows import tables
from gnnxbench.report.statistics import LEVEL, Array, holm, means_along

# One timing has no spread to test against, and a busy machine can slow a short one many times.
LEAST_DELAY = 1.0

Run = dict[int, Cell]  # one row's results, by seed


class Place(NamedTuple):
    dataset: str
    model: str | None
    device: str
    explainer: str

    def __str__(self) -> str:
        return f"{self.table}: {self.explainer}"

    @property
    def table(self) -> str:
        return " / ".join(filter(None, self[:3]))


class Shift(NamedTuple):
    """A mean score that moved by more than the targets' noise."""

    place: Place
    metric: str
    before: float
    after: float
    p_value: float
    # Unsure: the weights differ too, and the seeds cannot tell the change from luck in training.
    verdict: Literal["worse", "better", "unsure"]


class Timing(NamedTuple):
    place: Place
    ratio: float  # of the time to fit and explain, after over before
    slower: bool  # beyond the limit


@dataclass
class Changes:
    compared: int = 0
    shifts: list[Shift] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    losses: list[tuple[Place, str]] = field(default_factory=list)
    # Each way in which the runs' work differs, with the rows that it concerns.
    differences: dict[str, list[Place]] = field(default_factory=lambda: defaultdict(list))

    @property
    def regressions(self) -> int:
        worse = sum(shift.verdict == "worse" for shift in self.shifts)
        return worse + sum(timing.slower for timing in self.timings) + len(self.losses)


class _Test(NamedTuple):
    place: Place
    metric: Scores
    before: Array  # [seeds, targets], with NaN wherever either run has one
    after: Array
    same_weights: bool


def changes(
    before: Sequence[Cell], after: Sequence[Cell], tolerance: float, slowdown: float
) -> Changes:
    """Compare the rows that both runs have, on the seeds and targets that they share."""
    found, tests = Changes(), []
    old, new = _runs(before), _runs(after)
    broken = _broken(after)
    for key in _broken(before).keys() & broken.keys():
        del broken[key]
    for place in dict.fromkeys([*old, *new]):
        setback = _setback(place, old.get(place, {}), broken)
        if setback:
            found.losses.append((place, f"{setback.status}: {setback.reason}"))
        for a, b in _pairs(old.get(place, {}), new.get(place, {})):
            if a and b:
                tests += _compare(place, a, b, found, slowdown)
            elif not setback:
                found.differences[f"only the {'first' if a else 'second'} has results"].append(
                    place
                )
    found.compared = len(tests)
    found.shifts = list(_shifts(tests, tolerance))
    return found


def _place(cell: Cell) -> Place:
    return Place(cell.dataset.spec, cell.model, cell.device, cell.explainer.spec)


def _runs(cells: Sequence[Cell]) -> dict[Place, dict[str, Run]]:
    """A folder can hold one row several times, in other tables or with other options."""
    found: dict[Place, dict[str, Run]] = defaultdict(lambda: defaultdict(dict))
    for table, members in tables(cells).items():
        for cell in members:
            if cell.result:
                found[_place(cell)][table + cell.explainer.key][cell.seed] = cell
    return found


def _broken(cells: Sequence[Cell]) -> dict[tuple[Place, int], Cell]:
    endings = "failed", "unsupported"
    return {(_place(cell), cell.seed): cell for cell in cells if cell.status in endings}


def _setback(
    place: Place, old: dict[str, Run], broken: dict[tuple[Place, int], Cell]
) -> Cell | None:
    # A dataset that fails to load cannot name its model.
    places = place, place._replace(model=None)
    keys = ((where, seed) for run in old.values() for seed in run for where in places)
    return next((broken[key] for key in keys if key in broken), None)


def _pairs(old: dict[str, Run], new: dict[str, Run]) -> Iterator[tuple[Run, Run]]:
    """The same work where both have it; of the rest, the latest of each."""
    yield from ((run, new[name]) for name, run in old.items() if name in new)
    rest = [[run for name, run in a.items() if name not in b] for a, b in ((old, new), (new, old))]
    while any(rest):
        a, b = (runs.pop() if runs else {} for runs in rest)
        yield a, b


def _compare(place: Place, old: Run, new: Run, found: Changes, slowdown: float) -> list[_Test]:
    seeds = sorted(old.keys() & new.keys())
    a, b = next(iter(old.values())), next(iter(new.values()))
    assert a.task
    assert b.task
    shared, in_a, in_b = np.intersect1d(a.task.target_ids, b.task.target_ids, return_indices=True)
    obstacles = {
        "other data": a.task.data_hash != b.task.data_hash,
        "only one is --quick": a.task.quick != b.task.quick,
        "no seed in common": not seeds,
        "no target in common": not len(shared),
    }
    if obstacle := next((name for name, holds in obstacles.items() if holds), None):
        found.differences[f"{obstacle}, so not compared"].append(place)
        return []

    pairs = [(old[seed], new[seed]) for seed in seeds]
    same_weights = all(
        x.weights and y.weights and x.weights.hash == y.weights.hash for x, y in pairs
    )
    same_targets = sorted(a.task.target_ids) == sorted(b.task.target_ids)
    remarks = {
        "other seeds, so compared on the shared ones": old.keys() != new.keys(),
        "other targets, so compared on the shared ones": not same_targets,
        "other model options": _differ(a.task.model_options, b.task.model_options)
        or _differ(a.task.gate_options or {}, b.task.gate_options or {}),
        "other weights": not same_weights,
        "other explainer options": _differ(a.explainer.options, b.explainer.options),
    }
    if a.kind != "truth":
        remarks |= _time(place, pairs, found, slowdown if same_targets else np.inf)

    tests = []
    scores_a, scores_b = (_scores(cells) for cells in zip(*pairs, strict=True))
    for name in dict.fromkeys([*scores_a, *scores_b]):
        if name not in scores_a or name not in scores_b:
            remarks[f"only the {'first' if name in scores_a else 'second'} has {name}"] = True
        elif _differ(
            (metric := scores_a[name][0]).metric.options, scores_b[name][0].metric.options
        ):
            remarks[f"other options of {name}, so not compared"] = True
        elif metric.pooled and not same_targets:
            remarks[f"{name} is pooled over other targets, so not compared"] = True
        else:
            x, y = matrix(scores_a[name])[:, in_a], matrix(scores_b[name])[:, in_b]
            if same_weights and (lost := int((np.isnan(y) & ~np.isnan(x)).sum())):
                found.losses.append((place, f"{lost} values of {name} are now undefined"))
            both = ~np.isnan(x + y)
            if both.any():
                x, y = np.where(both, x, np.nan), np.where(both, y, np.nan)
                tests.append(_Test(place, metric, x, y, same_weights))
    for remark, holds in remarks.items():
        if holds:
            found.differences[remark].append(place)
    return tests


def _differ(old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    """An option that a later version added is no difference."""
    return any(old[name] != new[name] for name in old.keys() & new.keys())


def _scores(cells: Sequence[Cell]) -> dict[str, list[Scores]]:
    """By its spec, each metric that all the seeds have, with its latest options."""
    by_seed = [
        {one.metric.spec: one for one in cell.result.scores} for cell in cells if cell.result
    ]
    return {
        name: [own[name] for own in by_seed]
        for name, first in by_seed[0].items()
        if all(name in own and own[name].metric == first.metric for own in by_seed)
    }


def _time(
    place: Place, pairs: Sequence[tuple[Cell, Cell]], found: Changes, slowdown: float
) -> dict[str, bool]:
    """Add the row's timing to `found`, and return what keeps it from being a regression."""
    before, after = np.array([[_seconds(cell) for cell in pair] for pair in pairs]).T
    doubts = {
        "another machine or thread count, so times cannot regress": any(
            _machine(a) != _machine(b) for a, b in pairs
        ),
        "cells shared a machine, so times cannot regress": any(
            cell.result and cell.result.shared_machine for pair in pairs for cell in pair
        ),
    }
    if before.all() and after.all():
        task = pairs[0][1].task
        delay = (after - before) * (len(task.target_ids) if task else 1)
        slower = ((after > slowdown * before) & (delay > LEAST_DELAY)).all()
        ratio = float(after.sum() / before.sum())
        found.timings.append(Timing(place, ratio, bool(slower) and not any(doubts.values())))
    return doubts


def _seconds(cell: Cell) -> float:
    """For one target."""
    assert cell.result
    assert cell.task
    return (cell.result.seconds + cell.result.fit_seconds) / len(cell.task.target_ids)


def _machine(cell: Cell) -> tuple[str, str | None, int]:
    return cell.environment.cpu, cell.environment.gpu, cell.environment.threads


def _shifts(tests: Sequence[_Test], tolerance: float) -> Iterator[Shift]:
    differences = [test.after - test.before for test in tests]
    over_targets, over_seeds = (
        holm(np.array([t_test(means_along(one, axis)) for one in differences])) for axis in (0, 1)
    )
    for test, p, p_seeds in zip(tests, over_targets.tolist(), over_seeds, strict=True):
        before, after = float(np.nanmean(test.before)), float(np.nanmean(test.after))
        if p <= LEVEL and abs(after - before) > tolerance:
            shift = Shift(test.place, test.metric.metric.spec, before, after, p, "unsure")
            if test.same_weights or p_seeds <= LEVEL:
                better = (after > before) == test.metric.higher_is_better
                shift = shift._replace(verdict="better" if better else "worse")
            yield shift


def t_test(differences: Array) -> float:
    """The two-sided p-value of a mean of zero.

    Not the leaderboard's bootstrap, whose smallest p-value would not survive a correction for
    thousands of comparisons.
    """
    count = len(differences)
    if count < 2 or not differences.any():
        return 1.0
    error = differences.std(ddof=1) / np.sqrt(count)
    return float(2 * stdtr(count - 1, -abs(differences.mean()) / error)) if error else 0.0
