"""The node tasks of Sanchez-Lengeling et al. (2020): attribution on four architectures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import nan
from typing import Literal

import pandas as pd
from pydantic import PositiveInt

from gnnxbench.report.schema import Row
from gnnxbench.studies.base import Comparison, Finding, measured
from gnnxbench.studies.experiment import Experiment, TableStudy, leaders, number

DATASETS = {"BA-Shapes": "ba_shapes", "BA-Community": "ba_community", "Tree-Grid": "tree_grid"}
_SIZES = "widths=50-50-50,concat=false"
_BLOCKS = f"{_SIZES},features=given,lr=0.0003,epochs=300,dropout=0,weight_decay=0"
# The paper's GCN and GAT are its own variants. These two train as they do on each dataset.
MODELS = {
    "gcn": f"gcn:{_SIZES}",
    "mpnn": f"mpnn:{_BLOCKS}",
    "graphnets": f"graphnets:{_BLOCKS}",
    "gat": f"gat:{_SIZES}",
}
# For each of DATASETS, one column for each of MODELS.
TABLE = {
    "Random": (0.27, 0.27, 0.27, 0.27, 0.38, 0.38, 0.38, 0.38, 0.62, 0.62, 0.62, 0.62),
    "GradInput": (0.58, 0.64, 0.39, 0.72, 0.52, 0.51, 0.5, 0.5, 0.65, 0.71, 0.66, 0.67),
    "SmoothGrad": (0.58, 0.64, 0.39, 0.72, 0.52, 0.51, 0.51, 0.49, 0.65, 0.71, 0.66, 0.67),
    "GradCAM-last": (0.79, 0.84, 0.86, 0.8, 0.7, 0.67, 0.68, 0.61, 0.7, 0.77, 0.81, 0.7),
    "GradCAM-all": (0.67, 0.78, 0.65, 0.76, 0.67, 0.71, 0.73, 0.57, 0.68, 0.7, 0.67, 0.68),
    "IG": (nan, nan, nan, nan, 0.81, 0.75, 0.72, 0.62, nan, nan, nan, nan),
    "Attention": (nan, nan, nan, 0.5, nan, nan, nan, 0.5, nan, nan, nan, 0.49),
}
AUROC = "auroc:over=nodes"


def published(title: str, model: str, method: str) -> float:
    return TABLE[method][list(product(DATASETS, MODELS)).index((title, model))]


@dataclass(frozen=True, kw_only=True)
class Architectures(TableStudy):
    dataset: Literal["all", "ba_shapes", "ba_community", "tree_grid"] = "all"
    model: Literal["all", "gcn", "mpnn", "graphnets", "gat"] = "all"
    targets: PositiveInt = 100
    # The paper has 100 and 200. On graphnets, each one of each target is a pass over the graph.
    samples: PositiveInt = 25  # of SmoothGrad
    steps: PositiveInt = 50  # of integrated gradients

    caption = (
        "The mean over targets of the AUROC of signed node scores, within the field. The published "
        "random row is far from 0.5, so its table is on another scale: compare orders, not values."
    )

    def experiments(self) -> Iterator[Experiment]:
        methods = {
            "Random": "random",
            "GradInput": "grad_input:reduce=sum",
            "SmoothGrad": f"smoothgrad:reduce=sum,samples={self.samples}",
            "GradCAM-last": "gradcam:form=last",
            "GradCAM-all": "gradcam:form=all",
            "IG": f"integrated_gradients:reduce=sum,steps={self.steps}",
            "Attention": "avg_attention",
        }
        for (title, dataset), (name, model) in product(DATASETS.items(), MODELS.items()):
            if self.dataset in ("all", dataset) and self.model in ("all", name):
                own = {
                    key: spec for key, spec in methods.items() if published(title, name, key) > 0
                }
                yield Experiment(title, dataset, model, own, [AUROC], self.targets)

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        values = pd.DataFrame(
            {"setting": one.title, "model": one.architecture, "method": method}
            | {"published": published(one.title, one.architecture, method)}
            | measured(row, AUROC)
            | {"accuracy": number(row.model_accuracy)}
            for one in self.experiments()
            for method, row in one.rows(rows)
        )
        return Comparison(values, list(_findings(values.dropna(subset="ours"))))


def _findings(values: pd.DataFrame) -> Iterator[Finding]:
    if values.empty:
        return
    best = pd.Series([method for _, method in leaders(values, ["setting", "model"])])
    yield Finding(
        "GradCAM-last leads in 8 of the 12 columns, IG in 3 and GradCAM-all in 1",
        f"of {len(best)} columns: "
        + ", ".join(f"{method} {count}" for method, count in best.value_counts().items()),
    )
    attention = values[values["method"] == "Attention"]
    if len(attention):
        yield Finding(
            "Averaged attention scores 0.5 on every dataset",
            "; ".join(f"{line.setting} {line.ours:.2f}" for line in attention.itertuples()),
        )
