"""The verdicts of `make regressions`, and the whole command on a repository of a few lines."""

import json
import math
import platform
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench.history import plugin, regressions
from bench.history.verdict import confirm, judge
from bench.suite.methods import QUALITY, VALUE

ROOT = Path(__file__).parents[2]

SUITE = """
import gnnx_kernels, gnnxbench

def track_quality(device):
    return 1 - gnnxbench.SCORE * gnnx_kernels.SIGN

track_quality.unit, track_quality.params = "1 - score", ["cpu"]
"""


@pytest.mark.parametrize(
    ("unit", "pair", "verdict"),
    [
        (QUALITY, (0.2, 0.3), "lower quality"),
        (QUALITY, (0.3, 0.2), None),
        (QUALITY, (0.0, 1e-6), None),
        (VALUE, (0.1, -0.1), "another value"),
        (VALUE, (-0.1, 0.1), "another value"),
        ("bytes", (4e6, 8e6), "more memory"),
        ("bytes", (100, 1000), None),
        ("seconds", (1.0, None), "fails"),
        ("seconds", (None, None), "fails"),
        ("seconds", (1.0, math.nan), "no longer runs"),
        ("seconds", (math.nan, 1.0), None),
        ("seconds", (None, 1.0), None),
    ],
)
def test_verdicts(unit, pair, verdict):
    assert judge(unit, pair) == verdict


@pytest.mark.parametrize("slowdown", [0.5, 1, 2])
def test_a_drifting_machine_neither_fakes_nor_hides_a_slowdown(slowdown):
    rng = random.Random(0)

    def time(new_first):
        drift = rng.uniform(1, 3)  # common to a pair, whose second timing is always slower
        first, second = (drift * rng.uniform(1, 1.3) * bias for bias in (1, 1.15))
        return (second, slowdown * first) if new_first else (first, slowdown * second)

    assert {confirm(time) is not None for _ in range(2000)} == {slowdown > 1}


def git(*args):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b.c", *args], check=True)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in a repository whose packages are named like the installed ones."""
    conf = json.loads((ROOT / "asv.conf.json").read_text()) | {"benchmark_dir": "toy_suite"}
    files = {
        "asv.conf.json": json.dumps(conf),
        ".gitignore": ".asv\n__pycache__\n",
        "toy_suite/__init__.py": SUITE,
        "gnnxbench/__init__.py": "SCORE = 0.8\n",
        "kernels/gnnx_kernels/__init__.py": "SIGN = 1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))  # asv adds a finder
    git("init", "--quiet", "--initial-branch=main")
    git("add", ".")
    for _ in range(2):
        git("commit", "--quiet", "--allow-empty", "--message=Start")

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["regressions", *args])
        return regressions.main()

    yield run
    sys.modules.pop("toy_suite", None)


def test_an_unchanged_tree_passes(run, capsys):
    assert run() == 0
    assert "Compared 1 of 1 cases" in capsys.readouterr().out


@pytest.mark.parametrize("where", ["uncommitted", "main", "branch"])
def test_a_wrong_sign_fails(run, where, capsys):
    Path("kernels/gnnx_kernels/__init__.py").write_text("SIGN = -1\n")
    if where == "branch":
        git("switch", "--quiet", "--create", "work")
    for _ in range({"uncommitted": 0, "main": 1, "branch": 2}[where]):
        git("commit", "--quiet", "--all", "--allow-empty", "--message=Change")
    assert run() == 1
    assert re.search(r"track_quality.* 0\.200 +1\.800 +lower quality", capsys.readouterr().out)


def test_a_case_that_raises_fails_with_its_cause(run, capsys):
    Path("gnnxbench/__init__.py").write_text("")
    assert run() == 1
    assert "no attribute 'SCORE'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("--base=nowhere", "BASE"), ("--bench=nothing", "no case"), ("--bench=(", "expression")],
)
def test_bad_usage_is_no_pass(run, argument, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(argument)
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_the_machine_is_not_named_after_its_host(monkeypatch):
    named = platform.uname_result("Linux", "secret", "6.1-secret", "secret", "x86_64")
    monkeypatch.setattr(platform, "uname", lambda: named)
    assert "secret" not in str(plugin.machine())


def test_the_kept_results_hold_no_paths():
    files = list((ROOT / "bench" / "history" / "results").rglob("*.json"))
    assert len(files) > 5
    for file in files:
        assert not re.search(r"/\w+/|[A-Z]:\\\\", file.read_text()), file.name
