"""Where jobs run: in this process, in one worker process, or on a cluster."""

import pickle
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated
from weakref import WeakKeyDictionary

from pydantic import Field, NonNegativeInt

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options
from gnnxbench.harness.jobs import Finished, Job, Parcel, Pool, attempt
from gnnxbench.harness.process import Process

_LONGEST_TIMEOUT = 1e9  # a timer cannot wait much longer


@dataclass(frozen=True, kw_only=True)
class Workers(Options):
    jobs: NonNegativeInt | None = None  # None is 0, unless there is a timeout
    scheduler: str | None = None
    timeout: Annotated[float, Field(gt=0, le=_LONGEST_TIMEOUT)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler and (self.jobs or 0) > 1:
            raise InputError("give jobs or a scheduler, not both: its cluster has its own workers")
        if self.jobs == 0 and self.timeout and not self.scheduler:
            raise InputError("a timeout stops a worker process, so it needs jobs of 1 or more")

    @contextmanager
    def open(self, early: bool = False) -> Iterator[Pool]:
        """With `early`, worker processes start now, and not with their first job."""
        if self.scheduler or (self.jobs or 0) > 1:
            if not find_spec("distributed"):
                raise InputError('several workers need Dask: pip install "gnnxbench[cluster]"')
            from gnnxbench.harness.cluster import open_cluster

            with open_cluster(self.jobs or 0, self.scheduler, self.timeout) as cluster:
                cluster.open(early)
                yield cluster
        elif self.jobs or self.timeout:
            with closing(Apart(self.timeout)) as pool:
                if early:
                    pool.process.start()
                yield pool
        else:
            yield Here()


class Here:
    """One job at a time, in this process."""

    remote = False

    def __init__(self) -> None:
        self._job: Job | None = None

    def has_room(self) -> bool:
        return self._job is None

    def start(self, job: Job) -> None:
        self._job = job

    def wait(self) -> Finished:
        job, self._job = self._job, None
        assert job
        return Finished(job, attempt(self._run, job))

    def gpu(self) -> None:
        return None

    def _run(self, job: Job) -> object:
        return job.call(*(parcel.value for parcel in job.parcels))


class Apart(Here):
    """One job at a time, in a worker process."""

    def __init__(self, timeout: float | None) -> None:
        super().__init__()
        self.timeout = timeout
        self._wrapped: WeakKeyDictionary[Parcel[object], bytes] = WeakKeyDictionary()
        self.process = Process({})

    def _run(self, job: Job) -> object:
        from gnnxbench.harness.shipping import request, wrap

        for parcel in job.parcels:
            if parcel not in self._wrapped:
                self._wrapped[parcel] = wrap(parcel.value, remote=False)
        parcels = [self._wrapped[parcel] for parcel in job.parcels]
        return pickle.loads(self.process.run(request(job, self.timeout, remote=False), parcels))

    def close(self) -> None:
        self.process.stop()
