"""When a case has regressed, given a way to measure it on the base commit and on the new tree."""

import math
from collections.abc import Callable
from statistics import median

FACTOR = 1.3  # of time or memory
SPARE_BYTES = 2**18
TOLERANCE = 0.01  # of a score
PAIRS, EXCUSES = 8, 1  # A slowdown must show in all of these pairs of timings but so many.

# The base's figure and the new one. None is a failure, and NaN a skipped case.
Pair = tuple[float | None, float | None]


def _absent(figure: float | None) -> bool:
    return figure is None or math.isnan(figure)


def judge(unit: str, pair: Pair) -> str | None:
    """What is wrong with one pair of figures. For a time that is a mere suspicion."""
    base, new = pair
    if new is None:
        return "fails"
    if _absent(base):
        return None
    if math.isnan(new):
        return "no longer runs"
    if unit == "seconds":  # Suspect early, since the base's timing may have been unlucky.
        return "slower" if new > base * math.sqrt(FACTOR) else None
    if unit == "bytes":
        return "more memory" if new > base * FACTOR + SPARE_BYTES else None
    if unit == "1 - score":
        return "lower quality" if new > base + TOLERANCE else None
    return "another value" if abs(new - base) > TOLERANCE else None


def confirm(time: Callable[[bool], Pair]) -> Pair | None:
    """The medians of new timings, if they bear a slowdown out.

    `time(new_first)` times both sides back to back, so that a drift of the machine meets both.
    """
    pairs, excused = [], 0
    for number in range(PAIRS):
        base, new = pair = time(number % 2 == 0)
        if _absent(base) or _absent(new):
            return pair if judge("seconds", pair) else None
        pairs.append(pair)
        excused += new <= base * FACTOR
        if excused > EXCUSES:
            return None
    bases, news = zip(*pairs, strict=True)
    return median(bases), median(news)
