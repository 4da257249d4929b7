"""The functions that `gnnxbench` exports."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from gnnxbench.datasets.files import Files
from gnnxbench.engine.gates import Gated
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.learned import Learned
from gnnxbench.harness.bound import Bound, Explanations, MetricSpecs
from gnnxbench.harness.plan import Axis, Plan
from gnnxbench.models.kedge import KEdge, KNode
from gnnxbench.report.benchmark import Watcher, benchmark
from gnnxbench.report.frame import to_frame

__all__ = [
    "Explanations",
    "Gated",
    "KEdge",
    "KNode",
    "Learned",
    "bind",
    "explain",
    "fit",
    "run",
    "score",
]


def bind(model: nn.Module, data: Any, **options: Any) -> Bound:
    """Copy and trace `model` and index `data` once, for repeated `.explain` and `.score` calls.

    `data` is one `Data`, whose nodes are the targets, or a dataset or list of graphs. Options:

    - `mode`, `return_type`: what the output means, as in PyG. Needed for one output column, or
      where `y` is float or has several columns. `column` picks one of several tasks.
    - `memory`: the budget for intermediate results, in bytes or as in "2GiB". By default 512MiB.
    - `fuse=False`: run the model as it is, even where it could be fused.
    """
    return Bound(model, data, **options)


def explain(
    model: nn.Module,
    data: Any,
    explainer: str | Explainer | Callable[..., Any],
    targets: Any = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Explanations:
    """Explain the model's predictions for `targets`, or for every node or graph.

    `explainer` is a spec, a configured object, or a function `(model, data, target) -> scores`.
    `options` are those of `bind`.
    """
    return bind(model, data, **options).explain(explainer, targets, seed=seed)


def score(
    model: nn.Module,
    data: Any,
    explanations: Explanations,
    metrics: MetricSpecs,
    *,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """One row for each target and one column for each metric, with NaN where it is undefined.

    `options` are those of `bind`.
    """
    return bind(model, data, **options).score(explanations, metrics, seed=seed)


def fit(
    model: nn.Module,
    data: Any,
    explainer: str | Explainer,
    targets: Any = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Learned:
    """Fit a learned explainer on a sample of `targets`, or of all nodes or graphs.

    The result takes the place of a spec in `explain`, also on other graphs, and has `.save(path)`.
    `options` are those of `bind`.
    """
    return bind(model, data, **options).fit(explainer, targets, seed=seed)


def run(
    datasets: Axis = None,
    models: Axis = None,
    explainers: Axis = None,
    metrics: Axis = None,
    *,
    targets: int | None = None,
    seeds: int = 1,
    devices: str | Iterable[str] | None = None,
    quick: bool = False,
    data_dir: str | Path | None = None,
    offline: bool = False,
    out: str | Path = "results",
) -> pd.DataFrame:
    """Train each model on each dataset, explain it with each explainer, and score the results.

    The first four arguments each take a spec, a configured object, or a list of them. One that is
    left out means `"all"`, which for `models` is each dataset's published model and a `gat`.
    `random` always runs. The other arguments are the options of `gnnxbench run`: `targets` and
    `seeds` are counts, and `devices` defaults to every device present.

    Each cell is stored in the folder `out` as it finishes, beside `leaderboard.json`. The result
    is the leaderboard of every cell stored there, with each metric's mean under the metric's
    name. A cell that fails is a row with a `status` and a `reason`; bad arguments raise
    `InputError` before any work.
    """
    plan = Plan.make(
        datasets,
        models,
        explainers,
        metrics,
        targets=targets,
        seeds=seeds,
        devices=devices,
        quick=quick,
    )
    files = Files.from_environment(None if data_dir is None else Path(data_dir), offline)
    return to_frame(benchmark(plan, files, Path(out).expanduser(), Watcher()))
