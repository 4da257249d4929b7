"""Jobs on a Dask cluster. Each Dask worker only carries bytes to and from a process of its own.

So a cell that hangs or dies there is stopped like any other, a worker with many threads still
does one cell at a time, and neither it nor the scheduler imports torch.
"""

import logging
import pickle
import random
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, Worker, get_worker
from distributed.comm import get_address_host
from distributed.utils import silence_logging_cmgr

from gnnxbench.core.errors import InputError
from gnnxbench.harness.jobs import Finished, Job, Parcel, Setback
from gnnxbench.harness.process import Process, Request

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_LOCAL = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # These workers are threads of the run, which holds the interpreter while it loads data.
    "distributed.scheduler.worker-ttl": None,
}


@dataclass
class _Post:
    """A Dask worker's process."""

    # Every process has the run's threads, so that it rounds alike. Idle ones must not spin.
    process: Process = field(default_factory=lambda: Process({"OMP_WAIT_POLICY": "PASSIVE"}))
    lock: Lock = field(default_factory=Lock)
    run: str = ""  # that used it last


_posts: dict[str, _Post] = {}


def _open(run: str, early: bool, dask_worker: Worker) -> None:
    post = _posts.setdefault(dask_worker.address, _Post())
    if early and post.lock.acquire(blocking=False):
        post.run = run
        post.process.start()
        post.lock.release()


def _carry(run: str, request: Request, *parcels: bytes) -> tuple[str, bytes]:
    address = get_worker().address
    post = _posts.setdefault(address, _Post())
    with post.lock:
        post.run = run
        return address, post.process.run(request, parcels)


def _close(run: str, dask_worker: Worker) -> None:
    post = _posts.get(dask_worker.address)
    if post and post.run == run:
        post.process.stop()


@contextmanager
def open_cluster(jobs: int, scheduler: str | None, timeout: float | None) -> Iterator["Cluster"]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())  # Dask draws from it
        # It logs tracebacks for what the run reports in a line.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        address = scheduler or stack.enter_context(_local(jobs))
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {scheduler}: {error}. Give the address that "
                "`dask scheduler` prints, as in tcp://HOST:8786"
            ) from None
        stack.enter_context(client.as_current())
        stack.callback(client.close)
        cluster = Cluster(client, timeout, remote=bool(scheduler))
        stack.callback(cluster.close)
        yield cluster


@contextmanager
def _local(jobs: int) -> Iterator[LocalCluster]:
    with (
        dask.config.set(_LOCAL),
        LocalCluster(
            n_workers=jobs,
            threads_per_worker=1,
            processes=False,
            memory_limit=0,
            host=_LOOPBACK,
            # Whoever can talk to a scheduler can run code, and others may share this machine.
            security=True,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@dataclass
class _Flight:
    job: Job
    worker: str
    shared_machine: bool = False


class Cluster:
    """One job at a time on each worker."""

    def __init__(self, client: Client, timeout: float | None, remote: bool) -> None:
        self.client, self.timeout, self.remote = client, timeout, remote
        self._run = uuid4().hex
        self._workers: list[str] = []
        self._held: dict[str, set[str]] = {}  # the parcels of each worker's last job
        self._sent: WeakKeyDictionary[Parcel[Any], Future] = WeakKeyDictionary()
        self._flights: dict[Future, _Flight] = {}
        self._landed: SimpleQueue[Future | Finished] = SimpleQueue()
        self._refused = 0

    def open(self, early: bool) -> None:
        try:
            self.client.run(_open, self._run, early)
        except ImportError as error:
            raise InputError(f"install this version of gnnxbench on each worker: {error}") from None
        self._look()

    def close(self) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.cancel(list(self._flights))
                self.client.run(_close, self._run, on_error="ignore")

    def has_room(self) -> bool:
        return not self._refused and len(self._flights) < len(self._workers)

    def start(self, job: Job) -> None:
        keys = {parcel.key for parcel in job.parcels}
        busy = [flight.worker for flight in self._flights.values()]
        idle = [worker for worker in self._workers if worker not in busy]
        worker = max(idle, key=lambda worker: len(keys & self._held.get(worker, set())))
        try:
            future = self._submit(job, worker)
        except InputError as error:
            self._refused += 1
            self._landed.put(Finished(job, Setback.of(error)))
            return
        self._held[worker] = keys
        self._flights[future] = flight = _Flight(job, worker)
        for other in self._flights.values():
            if other is not flight and get_address_host(other.worker) == get_address_host(worker):
                other.shared_machine = flight.shared_machine = True
        future.add_done_callback(self._landed.put)

    def wait(self) -> Finished | None:
        try:
            landed = self._landed.get(timeout=1)
        except Empty:
            return None
        finally:
            self._look()
        if isinstance(landed, Finished):
            self._refused -= 1
            return landed
        flight = self._flights.pop(landed)
        worker, value = self._result(landed)
        # A job that outlived its worker has run on another, at a time that is not known here.
        moved = worker != flight.worker and len(self._workers) > 1
        return Finished(flight.job, value, flight.shared_machine or moved)

    def gpu(self) -> bool | None:
        if not self.remote:
            return None
        from gnnxbench.harness.machine import has_gpu

        if not self._workers:
            warnings.warn("waiting for a worker to join the scheduler", stacklevel=1)
            self.client.wait_for_workers(1)
            self._look()
        asked = [self._submit(Job(has_gpu, limited=False), worker) for worker in self._workers]
        answers = [self._result(future)[1] for future in asked]
        for answer in answers:
            if isinstance(answer, Setback):
                raise InputError(f"a worker cannot run cells: {answer.reason}")
        return all(answers)

    def _look(self) -> None:
        if self.client.status != "running":
            raise ConnectionError("the Dask scheduler is gone. The same command goes on from here")
        self._workers = sorted(self.client.nthreads())

    def _submit(self, job: Job, worker: str) -> Future:
        from gnnxbench.harness.shipping import request, wrap

        where = {"workers": [worker], "allow_other_workers": True, "pure": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            for parcel in job.parcels:
                if parcel not in self._sent:
                    # A task, since scattered data would be lost with the worker that has it.
                    content = wrap(parcel.value, self.remote)
                    self._sent[parcel] = self.client.submit(bytes, content, **where)
            parcels = [self._sent[parcel] for parcel in job.parcels]
            asked = request(job, self.timeout, self.remote)
            return self.client.submit(_carry, self._run, asked, *parcels, **where)

    def _result(self, future: Future) -> tuple[str | None, Any]:
        try:
            worker, content = future.result()
        except KilledWorker:
            return None, Setback("failed", "each Dask worker that tried it died")
        except Exception as error:
            self._look()
            return None, Setback.of(error)
        return worker, pickle.loads(content)
