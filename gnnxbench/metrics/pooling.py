"""Statistics of pairs from all targets, each with its derivative in the weight of every pair."""

import torch
from torch import Tensor


def pearson(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    # Less their first value, constants are exactly 0, and so have no correlation.
    x, y = (each.double() - each[:1].double() for each in (x, y))
    x, y = (each - each.mean() for each in (x, y))
    x, y = (each / each.square().mean().sqrt() for each in (x, y))
    r = (x * y).mean()
    return r, (x * y - r * (x * x + y * y) / 2) / len(x)


def auroc(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """From each pair's share of wins over the other class (DeLong et al. 1988)."""
    distinct, group = torch.unique(scores, return_inverse=True)
    true, false = (
        torch.bincount(group[side], minlength=len(distinct)).double() for side in (labels, ~labels)
    )
    positives, negatives = true.sum(), false.sum()
    beats = (false.cumsum(0) - false / 2) / negatives
    beaten = 1 - (true.cumsum(0) - true / 2) / positives
    area = (true * beats).sum() / positives
    return area, torch.where(
        labels, (beats[group] - area) / positives, (beaten[group] - area) / negatives
    )
