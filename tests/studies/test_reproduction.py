import json

import pandas as pd
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

import gnnxbench
from gnnxbench.cli.commands import app
from gnnxbench.studies import reproduce

pytestmark = pytest.mark.usefixtures("stand_ins")


def call(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def board(folder):
    return json.loads((folder / "leaderboard.json").read_text())["rows"]


def test_table_5_has_the_scores_of_an_ordinary_run(tmp_path):
    values = reproduce("gradient_fidelity:targets=9,samples=3,steps=4", out=tmp_path / "a").values
    metric = "integrated_fidelity:samples=3,steps=4"
    columns = {
        "Cora": ("cora", "gcn", "smoothgrad", 0.830),
        "MUTAG + GAP": ("mutag", "graphconv:pool=mean", "cam", 0.55),
        "MUTAG + GAT": ("mutag", "graphconv:pool=attention", "gradcam:form=pooled", 0.72),
    }
    lines = values.set_index(["setting", "explainer"])
    for title, (*specs, published) in columns.items():
        run = gnnxbench.run(*specs, metric, targets=9, devices="auto", out=tmp_path / title)
        for _, row in run.iterrows():
            expected = row[[metric, f"{metric}_low", f"{metric}_high"]].tolist()
            assert (
                lines.loc[(title, row["explainer"]), ["ours", "low", "high"]].tolist() == expected
            )
        assert lines.loc[(title, specs[-1]), "published"] == published
    assert values["published"].count() == 22
    stored = pd.read_csv(tmp_path / "a" / "gradient_fidelity.csv")
    pd.testing.assert_series_equal(stored["ours"], values["ours"])


def test_the_kedge_studies_share_their_twins_and_resume(tmp_path):
    first = call(f"reproduce kedge_fidelity:dataset=cora --quick --out {tmp_path}")
    assert first.exit_code == 0
    twins = {row["model"]: row["weight_hashes"] for row in board(tmp_path)}
    assert len(twins) == 1 + 2 * 5
    assert "82%" in first.stdout
    assert "not comparable" in first.stdout

    again = call(f"reproduce kedge_fidelity:dataset=cora --quick --out {tmp_path}")
    assert again.stdout == first.stdout
    assert "43 ok (43 resumed)" in again.stderr

    accuracy = reproduce("kedge_accuracy:dataset=cora", quick=True, out=tmp_path / "accuracy")
    assert {row["model"]: row["weight_hashes"] for row in board(tmp_path / "accuracy")} == twins
    assert accuracy.values["distribution"].tolist() == ["hard_kuma", "hard_normal"]
    for path in ("kedge_fidelity.png", "accuracy/kedge_accuracy.png"):
        assert imread(tmp_path / path).std() > 0


def test_other_work_in_the_folder_stays_out_of_the_comparison(tmp_path):
    study = "gradient_fidelity:dataset=cora"
    alone = reproduce(study, quick=True, out=tmp_path / "alone").values
    gnnxbench.run("cora", "gcn", "gradients", "integrated_fidelity", targets=3, out=tmp_path)
    gnnxbench.run(
        "cora", "gcn", "gradients", "integrated_fidelity", seeds=2, quick=True, out=tmp_path
    )
    assert reproduce(study, quick=True, out=tmp_path).values.equals(alone)


@pytest.mark.parametrize(
    "study", ["kedge_accuracy", "gradient_fidelity", "kedge_fidelity", "attention_faithfulness"]
)
def test_missing_files_are_skipped_cells(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = call(f"reproduce {study}:dataset=pubmed --quick --offline")
    assert result.exit_code == 1
    assert "gnnxbench download pubmed" in result.stderr
    assert {row["status"] for row in board(tmp_path / "results" / study)} == {"skipped"}
    values = pd.read_csv(tmp_path / "results" / study / f"{study}.csv")
    assert values["ours"].isna().all()
    assert set(values["note"]) == {"skipped"}


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("kedge_fidelty", "Did you mean 'kedge_fidelity'"),
        ("kedge_fidelity:sample=3", "Did you mean 'samples'"),
        ("kedge_accuracy:dataset=karate", "'cora'"),
    ],
)
def test_a_bad_study_is_refused_before_any_work(study, message, tmp_path):
    result = call(f"reproduce {study} --out {tmp_path / 'out'}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "out").exists()
