"""Section 4.3 of Nauen (2021): explanations of movie reviews, beside what people marked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any, Literal, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from pydantic import PositiveInt
from scipy.stats import pearsonr
from torch_geometric.data import Data

from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.datasets.movies import DEFAULT_VECTORS
from gnnxbench.engine import Probe, Scores
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer
from gnnxbench.harness.cell import BASELINE, TRUTH, Cell
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.store import Store
from gnnxbench.report import text
from gnnxbench.report.schema import REMOVED, Row
from gnnxbench.studies.base import Comparison, Finding, Study, absent, agreement, measured
from gnnxbench.studies.experiment import mean
from gnnxbench.studies.movie_tables import ACCURACY_AND_REMOVED, QUANTITIES, TABLE_10, TABLE_12
from gnnxbench.studies.thesis import QUICK_DISTRIBUTIONS, fidelity

PRECISION = "average_precision"
# By their names in the thesis.
TWINS = {
    "HardBeta": "hard_beta",
    "HardCauchy": "hard_cauchy",
    "HardGumbel": "hard_gumbel",
    "HardKuma": "hard_kuma",
    "HardLaplace": "hard_laplace",
    "HardWeibull": "hard_weibull",
    "HardNormal": "hard_normal",
    "Kuma": "kuma",
}
GRADIENT_METHODS = {
    "CAM": "cam",
    "GradCAM": "gradcam:form=pooled",
    "GradInput": "grad_input",
    "Grads": "gradients",
    "IG": "integrated_gradients",
    "SmoothGrad": "smoothgrad",
}
PICTURED = ("IG", "SmoothGrad", "HardKuma", "HardNormal")


@dataclass(frozen=True, kw_only=True)
class Constant(Explainer):
    """The thesis's "Random": every score is 1. So the seed alone orders the nodes."""

    def __call__(self, probe: Probe) -> Scores:
        return Scores(nodes=probe.features.x.new_ones(len(probe.field.nodes)))


class Setting(NamedTuple):
    graph: str
    pool: str
    table: str  # the smallest that has it

    @property
    def title(self) -> str:
        return f"{self.graph} + {'GAP' if self.pool == 'mean' else 'GAT'}"

    @property
    def model(self) -> str:
        return f"graphconv:pool={self.pool}"

    def ungated(self) -> dict[str, Any]:
        published = TABLE_12[self.title]
        methods = {name: spec for name, spec in GRADIENT_METHODS.items() if name in published}
        return methods | {"Constant": Constant(), "Random": BASELINE}


SETTINGS = (
    Setting("linear", "mean", "8"),
    Setting("complex", "attention", "9"),
    Setting("linear", "attention", "12"),
    Setting("complex", "mean", "12"),
)


def _twins(quick: bool) -> dict[str, str]:
    return {
        name: f"kedge:distribution={distribution}"
        for name, distribution in TWINS.items()
        if not quick or distribution in QUICK_DISTRIBUTIONS
    }


@dataclass(frozen=True, kw_only=True)
class MovieRationales(Study):
    tables: Literal["8", "9", "8-9", "12"] = "12"  # the last holds the other two
    embeddings: str = DEFAULT_VECTORS
    documents: PositiveInt = 199  # of the test split; accuracy is always on all of it
    samples: PositiveInt = 5
    steps: PositiveInt = 32
    seeds: PositiveInt = 1

    caption = (
        "GAP is mean pooling, and GAT attention pooling. Each distribution is a KEdge twin with "
        "maskedness 0. Constant is what the thesis calls Random; Random is uniform scores."
    )

    @property
    def settings(self) -> list[Setting]:
        asked = self.tables.split("-")
        return [each for each in SETTINGS if each.table in asked or self.tables == "12"]

    def dataset(self, setting: Setting) -> str:
        vectors = "" if self.embeddings == DEFAULT_VECTORS else f":embeddings={self.embeddings}"
        return f"movies_{setting.graph}{vectors}"

    def metrics(self, quick: bool) -> dict[str, str]:
        """Specs, by their quantities."""
        metrics = {name: name for name in (PRECISION, *QUANTITIES[2:])}
        return metrics | {"integrated_fidelity": fidelity(self.samples, self.steps, quick)}

    def plans(self, quick: bool) -> list[Plan]:
        return [
            Plan.make(
                self.dataset(setting),
                setting.model,
                list(methods.values()),
                list(self.metrics(quick).values()),
                targets=None if quick else self.documents,
                seeds=1 if quick else self.seeds,
                devices="auto",
                quick=quick,
            )
            for setting in self.settings
            # Apart, or the gradient methods would run on every twin too.
            for methods in (setting.ungated(), _twins(quick))
        ]

    def compare(self, rows: Sequence[Row], quick: bool) -> Comparison:
        values = pd.DataFrame(
            {"setting": setting.title, "method": method} | line
            for setting in self.settings
            for method, spec in (_twins(quick) | setting.ungated()).items()
            for line in self._lines(setting, method, self._row(setting, spec, rows), quick)
        )
        if values["ours"].isna().all():
            return Comparison(values, [])
        correlations = pd.DataFrame(_correlations(values))
        findings = [*_findings(values, correlations), *self._leads(rows, quick)]
        lines = correlations.drop(columns="tabled")
        return Comparison(pd.concat([values, lines], ignore_index=True), findings)

    def _is_of(self, setting: Setting, spec: Any, work: tuple[str, str | None, str]) -> bool:
        dataset, model, explainer = work
        ungated, _, gate = (model or "").partition("+")
        own = self.dataset(setting), setting.model, EXPLAINERS.describe(spec)
        # Random scores and the rationales are scored on the twins too.
        return (dataset, ungated, explainer) == own and not (gate and spec in (BASELINE, TRUTH))

    def _row(self, setting: Setting, spec: Any, rows: Sequence[Row]) -> Row:
        own = (r for r in rows if self._is_of(setting, spec, (r.dataset, r.model, r.explainer)))
        return min(own, key=lambda row: row.status != "ok")

    def _lines(
        self, setting: Setting, method: str, row: Row, quick: bool
    ) -> Iterator[dict[str, Any]]:
        published = dict(zip(QUANTITIES, TABLE_12[setting.title].get(method, ()), strict=False))
        accuracy = absent(row.status)
        if row.model_accuracy is not None:
            accuracy = absent("") | {"ours": row.model_accuracy}
        ours = {"accuracy": accuracy}
        if method in TWINS:
            ours[REMOVED] = measured(row, REMOVED)
        ours |= {name: measured(row, spec) for name, spec in self.metrics(quick).items()}
        for quantity, value in ours.items():
            yield {"quantity": quantity, "published": published.get(quantity, nan)} | value

    def _leads(self, rows: Sequence[Row], quick: bool) -> Iterator[Finding]:
        """Over random scores on the same model, since the twins differ in more than their gates."""
        metrics = [self.metrics(quick)[name] for name in QUANTITIES[3:]]
        random = {row.table: row for row in rows if row.explainer == BASELINE}
        claims = {
            "Explanations that mimic human rationales explain a model badly": (
                "the human rationale",
                [TRUTH],
            ),
            "KEdge with a hard distribution gives informative scores": (
                "the mean of those twins",
                [spec for name, spec in _twins(quick).items() if name != "Kuma"],
            ),
        }
        for claim, (subject, specs) in claims.items():
            leads = pd.DataFrame(
                [setting.title, *(mean(row, m) - mean(random[row.table], m) for m in metrics)]
                for setting in self.settings
                for spec in specs
                for row in rows
                if row.status == "ok"
                and self._is_of(setting, spec, (row.dataset, row.model, row.explainer))
            )
            if len(leads):
                parts = (
                    f"{title} {', '.join(f'{lead:+.3f}' for lead in line)}"
                    for title, line in leads.groupby(0, sort=False).mean().iterrows()
                )
                by = "comprehensiveness, sufficiency and integrated fidelity"
                yield Finding(claim, f"{subject} less random scores, by {by}: {'; '.join(parts)}")

    def pictures(self, cells: Sequence[Cell], store: Store, files: Files) -> dict[str, Figure]:
        """In place of Table 11: one review, under several methods of the first setting."""
        setting = self.settings[0]
        specs = _twins(quick=False) | GRADIENT_METHODS
        found = {
            method: explained
            for method in PICTURED
            for cell in cells
            if self._is_of(
                setting, specs[method], (cell.dataset.spec, cell.model, cell.explainer.spec)
            )
            and cell.seed == 0
            and (explained := store.explanations(cell))
        }
        if not found:
            return {}
        graphs = DATASETS.create(self.dataset(setting)).load(files).data
        figure = Figure(figsize=(9, 2.2 * len(found)), layout="constrained")
        for place, (method, explained) in enumerate(found.items(), 1):
            item = min(explained, key=lambda each: _length(graphs[each.target]))
            ax = figure.add_subplot(len(found), 1, place)
            text.draw(replace(item, graph=graphs[item.target].to_dict()), ax)
            ax.set_title(f"{method}: {ax.get_title()}", fontsize=10)
        return {"movie_rationales": figure}


def _length(review: Data) -> tuple[bool, int]:
    """Orders reviews from the shortest. Those that are mostly marked show little, and come last."""
    return bool(review.token_mask.float().mean() > 0.5), len(review.token_mask)


def _wide(values: pd.DataFrame, column: str) -> pd.DataFrame:
    """A line for each setting and method, and a column for each quantity."""
    return values.pivot(index=["setting", "method"], columns="quantity", values=column)


def _correlations(values: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Over the lines that Table 12 has. `tabled` is that of its own values on those lines."""
    ours, theirs = (
        _wide(values, column).drop(["Constant", "Random"], level="method")
        for column in ("ours", "published")
    )
    graph = ours.index.get_level_values("setting").str.partition(" ").get_level_values(0)
    cases = [("Table 10", pair, value, graph.notna()) for pair, value in TABLE_10.items()]
    cases += [
        (f"{name} graphs", ("accuracy", REMOVED), ACCURACY_AND_REMOVED[name], graph == name)
        for name in graph.unique()
    ]
    for setting, pair, published, lines in cases:
        both = ours.loc[lines, list(pair)].dropna()
        line = {"setting": setting, "method": pair[0], "quantity": pair[1], "published": published}
        if len(both) < 4 or both.nunique().min() < 2:
            yield line | absent("too few distinct values") | {"tabled": nan}
            continue
        result = pearsonr(*both.to_numpy().T)
        low, high = result.confidence_interval()
        note = f"Pearson's r over {len(both)} lines"
        tabled = theirs.loc[both.index, list(pair)].corr().iloc[0, 1]
        interval = {"ours": result.statistic, "low": low, "high": high}
        yield line | interval | {"note": note, "tabled": tabled}


def _findings(values: pd.DataFrame, correlations: pd.DataFrame) -> Iterator[Finding]:
    yield agreement("the four metrics", values[values["quantity"].isin(QUANTITIES[2:])])
    ours = _wide(values, "ours").dropna(subset=PRECISION)
    parts = {title: part.droplevel(0) for title, part in ours.groupby("setting")}

    def best(part: pd.DataFrame, quantity: str) -> str:
        merit = part[quantity].dropna() * (-1 if quantity == "sufficiency_aopc" else 1)
        return f"{merit.idxmax()} {part[quantity][merit.idxmax()]:.3f}" if len(merit) else "none"

    def leaders(quantities: Sequence[str]) -> str:
        return "; ".join(
            f"{title}: {', '.join(best(part, quantity) for quantity in quantities)}"
            for title, part in parts.items()
        )

    yield Finding(
        "On linear + GAP, IG is best by comprehensiveness, sufficiency and integrated fidelity",
        f"the best by each, on {leaders(QUANTITIES[3:])}",
    )
    yield Finding(
        "Constant scores have the highest AUPRC, 0.547",
        f"the best by eraser_auprc and by {PRECISION}, on {leaders(['eraser_auprc', PRECISION])}",
    )
    if len(known := correlations.dropna(subset="tabled")):
        yield Finding(
            "The correlations are " + ", ".join(f"{each:.2f}" for each in known["published"]),
            ", ".join(f"{each:.2f}" for each in known["ours"])
            + "; the thesis's own values on the same lines give "
            + ", ".join(f"{each:.2f}" for each in known["tabled"]),
        )
