"""What the experiments of Nauen (2021) share: five settings, and the gated twins of each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import PositiveInt

from gnnxbench.harness.plan import Plan
from gnnxbench.report.schema import Row
from gnnxbench.studies.base import Study

# In the order of Table 6.
DISTRIBUTIONS = (
    "kuma",
    "hard_kuma",
    "hard_cauchy",
    "hard_gumbel",
    "hard_laplace",
    "hard_normal",
    "hard_beta",
    "hard_weibull",
)
# Two of those that the thesis recommends.
QUICK_DISTRIBUTIONS = ("hard_kuma", "hard_normal")
TARGETS = 100


class Setting(NamedTuple):
    """A dataset with a model: a column of Table 5. The model has the dataset's published sizes."""

    title: str
    dataset: str
    model: str
    levels: tuple[float, ...]  # the shares of edges removed in Table 6

    @property
    def on_nodes(self) -> bool:
        return self.dataset != "mutag"

    def row(self, rows: Iterable[Row], explainer: str, table: str | None = None) -> Row:
        """The row of `explainer` in `table`, or else the first, which is the ungated model's."""
        return next(
            row
            for row in rows
            if (row.dataset, row.explainer) == (self.dataset, explainer)
            and (row.model or "").partition("+")[0] == self.model
            and table in (None, row.table)
        )


_NODE_LEVELS, _GRAPH_LEVELS = (0.0, 0.2, 0.5, 0.8, 1.0), (0.0, 0.15, 0.85, 1.0)
SETTINGS = (
    Setting("Cora", "cora", "gcn", _NODE_LEVELS),
    Setting("CiteSeer", "citeseer", "gcn", _NODE_LEVELS),
    Setting("PubMed", "pubmed", "gcn", _NODE_LEVELS),
    Setting("MUTAG + GAP", "mutag", "graphconv:pool=mean", _GRAPH_LEVELS),
    # The thesis's "GAT" is global attention pooling.
    Setting("MUTAG + GAT", "mutag", "graphconv:pool=attention", _GRAPH_LEVELS),
)


class Twin(NamedTuple):
    distribution: str
    level: float

    def spec(self, reduce: str = "mean") -> str:
        """Of the explainer that reads it."""
        spec = f"kedge:distribution={self.distribution},remove={self.level:g}"
        return spec if reduce == "mean" else f"{spec},reduce={reduce}"


def twins(setting: Setting, quick: bool) -> Iterator[Twin]:
    for level in setting.levels:
        for distribution in QUICK_DISTRIBUTIONS if quick else DISTRIBUTIONS:
            # Plain Kuma has no mass at 0, and so removes nothing.
            if distribution != "kuma" or level == 0:
                yield Twin(distribution, level)


@dataclass(frozen=True, kw_only=True)
class ThesisStudy(Study):
    dataset: Literal["all", "cora", "citeseer", "pubmed", "mutag"] = "all"
    seeds: PositiveInt = 1

    @property
    def settings(self) -> list[Setting]:
        return [setting for setting in SETTINGS if self.dataset in ("all", setting.dataset)]

    def plan(
        self, setting: Setting, explainers: Sequence[str], metric: str, targets: int, quick: bool
    ) -> Plan:
        return Plan.make(
            setting.dataset,
            setting.model,
            explainers,
            metric,
            targets=None if quick else targets,
            seeds=self.seeds,
            devices="auto",
            quick=quick,
        )


def fidelity(samples: int, steps: int, quick: bool) -> str:
    """The metric's spec. A quick run leaves its size to the harness."""
    return "integrated_fidelity" + ("" if quick else f":samples={samples},steps={steps}")
