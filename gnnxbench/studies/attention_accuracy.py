"""The accuracy table of Shin et al. (2025): ten methods against the ground truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from matplotlib.figure import Figure
from pydantic import PositiveInt

from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.harness.cell import Cell
from gnnxbench.harness.store import Store
from gnnxbench.report.schema import Row
from gnnxbench.studies import infection_case
from gnnxbench.studies.base import Comparison, Finding, agreement, measured
from gnnxbench.studies.experiment import Experiment, TableStudy, leaders, mean, number
from gnnxbench.studies.seminar import network

# The authors' settings of the seven post-hoc methods are not known, so these are the defaults.
METHODS = {
    "GAtt": "gatt",
    "AvgAtt": "avg_attention",
    "SA": "gradients:over=edges",
    "GB": "guided_backprop:over=edges",
    "IG": "integrated_gradients:over=edges",
    "GNNEx": "gnnexplainer",
    "PGEx": "pgexplainer",
    "GM": "graphmask",
    "FDnX": "fastdnx",
    "Random": "random",
}
# One value for each of METHODS.
TABLE = {
    ("BA-Shapes", "gat"): "0.9591 0.7977 0.9563 0.6231 0.6231 0.8916 0.8289 0.5316 0.9917 0.4975",
    ("Infection", "gat"): "0.9976 0.8786 0.8237 0.8949 0.9472 0.9272 0.7173 0.6859 0.6574 0.4811",
    ("BA-Shapes", "gatv2"): "0.9617 0.7876 0.9626 0.5260 0.5232 0.9318 0.5000 0.5123 0.9923 0.4976",
    ("Infection", "gatv2"): "0.8628 0.4719 0.7711 0.7250 0.7849 0.7611 0.8178 0.5355 0.5059 0.5002",
}
PUBLISHED_AUROC = "auroc:pooled=true,own=false,candidates=induced_loops"
_OTHER_AUROCS = {"no loops": "auroc:pooled=true,own=false,candidates=induced", "field": "auroc"}
INFECTION = "infection:nodes=5000,probability=0.0004,infected=100"


@dataclass(frozen=True, kw_only=True)
class AttentionAccuracy(TableStudy):
    dataset: Literal["all", "ba_shapes", "infection"] = "all"
    model: Literal["all", "gat", "gatv2"] = "all"
    targets: PositiveInt = 5000  # That is every house node, and every node with a unique path.
    seeds: PositiveInt = 3

    caption = (
        "One AUROC over all targets' induced edges and self-loops. `no loops` leaves out the "
        "self-loops, which only the attention methods score. `field` is gnnxbench's convention: "
        "the mean of each target's AUROC over its field."
    )

    def experiments(self) -> Iterator[Experiment]:
        metrics = [PUBLISHED_AUROC, *_OTHER_AUROCS.values()]
        for title, name in TABLE:
            dataset, model = (
                ("ba_shapes:variant=gatt", network(name, 3, 16, 0.01, 1000))
                if title == "BA-Shapes"
                else (INFECTION, network(name, 3, 8, 0.005, 500) + ",bias=false")
            )
            if self.dataset in ("all", dataset.partition(":")[0]) and self.model in ("all", name):
                yield Experiment(title, dataset, model, METHODS, metrics, self.targets)

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        values = pd.DataFrame(
            {"setting": f"{one.title}, {one.architecture}", "method": method}
            | {"published": float(value)}
            | measured(row, PUBLISHED_AUROC)
            | {name: mean(row, metric) for name, metric in _OTHER_AUROCS.items()}
            | {"accuracy": number(row.model_accuracy)}
            for one in self.experiments()
            for (method, row), value in zip(
                one.rows(rows), TABLE[one.title, one.architecture].split(), strict=True
            )
        )
        return Comparison(values, list(_findings(values.dropna(subset="ours"))))

    def pictures(self, cells: Sequence[Cell], store: Store, files: Files) -> dict[str, Figure]:
        """Of the first model, and the first seed."""
        own = [cell for cell in cells if cell.dataset.spec == INFECTION and cell.seed == 0]
        found = {
            method: explanations
            for method in ("GAtt", "AvgAtt")
            for cell in own
            if (cell.model, cell.explainer.spec) == (own[0].model, METHODS[method])
            and (explanations := store.explanations(cell))
        }
        if not found:
            return {}
        data = DATASETS.create(INFECTION).load(files).data
        return {"attention_accuracy": infection_case.draw(data, found)}


def _findings(values: pd.DataFrame) -> Iterator[Finding]:
    if values.empty:
        return
    yield agreement("the accuracy table", values)
    yield Finding(
        "GAtt beats all nine baselines. In its own table FastDnX leads on BA-Shapes",
        "the best: " + "; ".join(f"{key} {best}" for (key,), best in leaders(values, ["setting"])),
    )
    table = values.pivot(index="setting", columns="method", values="ours")
    gaps = table.reindex(columns=["AvgAtt", "GAtt"]).diff(axis=1)["GAtt"].dropna()
    yield Finding(
        "GAtt is above AvgAtt, by 0.12 to 0.39",
        "GAtt less AvgAtt: " + "; ".join(f"{key} {gap:+.2f}" for key, gap in gaps.items()),
    )
