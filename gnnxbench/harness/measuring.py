"""Run metrics over stored explanations, batch by batch, and join what they return."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor, nn

from gnnxbench.core.errors import Unsupported
from gnnxbench.core.explanations import Explanations
from gnnxbench.engine import Binding, Room
from gnnxbench.engine.copying import private_copy
from gnnxbench.harness.packing import unpack
from gnnxbench.metrics.base import Curved, Metric, Pairs, Rerun


class Measured(NamedTuple):
    values: pd.DataFrame
    curves: dict[str, list[float]]  # means over the targets, of the metrics that have a curve


def measure(
    binding: Binding,
    found: Explanations,
    metrics: Mapping[str, Metric],
    seed: int,
    explain: Callable[[nn.Module, Any], Explanations] | None,
) -> Measured:
    for name, metric in metrics.items():
        metric.check(binding)
        if isinstance(metric, Rerun) and explain is None:
            raise Unsupported(
                f"{name} reruns the explainer, which these scores do not name; pass explainer="
            )
    defined = {name: metric for name, metric in metrics.items() if metric.defined(binding)}
    parts: dict[str, list[Any]] = {
        name: [] for name, metric in defined.items() if not isinstance(metric, Rerun)
    }
    room = Room(*map(any, zip(*(metrics[name].room for name in parts), strict=True)))
    start = 0
    for probe in binding.probes(binding.targets(found.targets), seed, room) if parts else ():
        case = unpack(probe, found, start, room.rim)
        for name, results in parts.items():
            result = metrics[name](probe, case)
            if isinstance(result, Pairs):
                result = result._replace(owner=result.owner + start)
            results.append([t.detach().cpu() for t in _tensors(result)])
        start += len(probe.field.targets)

    finite, curves = found.finite, {}
    table = torch.full((len(metrics), len(found)), torch.nan, dtype=torch.float64)
    for column, (name, metric) in zip(table, metrics.items(), strict=True):
        if name not in defined:
            continue
        if isinstance(metric, Rerun):
            assert explain is not None
            model = private_copy(binding.runner.module)
            column.copy_(metric.rerun(found, explain, model, binding.data, seed))
            continue
        joined = [torch.cat(each) for each in zip(*parts[name], strict=True)]
        if metric.pooled:
            pairs = Pairs(*(each[finite[joined[0]]] for each in joined))
            joined = [_shares(metric, pairs, len(found))]
        column.copy_(joined[0])
        if len(joined) > 1 and finite.any():
            curves[name] = joined[1][finite].mean(0).tolist()
    table[:, ~finite] = torch.nan
    index = pd.Index(found.targets.numpy(), name="target")
    return Measured(pd.DataFrame(table.T.numpy(), index=index, columns=list(metrics)), curves)


def _tensors(result: Tensor | Curved | Pairs) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else result


def _shares(metric: Metric, pairs: Pairs, count: int) -> Tensor:
    """The pooled value plus each target's influence on it (the infinitesimal jackknife).

    Their mean is that value, and their bootstrap is that of the value, to first order.
    """
    value, influence = metric.pool(pairs)
    present = torch.bincount(pairs.owner, minlength=count) > 0
    total = influence.new_zeros(count).scatter_add_(0, pairs.owner, influence)
    return (value + present.sum() * total).where(present, torch.nan)
