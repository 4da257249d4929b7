"""The functions that `gnnxbench` exports."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from gnnxbench.core import explanations
from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import unknown
from gnnxbench.datasets.base import Dataset
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.own import Given, as_source, from_frames
from gnnxbench.engine.gates import Gated
from gnnxbench.engine.head import Head, Mode, ReturnType
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.learned import Learned
from gnnxbench.harness.algorithm import Algorithm
from gnnxbench.harness.axes import Axis
from gnnxbench.harness.bound import Bound, Explanations, MetricSpecs
from gnnxbench.harness.own import DATASET
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.pools import Workers
from gnnxbench.harness.store import Store
from gnnxbench.models.kedge import KEdge, KNode
from gnnxbench.report import board
from gnnxbench.report.benchmark import Watcher, benchmark
from gnnxbench.report.frame import to_frame

__all__ = [
    "Algorithm",
    "Explanations",
    "Gated",
    "KEdge",
    "KNode",
    "Learned",
    "as_source",
    "bind",
    "explain",
    "fit",
    "from_frames",
    "load",
    "run",
    "score",
    "stored",
]


def load(dataset: Any, *, data_dir: str | Path | None = None, offline: bool = False) -> Dataset:
    """The dataset that a run reads for this spec, such as `"csv:edges=e.csv,nodes=n.csv"`.

    `explain`, `score` and `run` take it as their data. `.data` is the `Data`, or the list of them;
    `.train`, `.val` and `.test` are the split; `.named(table)` puts your ids into results.
    """
    return DATASET.take(dataset).load(_files(data_dir, offline))


def _files(data_dir: str | Path | None, offline: bool) -> Files:
    return Files.from_environment(None if data_dir is None else Path(data_dir), offline)


def bind(model: nn.Module, data: Any, **options: Any) -> Bound:
    """Copy and trace `model` and index `data` once, for repeated `.explain` and `.score` calls.

    `data` is one `Data`, whose nodes are the targets, a dataset or list of graphs, or what `load`
    returns. Options:

    - `mode`, `return_type`: what the output means, as in PyG. Needed for one output column, or
      where `y` is float or has several columns. `column` picks one of several tasks.
    - `memory`: the budget for intermediate results, in bytes or as in "2GiB". By default 512MiB.
    - `fuse=False`: run the model as it is, even where it could be fused.
    """
    if isinstance(data, str | Path):
        raise InputError(f"data must be loaded first, as by gnnxbench.load({str(data)!r})")
    loaded = data.dataset if isinstance(data, Given) else data
    return Bound(model, loaded.data if isinstance(loaded, Dataset) else data, **options)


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
    mode: Mode | None = None,
    return_type: ReturnType | None = None,
    column: int | None = None,
    memory: int | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> pd.DataFrame:
    """Train each model on each dataset, explain it with each explainer, and score the results.

    The first four arguments each take a spec, a configured object or one of your own; a list of
    those; or a dict that names them. One that is left out means `"all"`, which for `models` is each
    dataset's published model and a `gat`. `random` always runs. Your own are:

    - a `Data`, a PyG dataset or list of graphs, or DataFrames as `(edges, nodes)`;
    - a trained `nn.Module`, which is copied and never trained. `mode`, `return_type` and `column`
      say what its output means, as in `bind`;
    - a function or a class as an explainer or a metric, or one of PyG's explainers.

    The other arguments are the options of `gnnxbench run`: `targets` and `seeds` are counts, and
    `devices` defaults to every device present. Cells run in this process, unless `jobs`,
    `scheduler` or `timeout` is given.

    Each cell is stored in the folder `out` as it finishes, beside `leaderboard.json` and, at the
    end, `report.html`. The result is the leaderboard of every cell stored there, this call's tables
    first, with each metric's mean under the metric's name. A cell that fails is a row with a
    `status` and a `reason`; bad arguments raise `InputError` before any work.
    """
    head = Head(mode=mode, return_type=return_type, column=column)
    files = _files(data_dir, offline)
    with Workers(jobs=jobs, scheduler=scheduler, timeout=timeout).open() as pool:
        sizes: dict[str, Any] = {"targets": targets, "seeds": seeds, "quick": quick}
        axes = datasets, models, explainers, metrics
        plan = Plan.make(*axes, **sizes, devices=devices, memory=memory, head=head, gpu=pool.gpu)
        return to_frame(benchmark(plan, files, Path(out).expanduser(), Watcher(), pool))


def stored(
    out: str | Path,
    explainer: str,
    *,
    dataset: str | None = None,
    model: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> explanations.Explanations:
    """The explanations that a run stored in the folder `out`, by the names of their row.

    Where several tables have those names, as after a run with other targets, the latest counts.
    """
    store = Store(Path(out).expanduser())
    latest = {
        (cell.explainer.spec, cell.dataset.spec, cell.model, cell.seed, cell.device): cell
        for cell in board.stored(store)
        if cell.result
    }
    asked = {"explainer": explainer, "dataset": dataset, "model": model, "seed": seed}
    for position, (what, name) in enumerate((asked | {"device": device}).items()):
        known = list(dict.fromkeys(str(key[position]) for key in latest))
        if name is None and known[1:]:
            raise InputError(f"say which {what} you mean: {', '.join(known)}")
        latest = {key: one for key, one in latest.items() if name in (None, key[position])}
        if not latest:
            raise unknown(f"stored {what}", str(name), known)
    (cell,) = latest.values()
    if (found := store.explanations(cell)) is None:
        raise InputError(f"{out} holds no explanations of that cell; run it into another folder")
    return found
