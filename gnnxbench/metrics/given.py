"""A plain function as a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan
from typing import Any, ClassVar

import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options
from gnnxbench.engine import Probe
from gnnxbench.engine.copying import private_copy
from gnnxbench.engine.lending import lent, seeded
from gnnxbench.metrics.base import Case, Metric


@dataclass(frozen=True, kw_only=True)
class Function(Metric):
    """`function(model, data, explanation)`: one target's value, or None where it is undefined.

    It gets copies of the model and the data. Higher is better, unless the function has the
    attribute `higher_is_better = False`.
    """

    function: Callable[..., Any]

    best: ClassVar[float | None] = None

    @property
    def higher_is_better(self) -> bool:  # type: ignore[override]
        # A `functools.partial` hides the attributes of its function.
        inner = getattr(getattr(self.function, "func", None), "higher_is_better", True)
        return bool(getattr(self.function, "higher_is_better", inner))

    def __call__(self, probe: Probe, case: Case) -> Tensor:
        model, found = private_copy(probe.binding.runner.module), case.found()
        data = lent(probe.binding, found.targets.tolist(), truth=True)
        values = []
        for item, finite, own in zip(found, found.finite, data, strict=True):
            with seeded(probe.seed, f"metric/{item.target}"):
                values.append(_number(self.function(model, own, item)) if finite else nan)
        return torch.tensor(values, dtype=torch.float64)


def _number(value: Any) -> float:
    try:
        return nan if value is None else float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        shown = f"shape {list(value.shape)}" if hasattr(value, "shape") else repr(value)
        raise InputError(f"a metric must return one number or None, not {shown}") from None


def adopt(metric: Any) -> Any:
    """A function as a `Metric`. Anything else stays as it is."""
    plain = callable(metric) and not isinstance(metric, Options | type)
    return Function(function=metric) if plain else metric
