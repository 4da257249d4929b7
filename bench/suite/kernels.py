"""Time and peak memory of each kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gnnx_kernels import hard

from .catalogue import NAMES
from .measuring import DEVICES, Measured, Timed, require
from .operations import NODES, OPERATIONS, hard_inputs, hard_step, random_edges


class Kernel(Measured):
    param_names = ("operation", "channels", "device")
    params = (list(OPERATIONS), [16, 300], DEVICES)

    def prepare(self, operation: str, channels: int, device: str) -> Callable[[], Any]:
        call, _ = OPERATIONS[operation](random_edges().to(device), NODES, channels)
        call()  # The engine reuses an adjacency, so its indices are built outside the timing.
        return call


class HardSample(Measured):
    """A sample, the L0 term and their gradients."""

    param_names = ("law", "device")
    params = (NAMES["laws"], DEVICES)

    def prepare(self, law: str, device: str) -> Callable[[], Any]:
        require(law, hard.LAWS)
        return partial(hard_step, law, *hard_inputs(law, 90_000, device))


class HardGate(HardSample):
    """The test-time gate."""

    def prepare(self, law: str, device: str) -> Callable[[], Any]:
        require(law, hard.LAWS)
        a, b, _ = (tensor.detach() for tensor in hard_inputs(law, 20_000, device))
        return partial(hard.gate, law, a, b)


class HardCompiled(Timed):
    """At a size that is compiled. That takes seconds in each process, so one law stands for all."""

    param_names = ("device",)
    params = (DEVICES,)

    def prepare(self, device: str) -> Callable[[], Any]:
        call = partial(hard_step, "hard_kuma", *hard_inputs("hard_kuma", 1_000_000, device))
        call()
        return call
