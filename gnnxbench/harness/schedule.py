"""Keep a pool busy with jobs whose results lead to further jobs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gnnxbench.harness.jobs import Finished, Job, Pool


class Step(NamedTuple):
    """A job, and what follows from its result: reports for the caller, and further steps."""

    label: str
    job: Job
    then: Callable[[Finished], Iterator[Any]]


class Ended(NamedTuple):
    """All that followed from one chain is done."""

    chain: int


def drive(
    chains: Sequence[Iterator[Any]], pool: Pool, announce: Callable[[str], None]
) -> Iterator[Any]:
    """Start the steps that `chains` give, and yield all else.

    What follows from a result comes first, and nothing is asked of a chain until a worker is free.
    So one worker does all in the order that it is written, and few models are in memory at once.
    """
    stack = list(enumerate(chains))[::-1]
    flying: dict[Job, tuple[int, Step]] = {}
    unfinished = Counter(range(len(chains)))
    while stack or flying:
        if not (stack and pool.has_room()):
            if finished := pool.wait():
                chain, step = flying.pop(finished.job)
                stack.append((chain, step.then(finished)))
            elif not flying:
                announce("waiting for a worker")
            continue
        chain, items = stack[-1]
        item = next(items, None)
        if isinstance(item, Step):
            announce(item.label)
            flying[item.job] = chain, item
            unfinished[chain] += 1
            pool.start(item.job)
        elif item is not None:
            yield item
        else:
            stack.pop()
            unfinished[chain] -= 1
            if not unfinished[chain]:
                yield Ended(chain)
