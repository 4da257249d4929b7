"""Costly functions of rows, computed only for the rows that differ from the variant before."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

WORTH_SHARE = 0.6  # of the rows; where more of them change, all are computed
PATIENCE = 4  # passes in a row without a gain, after which it stops looking


def worth_comparing(before: int, after: int) -> bool:
    """Whether a dense layer of these widths costs more than comparing and copying its rows."""
    return before * after > 70 * (before + after)


def usual_count(rows: int) -> int:
    """`rows`, rounded up. Each new number costs the matrix library a millisecond of set-up."""
    return rows + -rows % 2 ** max(0, rows.bit_length() - 4)


class Recent:
    """Functions of one value. Nested masks, such as fidelity's, change few of its rows a step."""

    def __init__(self, functions: list[Callable[[Tensor], Tensor]]) -> None:
        self.functions = functions
        self._x: Tensor | None = None
        self._last: list[Tensor] = []
        self._patience = PATIENCE

    @property
    def useful(self) -> bool:
        return self._patience > 0

    def __call__(self, x: Tensor) -> list[Tensor]:
        """Each function applied to x, [rows, V, C]."""
        rows, variants, _ = x.shape
        changed = x.new_ones(rows, variants, dtype=torch.bool)
        changed[:, 1:] = _differ(x[:, 1:], x[:, :-1])
        if self._x is not None:
            changed[:, 0] = _differ(x[:, 0], self._x)
        which = changed.flatten().nonzero().flatten()
        if len(which) > WORTH_SHARE * changed.numel():
            self._patience -= 1
            outputs = [function(x) for function in self.functions]
            self._last = [each[:, -1].clone() for each in outputs]
        else:
            self._patience = PATIENCE
            outputs = self._update(x, changed, which)
        self._x = x[:, -1]
        return outputs

    def _update(self, x: Tensor, changed: Tensor, which: Tensor) -> list[Tensor]:
        rows, variants, _ = x.shape
        spare = usual_count(len(which)) - len(which)
        padded = x.flatten(0, 1).index_select(0, F.pad(which, (0, spare)))
        news = [function(padded)[: len(which)] for function in self.functions]
        pairs = zip(
            self._last or [new.new_empty(rows, new.size(1)) for new in news], news, strict=True
        )
        if variants == 1:
            return [last.index_copy_(0, which, new).clone()[:, None] for last, new in pairs]
        # Each variant takes the newest version of its row, from the last pass or from this one.
        place = changed.flatten().cumsum(0).view(rows, variants) + (rows - 1)
        place = place.where(changed, torch.arange(rows)[:, None]).cummax(1).values
        outputs = [F.embedding(place, torch.cat(pair)) for pair in pairs]
        self._last = [each[:, -1].clone() for each in outputs]
        return outputs


def _differ(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).abs_().sum(-1) != 0  # four times as fast as `(a != b).any(-1)`
