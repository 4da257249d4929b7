import csv
import io
import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

from gnnxbench.report import escaping
from gnnxbench.report.selection import choose
from tests.harness.cells import finished, scores, stopped, task
from tests.report.folders import ODD, call, changed, folder_of, named

STORED = Path(__file__).parent / "stored_v1"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
NAMES = st.text("ab1 _*`[]()<>|\\&;#~$!=+-@\"'{}%^:/\t\n", min_size=1)
# [explainer][dataset]: 3 seeds by 50 targets
VALUES = np.random.default_rng(0).normal([[[[0.8]]], [[[0.79]]], [[[-0.3]]]], 0.2, (3, 2, 3, 50))
EXPLAINERS, DATASETS = ["good", "near:k=1", "random"], ["cora", "karate"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    cells = [
        finished(
            EXPLAINERS[e],
            scores(VALUES[e, d, seed]),
            scores(VALUES[e, d, seed], "loss", higher_is_better=False, best=None),
            dataset=named(DATASETS[d]),
            seed=seed,
        )
        for e, d, seed in np.ndindex(3, 2, 3)
    ]
    other = finished("random", model="gat", task=task(quick=True))
    return folder_of(tmp_path_factory.mktemp("run"), *cells, other, stopped("cam", "failed"))


def exported(folder, form, *options):
    result = call("export", folder, "--format", form, *options)
    assert result.exit_code == 0, result.output
    return result.stdout


def frame(folder, *options):
    return pd.read_csv(io.StringIO(exported(folder, "csv", *options)))


def html_rows(markdown):
    html = MARKDOWN.render(markdown)
    return [re.findall(r"<t[hd][^>]*>(.*)</t[hd]>", row) for row in html.split("<tr>")[1:]]


def test_csv_has_means_and_deviations_over_seeds(folder):
    table = frame(folder).set_index(["metric", "explainer"])
    for e, d in np.ndindex(3, 2):
        line, by_seed = table.loc["auroc", EXPLAINERS[e]], pd.Series(VALUES[e, d].mean(axis=1))
        assert line[f"{DATASETS[d]} / gcn mean"] == pytest.approx(by_seed.mean())
        assert line[f"{DATASETS[d]} / gcn deviation"] == pytest.approx(by_seed.std())
    assert table["cora / gat deviation"].isna().all()
    assert (table.dtypes == "float64").all()


@pytest.mark.parametrize(("metric", "bold"), [("auroc", EXPLAINERS[:2]), ("loss", ["random"])])
def test_the_best_and_the_tied_are_bold(folder, metric, bold):
    options = "--metric", metric, "--model", "gcn"
    header, *lines, accuracy = html_rows(exported(folder, "markdown", *options))
    assert header == ["explainer", "cora / gcn", "karate / gcn"]
    assert accuracy == ["model accuracy", "0.900", "0.900"]
    assert sorted(name for name, cell, _ in lines if cell.startswith("<strong>")) == bold
    by_seed = VALUES[2, 0].mean(axis=1)
    assert (
        f"{by_seed.mean():.3f} ± {by_seed.std(ddof=1):.3f}" in {n: c for n, c, _ in lines}["random"]
    )

    latex = exported(folder, "latex", *options)
    assert re.findall(r"\\(\w+)rule", latex) == ["top", "mid", "mid", "bottom"]
    assert sorted(re.findall(r"^(\S+) & \$\\mathbf", latex, re.MULTILINE)) == bold


def test_a_flagged_row_is_marked(folder):
    text = exported(folder, "markdown", "--model", "gat")
    assert "**0.500**†" in text
    assert "One seed." in text
    assert "Flagged: quick." in text


def test_p_values_are_against_the_named_row(tmp_path):
    random = np.random.default_rng(1)
    base = random.random(400)
    shifted = {name: base + random.normal(shift, 1, 400) for name, shift in [("a", 0), ("b", 0.1)]}
    cells = [finished(name, scores(values)) for name, values in shifted.items()]
    folder_of(tmp_path, *cells, finished("base:k=1", scores(base)))
    p = frame(tmp_path, "--against", "base").set_index("explainer")["cora / gcn p"]
    raw = {name: stats.ttest_rel(values, base).pvalue for name, values in shifted.items()}
    small, large = sorted(raw, key=raw.get)
    assert p[small] == pytest.approx(min(1, 2 * raw[small]), abs=0.04)
    assert p[large] == pytest.approx(max(p[small], raw[large]), abs=0.04)
    assert np.isnan(p["base:k=1"])
    assert f"(p = {p[large]:.3f})" in exported(tmp_path, "markdown", "--against", "base")
    rows = json.loads(exported(tmp_path, "json", "--against", "base"))["rows"]
    assert {row["metrics"]["auroc"]["p_against"] for row in rows} == {p["a"], p["b"], None}


def test_filters_narrow_every_format_and_keep_the_ranks(folder):
    options = "--dataset", "karate", "--metric", "loss"
    assert list(frame(folder, *options))[2:] == ["karate / gcn mean", "karate / gcn deviation"]
    whole = json.loads(exported(folder, "json"))["rows"]
    expected = [
        row | {"metrics": {"loss": row["metrics"]["loss"]}}
        for row in whole
        if row["dataset"] == "karate"
    ]
    assert json.loads(exported(folder, "json", *options))["rows"] == expected


def test_per_target_gives_back_every_score(folder):
    table = frame(folder, "--per-target", "--model", "gcn", "--metric", "loss")
    assert "auroc" not in table
    table = table.sort_values(["explainer", "dataset", "seed", "target"])
    assert table["loss"].to_numpy() == pytest.approx(VALUES.ravel(), rel=1e-12)
    assert len(json.loads(exported(folder, "json", "--per-target"))) == VALUES[..., 0].size * 50 + 3


def test_per_target_shows_a_pooled_value_and_not_its_shares(tmp_path):
    shares = changed(scores([1.5, None, 0.1]), pooled=True)
    folder_of(tmp_path, finished("a", shares, scores([1, None, 0], "target")))
    table = frame(tmp_path, "--per-target")
    assert table["auroc"].tolist() == pytest.approx([0.8] * 3)
    assert table["target"].tolist() == [0, 1, 2]
    assert table["target_score"].isna().tolist() == [False, True, False]


def test_per_target_has_a_users_own_ids(tmp_path):
    folder_of(tmp_path, finished("a", task=task(target_names=["ann", "@bob", "cy"])))
    assert frame(tmp_path, "--per-target")["target_name"].tolist() == ["ann", "'@bob", "cy"]


def test_two_tables_of_one_model_are_two_columns(tmp_path):
    quick = finished("a", scores([1, 1, 1]), task=task(quick=True))
    table = frame(folder_of(tmp_path, finished("a"), quick, finished("a", device="cuda")))
    assert sorted(table.filter(like="mean").iloc[0]) == [0.5, 0.5, 1]


@pytest.mark.parametrize("options", [[], ["--per-target"]], ids=str)
def test_names_stay_text(tmp_path, options):
    folder_of(tmp_path, finished(ODD, scores([-1, -2, -3], ODD), dataset=named(ODD), model=ODD))
    lines = list(csv.reader(io.StringIO(exported(tmp_path, "csv", *options))))
    cells = [cell for line in lines for cell in line]
    assert "'" + ODD in cells
    assert {cell for cell in cells if cell.startswith(("=", "-"))} <= {"-1.0", "-2.0", "-3.0"}
    assert "-2.0" in cells

    markdown = exported(tmp_path, "markdown", *options)
    assert ODD in [unescape(cell) for row in html_rows(markdown) for cell in row]
    tags = set(re.findall(r"<(\w+)", MARKDOWN.render(markdown)))
    assert tags <= {"h3", "p", "table", "thead", "tbody", "tr", "th", "td", "strong"}

    latex = exported(tmp_path, "latex", *options)
    assert r"\textbar{} \textbackslash{}e\{f\}\$g\$\&\%\#\textasciitilde{}" in latex
    assert not re.search(r"\\e\{|(?<!\\)[%#_~^<>|]", latex)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(NAMES)
def test_any_name_is_text_in_markdown(name):
    ((_, cell),) = html_rows(f"| x | x{escaping.markdown(name)}x |\n|-|-|")
    assert "<" not in cell
    assert unescape(cell) == re.sub(r"\s+", " ", f"x{name}x")


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(NAMES)
def test_no_name_starts_a_formula(name):
    safe = escaping.spreadsheet(name)
    assert safe.replace("'", "") == name.replace("'", "")
    assert not any(re.match(r'[\s"]*[=+\-@]', part) for part in re.split(r"[;\t\n]", safe))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric aurok", "Did you mean 'auroc'"),
        ("--metric aurok --per-target", "Did you mean 'auroc'"),
        ("--dataset mutag", "Known: cora, karate"),
        ("--dataset karate --model gat", "unknown model"),
        ("--against cam", "unknown explainer"),
        ("--against good --per-target", "leave out"),
    ],
)
def test_a_choice_that_is_not_there_is_refused(folder, options, message):
    result = call("export", folder, "--format", "csv", *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("options", [[], ["--per-target"]], ids=str)
def test_results_without_scores_say_so(tmp_path, options):
    result = call(
        "export", folder_of(tmp_path, stopped("a", "skipped")), "--format", "csv", *options
    )
    assert result.exit_code == 2
    assert "no scores" in result.stderr


def test_a_stored_run_of_version_1_exports_whole():
    rows = json.loads((STORED / "leaderboard.json").read_text())["rows"]
    table = frame(STORED).set_index(["metric", "explainer"])
    texts = [exported(STORED, form) for form in ("markdown", "latex")]
    for row in rows:
        for metric in row["metrics"].keys() - {"removed"}:
            mean = row["metrics"][metric]["mean"]
            column = f"{row['dataset']} / {row['model']} mean"
            assert table.loc[(metric, row["explainer"]), column] == pytest.approx(mean)
            assert all(f"{mean:.3f}" in text for text in texts)
    targets = sum(row["targets"] * len(row["seeds"]) for row in rows if row["status"] == "ok")
    assert len(frame(STORED, "--per-target")) == targets


def test_a_users_name_stands_for_its_specs_with_options():
    known = ["mine.py:Mine:lr=0.1", "mine.py:Mine2", "gradients"]
    assert choose("explainer", ["mine.py:Mine"], known) == known[:1]


def test_greek_letters_are_commands_that_pdflatex_knows():
    assert escaping.latex("Ours (λ=1, Δ)") == r"Ours (\ensuremath{\lambda}=1, \ensuremath{\Delta})"
