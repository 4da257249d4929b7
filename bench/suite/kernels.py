"""Time and peak memory of each kernel."""

from gnnx_kernels import hard

from .operations import NODES, OPERATIONS, hard_inputs, hard_step, random_edges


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


class Hard:
    """The smaller size runs uncompiled and the larger one compiled."""

    param_names = ("law", "edges")
    params = (list(hard.LAWS), [90_000, 1_000_000])
    timeout = 300  # The first set-up compiles.

    def setup(self, law: str, edges: int) -> None:
        self.inputs = hard_inputs(law, edges)
        hard_step(law, *self.inputs)

    def time_step(self, law: str, edges: int) -> None:
        hard_step(law, *self.inputs)

    def peakmem_step(self, law: str, edges: int) -> None:
        hard_step(law, *self.inputs)


class HardGate:
    param_names = ("law", "edges")
    params = (list(hard.LAWS), [2_000, 90_000])

    def setup(self, law: str, edges: int) -> None:
        self.a, self.b, _ = (tensor.detach() for tensor in hard_inputs(law, edges))

    def time_gate(self, law: str, edges: int) -> None:
        hard.gate(law, self.a, self.b)
