import random

import pytest

from gnnxbench.harness.jobs import Finished, Job
from gnnxbench.harness.schedule import Ended, Step, drive


class Shuffling:
    """A pool whose jobs finish in any order."""

    def __init__(self, size, draws):
        self.size, self.draws, self.jobs, self.most = size, draws, [], 0

    def has_room(self):
        return len(self.jobs) < self.size

    def start(self, job):
        self.jobs.append(job)
        self.most = max(self.most, len(self.jobs))

    def wait(self):
        job = self.jobs.pop(self.draws.randrange(len(self.jobs)))
        return Finished(job, job.call())


def tree(draws, depth):
    return [tree(draws, depth - 1) for _ in range(draws.randrange(4) if depth else 0)]


def paths(children, path):
    return [path, *(p for n, child in enumerate(children) for p in paths(child, (*path, n)))]


def chain(children, path):
    yield path
    for n, child in enumerate(children):
        yield Step("", Job(lambda n=n: (*path, n)), lambda done, c=child: chain(c, done.value))


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("seed", range(20))
def test_each_job_runs_once_and_a_chain_ends_after_all_that_follows_from_it(seed, size):
    draws = random.Random(seed)
    trees, pool = [tree(draws, 3) for _ in range(4)], Shuffling(size, draws)
    events = list(drive([chain(one, (n,)) for n, one in enumerate(trees)], pool, lambda _: None))
    expected = [path for n, one in enumerate(trees) for path in paths(one, (n,))]
    reports = [event for event in events if not isinstance(event, Ended)]
    assert (reports if size == 1 else sorted(reports)) == expected
    for n in range(4):
        own = [isinstance(event, Ended) for event in events if event[0] == n]
        assert own == [False] * (len(own) - 1) + [True]
    assert min(size, sum(map(len, trees))) <= pool.most <= size
