"""Installed outside the checkout, the package runs its main job."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip")
# The dependencies and the build backend come from this environment, so nothing is downloaded.
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that what is installed is what is being tested."""
    copy = tmp_path / "source"
    for folder in ("gnnxbench", "kernels"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(source):
    # By way of a source distribution, as a release is built.
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source):
    # Inside a git hook, the GIT_ variables would point these commands at the real repository.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    options = {"cwd": source, "env": {**clean, "GIT_CONFIG_GLOBAL": os.devnull}}
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", "init", **options)
    run("git", "add", ".", **options)
    run("git", *author, "commit", "-m", "Snapshot", **options)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_writes_a_leaderboard(package, source, tmp_path):
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    run(*PIP, "install", *OFFLINE, "--target", site, package(source))
    elsewhere.mkdir()
    options = {"cwd": elsewhere, "env": {**os.environ, "PYTHONPATH": str(site)}}

    # The checkout is installed too, and must not stand in for a package that was left out.
    script = (
        "import gnnxbench, gnnx_kernels; print(gnnxbench.__file__); print(gnnx_kernels.__file__)"
    )
    origins = run(sys.executable, "-c", script, **options).splitlines()
    assert [Path(origin).parents[1] for origin in origins] == [site, site]

    command = ("run", "--dataset", "karate", "--quick", "--out", "results")
    run(site / "bin" / "gnnxbench", *command, **options)
    rows = json.loads((elsewhere / "results" / "leaderboard.json").read_text())["rows"]
    assert {row["dataset"] for row in rows} == {"karate"}
    assert {row["engine"] for row in rows if row["status"] == "ok"} == {"fused"}
