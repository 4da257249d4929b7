"""Pieces of work, and what a place that runs them offers. Nothing here imports torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from traceback import format_exception
from typing import Any, Generic, NamedTuple, Protocol, TypeVar
from uuid import uuid4

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.core.references import place
from gnnxbench.harness.cell import Status

T = TypeVar("T")


@dataclass(eq=False)
class Parcel(Generic[T]):
    """What many jobs share. A worker gets it once, and keeps it while its jobs name it."""

    value: T
    key: str = field(default_factory=lambda: uuid4().hex)


@dataclass(eq=False)
class Job:
    """`call`, on the values of `parcels`."""

    call: Callable[..., Any]
    parcels: tuple[Parcel[Any], ...] = ()
    limited: bool = True  # by the run's timeout


class Setback(NamedTuple):
    """Why a job has no result."""

    status: Status
    reason: str
    traceback: str | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Setback":
        if isinstance(error, Unsupported):
            return cls("unsupported", str(error))
        trace = "".join(format_exception(error))
        if isinstance(error, InputError):
            return Refusal("failed", str(error), trace)
        cause = str(error) or ("out of memory" if isinstance(error, MemoryError) else "")
        reason = f"{type(error).__name__}: {cause}".removesuffix(": ")
        return cls("failed", reason + place(error), trace)


class Refusal(Setback):
    """The input was wrong."""


class Finished(NamedTuple):
    job: Job
    value: Any  # or a Setback
    shared_machine: bool = False


def attempt(call: Callable[..., T], *arguments: Any) -> T | Setback:
    try:
        return call(*arguments)
    except (Exception, SystemExit) as error:
        return Setback.of(error)


class Pool(Protocol):
    remote: bool  # its workers may lack this machine's files

    def has_room(self) -> bool: ...

    def start(self, job: Job) -> None: ...

    def wait(self) -> Finished | None:
        """The next job to finish. None after a while, since a worker may have joined."""

    def gpu(self) -> bool | None:
        """Whether every worker has one. None if they have what this process has."""
