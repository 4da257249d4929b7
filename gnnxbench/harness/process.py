"""A worker process, which can be stopped wherever it hangs, and whose death spares the run."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Timer

import psutil

from gnnxbench.harness.jobs import Setback


@dataclass(frozen=True)
class Request:
    call: bytes
    keys: list[str]  # of its parcels
    timeout: float | None
    path: list[str]  # where the run finds modules
    threads: int  # the run's, since another count rounds differently
    code: str | None  # the hash of the run's gnnxbench, for a worker that has its own


class Process:
    """Starts when it is needed, and again after it has died."""

    def __init__(self, defaults: Mapping[str, str]) -> None:
        self.defaults = defaults  # of environment variables
        self._child: subprocess.Popen[bytes] | None = None
        self._held: list[str] = []

    def start(self) -> "subprocess.Popen[bytes]":
        if self._child is None:
            environment = {**self.defaults, **os.environ}
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))  # as ours
            # Dask sets this for its workers. It makes each large allocation a system call.
            environment.pop("MALLOC_TRIM_THRESHOLD_", None)
            self._held = []
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "gnnxbench.harness.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the run, which then stops its workers
            )
        return self._child

    def run(self, request: Request, parcels: Sequence[bytes]) -> bytes:
        """The pickled result. A death may be no fault of the job, so it gets a second try."""
        for _ in range(2):
            child, late = self.start(), Event()
            with suppress(EOFError, OSError, pickle.UnpicklingError, ValueError):
                return self._ask(child, request, parcels, late)
            stopped = self._child is not child
            self.stop()
            if late.is_set() or stopped:
                reason = f"timed out after {request.timeout:g} s" if late.is_set() else "stopped"
                return pickle.dumps(Setback("failed", reason))
        return pickle.dumps(Setback("failed", _cause(child.returncode)))

    def _ask(
        self,
        child: "subprocess.Popen[bytes]",
        request: Request,
        parcels: Sequence[bytes],
        late: Event,
    ) -> bytes:
        assert child.stdin
        assert child.stdout
        named = zip(request.keys, parcels, strict=True)
        pickle.dump((request, {k: part for k, part in named if k not in self._held}), child.stdin)
        child.stdin.flush()
        self._held = request.keys
        pickle.load(child.stdout)

        def expire() -> None:
            late.set()
            _kill(child)

        timer = Timer(request.timeout or 0, expire)
        try:
            if request.timeout:
                timer.start()
            return pickle.load(child.stdout)
        finally:
            timer.cancel()

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            _kill(child)
            with suppress(OSError), child:  # closes the pipes, and waits
                pass


def _kill(child: "subprocess.Popen[bytes]") -> None:
    """With the processes that it started, which would hold its pipe open."""
    family: list[psutil.Process] = []
    if child.poll() is None:
        with suppress(psutil.Error):
            family = psutil.Process(child.pid).children(recursive=True)
    child.kill()
    for member in family:
        with suppress(psutil.Error):
            member.kill()


def _cause(status: int) -> str:
    if status >= 0:
        return f"its process ended with status {status}, twice"
    name = signal.Signals(-status).name
    hint = ", as happens when it runs out of memory" if name == "SIGKILL" else ""
    return f"its process was killed by {name} twice{hint}"
