"""Time and peak memory of each kernel."""

from .operations import NODES, OPERATIONS, random_edges


class Kernel:
    param_names = ("operation", "channels")
    params = (list(OPERATIONS), [16, 300])

    def setup(self, operation: str, channels: int) -> None:
        self.call, _ = OPERATIONS[operation](random_edges(), NODES, channels)
        self.call()  # The engine reuses an adjacency, so its indices are built outside the timing.

    def time_call(self, operation: str, channels: int) -> None:
        self.call()

    def peakmem_call(self, operation: str, channels: int) -> None:
        self.call()
