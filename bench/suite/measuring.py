"""What every benchmark shares: its devices, its clock, and its measure of memory."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from asv_runner.benchmarks.mark import SkipNotImplemented
from torch.autograd.profiler import MEMORY_EVENT_NAME, profile

DEVICES = ["cpu", "cuda"]

_SCHEDULER = Path("/proc/thread-self/schedstat")


def _queued() -> float:
    """Seconds that this thread has waited for a core. Only Linux tells."""
    return int(_SCHEDULER.read_text().split()[1]) / 1e9 if _SCHEDULER.exists() else 0.0


def clock() -> float:
    """Wall time, less what other processes took. Unlike CPU time, it sees a sleep or a GPU."""
    while True:
        queued, now = _queued(), time.perf_counter()
        if queued == _queued():  # or else the thread lost its core between the two readings
            return now - queued


def peak_bytes(call: Callable[[], object], device: str) -> int:
    """The most that the call's own tensors hold at once.

    asv's `peakmem` is that of the process, in which torch itself would hide any change.
    """
    with profile(profile_memory=True) as profiler:
        call()
    changes = [
        event
        for event in profiler.kineto_results.events()
        if event.name() == MEMORY_EVENT_NAME and event.device_type().name.lower() == device
    ]
    changes.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in changes), initial=0))


def require(name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise SkipNotImplemented(f"this commit has no {name}")


def tracked(unit: str, kind: str = "track") -> Callable[[Any], Any]:
    def mark(function: Any) -> Any:
        function.unit, function.type = unit, kind
        return function

    return mark


class Timed(ABC):
    """The time of one call. The last parameter is the device."""

    # asv hides results of other versions. Raise it in a subclass whose work changes.
    version = "1"
    timeout = 300
    timer = staticmethod(clock)
    rounds, number = 1, 1
    warmup_time = 1e-9  # one call
    repeat = (2, 9, 0.05)  # the fewest samples, the most, and the seconds for them

    prepared: tuple[Any, ...] | None = None

    @abstractmethod
    def prepare(self, *params: Any) -> Callable[[], Any]:
        """The call, or `SkipNotImplemented`."""

    def setup(self, *params: Any) -> None:
        if params[-1] == "cuda" and not torch.cuda.is_available():
            raise SkipNotImplemented("there is no GPU")
        if params != self.prepared:  # asv sets up again before each sample
            torch.manual_seed(0)
            self.call, self.prepared = self.prepare(*params), params
            self.synchronize = torch.get_device_module(params[-1]).synchronize
            self.synchronize()

    def time_call(self, *params: Any) -> None:
        self.call()
        self.synchronize()


class Measured(Timed):
    """Its peak memory too."""

    @tracked("bytes", "peakmemory")
    def track_peak_memory(self, *params: Any) -> int:
        return peak_bytes(self.call, params[-1])
