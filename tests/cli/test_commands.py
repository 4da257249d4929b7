import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from typer.testing import CliRunner

import gnnxbench
from gnnxbench.cli.commands import REGISTRIES, app
from gnnxbench.datasets import DATASETS
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.report.schema import Leaderboard

SMALL = "--model gcn:epochs=5 --explainer gradients --metric fidelity_plus --targets 4 --device cpu"


@pytest.fixture(autouse=True)
def _no_files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GNNXBENCH_DATA", raising=False)


def call(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def rows():
    with open("results/leaderboard.json", "rb") as file:
        return Leaderboard.model_validate_json(file.read()).rows


@pytest.mark.parametrize(
    "line", ["--help", "--version", "run --help", *(f"list {kind}" for kind in REGISTRIES)]
)
def test_light_commands_do_not_import_torch(line):
    command = [sys.executable, "-X", "importtime", "-m", "gnnxbench", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert done.stdout
    assert "typer" in imported
    assert "torch" not in imported


def test_version():
    assert call("--version").stdout == f"gnnxbench {gnnxbench.__version__}\n"


@pytest.mark.parametrize("kind", REGISTRIES)
def test_list_has_every_name(kind):
    listed = json.loads(call(f"list {kind} --json").stdout)
    assert [entry["name"] for entry in listed] == list(REGISTRIES[kind])
    assert set(REGISTRIES[kind]) <= set(call(f"list {kind}").stdout.split())


def test_run_prints_its_table_and_export_its_board(tmp_path):
    result = call(f"run --dataset karate {SMALL}")
    assert result.exit_code == 0
    lines = [line.split() for line in result.stdout.splitlines()]
    for row in rows():
        summary = row.metrics["fidelity_plus"]
        mean = f"{summary.mean:z.3f}" + "*" * summary.tied
        assert [str(summary.rank), row.explainer, mean] in [line[:3] for line in lines]
    assert "\x1b" not in result.output
    assert "2 ok" in result.stderr
    stored = (tmp_path / "results" / "leaderboard.json").read_text()
    assert call("export results --format json").stdout == stored


def test_a_named_dataset_without_files_fails_the_run_and_the_rest_goes_on():
    result = call(f"run --dataset cora --dataset karate --offline {SMALL}")
    assert result.exit_code == 1
    assert "gnnxbench download cora" in result.stdout
    assert {(row.dataset, row.status) for row in rows()} == {("cora", "skipped"), ("karate", "ok")}
    assert call(f"run --dataset karate {SMALL}").exit_code == 0


def test_a_dataset_that_was_not_named_is_only_skipped(monkeypatch):
    monkeypatch.setattr(DATASETS, "entries", {"cora": DATASETS.entries["cora"]})
    assert call("run --all").exit_code == 0
    assert {(row.model, row.status) for row in rows()} == {(None, "skipped")}


def test_a_failed_cell_fails_the_run(tmp_path):
    (remote, *_) = DATASETS.create("mutag").remotes
    (tmp_path / remote.folder).mkdir(parents=True)
    (tmp_path / remote.folder / next(iter(remote.hashes))).write_text("not a molecule")
    result = call(f"run --dataset mutag --data-dir . {SMALL}")
    assert result.exit_code == 1
    assert "failed: " in result.stdout
    assert all(row.status == "failed" and "SHA-256" in row.reason for row in rows())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --dataset karate --explainer gradient", "Did you mean 'gradients'"),
        ("run --dataset [/bold]:smile", "write each option as key=value"),
        ("run --dataset [red]", "unknown dataset '[red]'"),
        ("run --all --targets 0", "targets"),
        ("run --all --seeds many", "--seeds"),
        ("run --all --device tpu", "unknown device 'tpu'"),
        ("run --all --data-dir nowhere", "nowhere is not a folder"),
        ("run --dataset karate --out file", "cannot store results in file"),
        ("run --config nowhere.toml", "cannot read nowhere.toml"),
        ("run --all --jobs -1", "jobs=-1"),
        ("run --all --timeout 0", "timeout=0"),
        ("run --all --jobs 0 --timeout 5", "needs jobs of 1 or more"),
        ("run --all --jobs 2 --scheduler file", "not both"),
        ("run --all --mode regression", "a trained model of your own"),
        ("run --all --explainer mine.py:Mine", "cannot read mine.py"),
        ("run --fast", "--fast"),
        ("list methods", "explainers"),
        ("download karate coraa", "Did you mean 'cora'"),
        ("export nowhere", "no results in nowhere"),
        ("export file", "no results in file"),
        ("export . --format xml", "json"),
    ],
)
def test_bad_usage_is_explained_before_any_work(tmp_path, line, message):
    (tmp_path / "file").touch()
    result = call(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert os.listdir() == ["file"]


def test_a_damaged_cell_is_named_and_a_run_sets_it_aside(tmp_path):
    (tmp_path / "results" / "cells").mkdir(parents=True)
    (tmp_path / "results" / "cells" / "cut.json").write_text('{"format_version": 1, "data')
    result = call("export results")
    assert result.exit_code == 2
    assert "cut.json is damaged" in result.stderr
    assert os.listdir("results/cells") == ["cut.json"]
    result = call(f"run --dataset karate {SMALL}")
    assert result.exit_code == 0
    assert "Note: a damaged cell was set aside as results/cells/cut.damaged" in result.stderr


def test_a_config_file_is_a_plan_and_flags_win(tmp_path):
    lines = [
        'Dataset = "karate"',
        'models = ["gcn:epochs=5"]',
        'metric = "fidelity_plus"',
        'device = "cpu"',
        "targets = 9",
        "seeds = 2",
        "[explainers]",
        '"Our method" = "integrated_gradients:steps=2"',
    ]
    (tmp_path / "plan.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert call("run --config plan.toml --targets 3").exit_code == 0
    assert {(row.explainer, row.targets, *row.seeds) for row in rows()} == {
        ("random", 3, 0, 1),
        ("Our method", 3, 0, 1),
    }
    assert (tmp_path / "results" / "report.html").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 3", "Did you mean 'seeds'"),
        ('seeds = "three"', "seeds = 'three'"),
        ("datasets = [1]", "a list of specs"),
        ('dataset = "cora"\ndatasets = "karate"', "sets datasets twice"),
        ("datasets = karate", "no TOML in UTF-8: Invalid value (at line 1"),
    ],
)
def test_a_bad_config_file_is_explained(tmp_path, text, message):
    (tmp_path / "plan.toml").write_text(text)
    result = call("run --config plan.toml")
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_cell_that_is_skipped_for_its_cost_does_not_fail_the_run(monkeypatch):
    kept = {name: EXPLAINERS.entries[name] for name in ("random", "occlusion")}
    monkeypatch.setattr(EXPLAINERS, "entries", kept)
    monkeypatch.setattr("gnnxbench.harness.plan.COST_LIMIT", 1)
    assert call(f"run --dataset karate {SMALL.replace('gradients', 'all')}").exit_code == 0
    assert [row.status for row in rows()] == ["ok", "skipped"]


def test_download_goes_on_past_a_dataset_that_it_cannot_get():
    result = call("download cora karate")
    assert (result.exit_code, result.stdout) == (1, "karate: ready\n")
    assert "downloads are off" in result.stderr
    assert call("download karate").exit_code == 0


def test_ctrl_c_leaves_the_board_of_the_finished_cells(tmp_path):
    line = f"run --dataset karate {SMALL} --explainer gnnexplainer:epochs=100000000 --jobs 1"
    with subprocess.Popen(
        [sys.executable, "-m", "gnnxbench", *line.split()],
        stderr=subprocess.PIPE,
        text=True,
        # A shell has its background jobs, such as this test in CI, ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and len(list(tmp_path.glob("*/cells/*.json"))) < 2:
                time.sleep(0.05)
            workers = psutil.Process(process.pid).children()
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert [worker.is_running() for worker in workers] == [False]
    assert {row.explainer: row.status for row in rows()} == {"random": "ok", "gradients": "ok"}


def test_a_table_that_this_run_did_not_touch_says_so():
    call(f"run --dataset karate {SMALL}")
    lines = call(f"run --dataset karate {SMALL} --targets 5").stdout.splitlines()
    titles = [line for line in lines if line.startswith("karate /")]
    assert ["from an earlier run" in title for title in titles] == [True, False]


def test_a_key_below_a_table_of_a_plan_is_sent_above_it(tmp_path):
    (tmp_path / "plan.toml").write_text('[explainers]\nOurs = "gradients"\nseeds = 2\n')
    assert "above the line [explainers]" in call("run --config plan.toml").stderr
