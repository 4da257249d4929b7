"""Modular broadcasting along axis 1: group g of the result reads group g % G of an argument."""

import torch
from torch import Tensor


def count(first: Tensor, second: Tensor | None) -> int:
    """The number of groups that two arguments broadcast to."""
    if second is None:
        return first.shape[1]
    few, many = sorted((first.shape[1], second.shape[1]))
    if few == 0 or many % few:
        raise ValueError(f"{few} groups do not broadcast to {many}")
    return many


def tile(tensor: Tensor, groups: int) -> Tensor:
    """[n, G, ...] repeated to [n, groups, ...]."""
    rows, own, *rest = tensor.shape
    if own == groups:
        return tensor
    return tensor.unsqueeze(1).expand(rows, groups // own, own, *rest).flatten(1, 2)


def fold(tensor: Tensor, groups: int) -> Tensor:
    """[n, G, ...] summed to [n, groups, ...]: the adjoint of `tile`."""
    rows, own, *rest = tensor.shape
    if own == groups:
        return tensor
    return tensor.reshape(rows, own // groups, groups, *rest).sum(1)


def multiply(first: Tensor, second: Tensor) -> Tensor:
    """The product of [n, Ga] and [n, Gb], as a fresh contiguous tensor."""
    if first.shape[1] < second.shape[1]:
        first, second = second, first
    rows, many = first.shape
    few = second.shape[1]
    if few in (1, many):
        return (first * second).contiguous()
    product = torch.mul(first.reshape(rows, many // few, few), second.unsqueeze(1))
    return product.contiguous().resize_(rows, many)
