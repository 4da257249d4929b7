"""The study of the movie reviews, on a small corpus in their place."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import gnnxbench
from gnnxbench.datasets import movies
from gnnxbench.studies import reproduce
from gnnxbench.studies.movie_rationales import MovieRationales
from gnnxbench.studies.movie_tables import QUANTITIES, TABLE_10, TABLE_12
from tests import corpus


@pytest.fixture
def small_reviews(tmp_path, monkeypatch):
    options, load = corpus.write(tmp_path, sizes=(16, 4, 6)), movies._Movies.load
    tiny = {"graphconv": {"widths": "8-6", "mlp": "4", "epochs": 10, "lr": 0.02}}

    def load_small(self, files):
        return replace(load(replace(self, **options), files), model_options=tiny, own=False)

    monkeypatch.setattr(movies._Movies, "load", load_small)


@pytest.mark.usefixtures("small_reviews")
def test_the_tables_have_the_scores_of_an_ordinary_run(tmp_path):
    comparison = reproduce("movie_rationales:tables=8-9", quick=True, out=tmp_path / "study")
    lines = comparison.values.set_index(["setting", "method", "quantity"])
    specs = {
        "GradCAM": ("gradcam:form=pooled", 0.362),
        "HardKuma": ("kedge:distribution=hard_kuma", 0.362),
        "Random": ("random", np.nan),
    }
    run = gnnxbench.run(
        "movies_complex",
        "graphconv:pool=attention",
        [spec for spec, _ in specs.values()],
        ["eraser_auprc", "sufficiency_aopc"],
        devices="auto",
        quick=True,
        out=tmp_path / "run",
    )
    for method, (spec, published) in specs.items():
        row = min((r for _, r in run.iterrows() if r.explainer == spec), key=lambda r: len(r.model))
        own = lines.loc["complex + GAT"].loc[method]
        assert own["ours"]["accuracy"] == row["model_accuracy"]
        for metric in ("eraser_auprc", "sufficiency_aopc"):
            assert own["ours"][metric] == row[metric]
        np.testing.assert_equal(own["published"]["eraser_auprc"], published)

    table = lines.drop(["Constant", "Random"], level="method").loc[
        ["linear + GAP", "complex + GAT"]
    ]
    wide = table["ours"].unstack()
    assert len(wide) == 2 * (2 + 5)
    for a, b in TABLE_10:
        expected = np.corrcoef(wide[a], wide[b])[0, 1]
        assert lines["ours"]["Table 10", a, b] == pytest.approx(expected)
    assert lines["note"]["linear graphs", "accuracy", "removed"] == "too few distinct values"
    ungated = run[~run["model"].str.contains("+", regex=False)].set_index("explainer")
    lead = ungated["sufficiency_aopc"]["truth"] - ungated["sufficiency_aopc"]["random"]
    assert comparison.findings[-2].ours.split(", ")[-2] == f"{lead:+.3f}"
    assert imread(tmp_path / "study" / "movie_rationales.png").std() > 0


def test_missing_files_are_skipped_lines(tmp_path, monkeypatch):
    monkeypatch.delenv("GNNXBENCH_DATA", raising=False)
    study = "movie_rationales:embeddings=glove.840B.300d"
    values = reproduce(study, offline=True, out=tmp_path).values
    assert values["ours"].isna().all()
    assert set(values["note"]) == {"skipped"}
    # Table 12 has 32 twins and 20 other lines, and Tables 8 and 9 one more each.
    assert values["published"].count() == 32 * 6 + 22 * 5


def test_the_plans_keep_gradient_methods_off_the_twins():
    plans = MovieRationales(tables="8").plans(quick=False)
    twins = [lineup for plan in plans for lineup in plan.lineups if lineup.gate]
    assert [len(lineup.explainers) for lineup in twins] == [2] * 8


def test_the_thesis_tables_are_whole():
    assert set(TABLE_10) == set(combinations(QUANTITIES[2:], 2))
    accuracies = pd.DataFrame(line for part in TABLE_12.values() for line in part.values())[0]
    # Each is a count out of the 199 test reviews, which a mistyped digit would hardly be.
    assert ((accuracies * 199).round() / 199).round(3).tolist() == accuracies.tolist()
