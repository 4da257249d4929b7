"""The table of Luo et al. (2020): how well edge scores find a motif, and how long they take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, Literal

import pandas as pd
from pydantic import PositiveInt

from gnnxbench.report.schema import Row
from gnnxbench.studies.base import Comparison, Finding, agreement, measured
from gnnxbench.studies.experiment import Experiment, TableStudy, leaders, number

DATASETS = {
    "BA-Shapes": "ba_shapes",
    "BA-Community": "ba_community",
    "Tree-Cycles": "tree_cycles",
    "Tree-Grid": "tree_grid",
    "BA-2Motifs": "ba_2motifs",
    "Mutagenicity": "mutagenicity",  # the paper's "MUTAG"
}
# One column for each of DATASETS.
TABLE = {
    "GRAD": (0.882, 0.750, 0.905, 0.612, 0.717, 0.783),
    "ATT": (0.815, 0.739, 0.824, 0.667, 0.674, 0.765),
    "Gradient": (nan, nan, nan, nan, 0.773, 0.653),
    "GNNExplainer": (0.925, 0.836, 0.948, 0.875, 0.742, 0.727),
    "PGExplainer": (0.963, 0.945, 0.987, 0.907, 0.926, 0.873),
}
# For one target. The seminar's copy of the table ends before the last column.
MILLISECONDS = {
    "GNNExplainer": (650.60, 696.61, 690.13, 713.40, 934.72, nan),
    "PGExplainer": (10.92, 24.07, 6.36, 6.72, 80.13, nan),
}
AUROC = "auroc:pooled=true,own=false,candidates=induced,symmetric=true"

# From the authors' code.
_NAMES = ("edge_size", "edge_ent", "epochs", "lr", "temp_start", "temp_end")
_PGEXPLAINER = {
    "BA-Shapes": (0.05, 1, 10, 0.003, 1, 0.05),
    "BA-Community": (0.05, 1, 20, 0.003, 5, 5),
    "Tree-Cycles": (0.0001, 0.01, 20, 0.003, 5, 5),
    "Tree-Grid": (0.01, 1, 30, 0.01, 5, 5),
    "BA-2Motifs": (0.03, 0.01, 20, 0.005, 1, 1),
    "Mutagenicity": (0.005, 1, 20, 0.0003, 5, 5),
}
_FURTHER: dict[str, dict[str, Any]] = {
    "BA-Community": {"noise": False},
    "BA-2Motifs": {"everywhere": True},
    # The authors take a step for each of 1,015 graphs, which would be most of this study's time.
    "Mutagenicity": {"batch": 1, "examples": 200},
}
_ON_NODES = list(DATASETS)[:4]
# The published targets all lie in motifs. This is the sample that `gnnxbench.fit` draws by default.
ANY_NODES = {"everywhere": True, "examples": 200}


def pgexplainer(title: str, **changes: Any) -> str:
    """The published settings. Unless they say otherwise, an epoch is one step over all targets."""
    options = {"form": "authors", "symmetric": True, "rim": True, "batch": 1000, "examples": 1000}
    options |= dict(zip(_NAMES, _PGEXPLAINER[title], strict=True))
    options |= _FURTHER.get(title, {}) | changes
    return "pgexplainer:" + ",".join(f"{name}={value}".lower() for name, value in options.items())


@dataclass(frozen=True, kw_only=True)
class MotifAccuracy(TableStudy):
    dataset: Literal[
        "all", "ba_shapes", "ba_community", "tree_cycles", "tree_grid", "ba_2motifs", "mutagenicity"
    ] = "all"
    seeds: PositiveInt = 5

    caption = (
        "One AUROC over all targets' induced edges, with both directions summed. ATT explains a "
        "gat, and the others the published gcn. The published times are from other hardware, and "
        "ours are of a batch, divided by its targets."
    )

    def experiments(self) -> Iterator[Experiment]:
        for title, name in DATASETS.items():
            if self.dataset not in ("all", name):
                continue
            methods = {
                "GRAD": "gradients:over=edges",
                "Gradient": "gradients",
                "GNNExplainer": "gnnexplainer:symmetric=true,lr=0.1",
                "PGExplainer": pgexplainer(title),
            }
            if title in _ON_NODES:
                methods["PGExplainer, any nodes"] = pgexplainer(title, **ANY_NODES)
            methods["Random"] = "random"
            dataset = f"{name}:candidates=pgexplainer"
            yield Experiment(title, dataset, "gcn", methods, [AUROC])
            yield Experiment(title, dataset, "gat", {"ATT": "avg_attention"}, [AUROC])

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        values = pd.DataFrame(
            _line(one.title, method, row)
            for one in self.experiments()
            for method, row in one.rows(rows)
        )
        return Comparison(values, list(_findings(values.dropna(subset="ours"))))


def _line(title: str, method: str, row: Row) -> dict[str, Any]:
    column = list(DATASETS).index(title)
    published, took = (
        each[method][column] if method in each else nan for each in (TABLE, MILLISECONDS)
    )
    return {
        "setting": title,
        "method": method,
        "published": published,
        **measured(row, AUROC),
        "published ms": took,
        "our ms": 1e3 * number(row.seconds_per_target),
        "fit s": number(row.fit_seconds),
        "accuracy": number(row.model_accuracy),
    }


def _findings(values: pd.DataFrame) -> Iterator[Finding]:
    if values.empty:
        return
    yield agreement("the table", values)
    yield Finding(
        "PGExplainer is the most accurate on every dataset",
        "the best: " + "; ".join(f"{key} {best}" for (key,), best in leaders(values, ["setting"])),
    )
    times = values.pivot(index="setting", columns="method", values="our ms")
    times = times.reindex(values["setting"].unique(), columns=list(MILLISECONDS)).dropna()
    yield Finding(
        "Once fitted, it explains 12 to 108 times as fast as GNNExplainer",
        "; ".join(f"{key} {slow / fast:.0f} times" for key, slow, fast in times.itertuples()),
    )
