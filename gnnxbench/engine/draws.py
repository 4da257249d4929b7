"""Random numbers that are a hash of seed, stream, target, element and draw.

So they do not depend on the batch, the chunk size, the device or the global random state.
"""

from hashlib import blake2b

import torch
from torch import Tensor

from gnnxbench.engine.field import Field, Over

# SplitMix64's constants (Steele, Lea and Flood 2014), as signed integers.
_STEP = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))

FIRST = slice(0, 1)


def stream_key(seed: int, stream: str) -> int:
    return int.from_bytes(blake2b(f"{seed}/{stream}".encode(), digest_size=8).digest()) >> 1


def _mix(z: Tensor) -> Tensor:
    """Scramble `z` in place. The high bits of the result are the good ones."""
    for shift, factor in _ROUNDS:
        z ^= (z >> shift).bitwise_and_(2 ** (64 - shift) - 1)
        z *= factor
    return z


def is_symmetric(source: Tensor, receiver: Tensor) -> bool:
    """Whether each edge has its reverse, by a hash that needs no sort."""
    there, back = (_mix(a * _STEP + b).sum() for a, b in ((source, receiver), (receiver, source)))
    return bool(there == back)


class Draws:
    """One stream of draws for the nodes or edges of a field."""

    def __init__(self, field: Field, seed: int, stream: str, over: Over) -> None:
        keys = _mix(field.targets * _STEP + stream_key(seed, stream))
        nodes = field.ids("nodes") * _STEP
        self.keys = _mix(keys.index_select(0, field.node_owner) + nodes)
        if over == "edges":  # named by its ends, so that the order of the columns does not matter
            ends = self.keys.index_select(0, field.receiver) + nodes.index_select(0, field.source)
            self.keys = _mix(_mix(ends) + field.repeat)

    def integers(self, draws: slice, bits: int) -> Tensor:
        """[draws, elements] integers below 2 ** bits."""
        number = torch.arange(draws.start + 1, draws.stop + 1, device=self.keys.device)
        z = _mix(self.keys + number[:, None] * _STEP)
        return z.bitwise_right_shift_(64 - bits).bitwise_and_(2**bits - 1)

    def uniform(self, draws: slice = FIRST) -> Tensor:
        """[draws, elements] in float32, strictly between 0 and 1."""
        return self.integers(draws, 23).float().add_(0.5).mul_(2.0**-23)

    def normal(self, draws: slice = FIRST) -> Tensor:
        return torch.special.ndtri(self.uniform(draws))
