"""Sorting. On a CPU, NumPy does it with vector instructions, and several times as fast."""

import numpy as np
import torch
from torch import Tensor

_FEW = 256  # below so many keys, torch's one call is faster


def sort(keys: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    """As `keys.sort(stable=True)`, for [n] int64 keys from 0 to below `bound`."""
    count = keys.shape[0]
    bits = count.bit_length()
    if count < _FEW or not keys.is_cpu or bound.bit_length() + bits > 63:
        return keys.sort(stable=True)
    # Only its unstable sort is so fast, so each key carries its position.
    packed = keys.numpy() << bits
    packed |= np.arange(count)
    packed.sort()
    order = packed & (2**bits - 1)
    packed >>= bits
    return torch.from_numpy(packed), torch.from_numpy(order)


def order(keys: Tensor) -> Tensor:
    """As `keys.argsort()`: equal keys come in any order."""
    if keys.shape[0] < _FEW or not keys.is_cpu:
        return keys.argsort()
    return torch.from_numpy(keys.numpy().argsort())


def falling(scores: Tensor, group: Tensor, groups: int) -> Tensor:
    """The stable order by `group`, which is below `groups`, and then by falling score."""
    if scores.dtype != torch.float32 or scores.shape[0] < _FEW:
        by_score = scores.argsort(descending=True, stable=True)
        return by_score[sort(group[by_score], groups)[1]]
    # A float's bits rise with its size. Adding 0 makes -0 equal to 0; NaN is the largest.
    scores = scores.detach()
    bits = (scores + 0.0).where(scores == scores, torch.nan).view(torch.int32)
    rising = bits ^ ((bits >> 31) & (2**31 - 1))
    return sort((group << 32).add_(2**31 - 1).sub_(rising), groups << 32)[1]
