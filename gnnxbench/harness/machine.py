"""The devices present, and the time and memory that a piece of work takes on one."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from threading import Event, Thread
from time import perf_counter
from typing import TypeVar

import psutil
import torch

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import unknown
from gnnxbench.harness.cell import Environment

T = TypeVar("T")

_SAMPLE_SECONDS = 0.005
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def has_gpu() -> bool:
    return torch.cuda.is_available()


def devices(names: Iterable[str], gpu: bool | None = None) -> list[str]:
    """The distinct devices that `names` stand for. `gpu` is whether remote workers have one."""
    present = ["cpu", "cuda"] if (has_gpu() if gpu is None else gpu) else ["cpu"]
    meanings = {"auto": present[-1:], "cpu": ["cpu"], "cuda": ["cuda"], "all": present}
    chosen = []
    for name in map(str, names):
        if name not in meanings:
            raise unknown("device", name, meanings)
        chosen += meanings[name]
    if not set(chosen) <= set(present):
        who = f"torch {torch.__version__}" if gpu is None else "a worker"
        raise InputError(
            f"device 'cuda' was asked for, but {who} finds no GPU. "
            "Use device 'cpu', or 'auto' to take a GPU only where there is one"
        )
    return list(dict.fromkeys(chosen))


def environment() -> Environment:
    return _environment(torch.get_num_threads())


@cache
def _environment(threads: int) -> Environment:
    return Environment(
        gnnxbench=version("gnnxbench"),
        python=platform.python_version(),
        torch=str(torch.__version__),
        torch_geometric=version("torch_geometric"),
        cpu=torch.cpu.get_capabilities()["cpu_name"],
        gpu=torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        threads=threads,
    )


@dataclass
class Cost:
    seconds: float = 0.0
    peak_bytes: int = 0  # above what was in use when the work began


def measure(work: Callable[[], T], device: str) -> tuple[T, Cost]:
    cost = Cost()
    with (_device_memory if device == "cuda" else _resident_memory)(cost):
        synchronize = torch.get_device_module(device).synchronize
        synchronize()
        start = perf_counter()
        value = work()
        synchronize()
        cost.seconds = perf_counter() - start
    return value, cost


@contextmanager
def _device_memory(cost: Cost) -> Iterator[None]:
    # Blocks cached by earlier work would spare this work its allocations.
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    yield
    cost.peak_bytes = torch.cuda.max_memory_allocated() - before


@contextmanager
def _resident_memory(cost: Cost) -> Iterator[None]:
    # Sampled, since the system's own high-water mark covers the whole life of the process, and
    # resetting it would falsify what `time -v` or a job scheduler reports.
    if _GLIBC:
        # Pages that earlier work freed would hide this work's memory, and spare it page faults.
        _GLIBC.malloc_trim(0)
    process, done = psutil.Process(), Event()
    before = process.memory_info().rss

    def sample() -> None:
        cost.peak_bytes = max(cost.peak_bytes, process.memory_info().rss - before)

    def watch() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            sample()

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    sample()
