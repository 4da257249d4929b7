"""`make gpu` at a tiny size. Its times mean nothing here, but each answer must match the peer's."""

import json

import pytest
import torch
import typer

from bench import contests, gpu

TINY = gpu.Sizes(
    large=(30, 90),
    channels=(4,),
    gates=50,
    copied_bytes=64,
    cora=(12, 24, 160),
    epochs=1,
    targets=4,
    sample=3,
    shapley=(2, 400),
    calls=1,
)


@pytest.fixture
def short(fake, monkeypatch):
    sizes = {"IG_STEPS": 2, "EPOCHS": 2, "SAMPLES": 8, "SIZES": 2}
    specs = {
        "IG": "integrated_gradients:steps=2",
        "GNNEXPLAINER": "gnnexplainer:epochs=2",
        "FIDELITY": "integrated_fidelity:samples=8,steps=2",
    }
    for name, value in (sizes | specs).items():
        monkeypatch.setattr(contests, name, value)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_every_part_gives_rows(short, tmp_path):
    gpu.benchmark({}, TINY, tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["errors"] == {}
    assert results["environment"]["gpu"] == "fake"
    for name in gpu.PARTS:
        assert any(row["work"].startswith(name) and row["target"] for row in results["rows"])


def test_a_failure_is_recorded_and_loses_no_other_row(fake, monkeypatch, tmp_path):
    def failing(sizes):
        yield gpu._ratio("first", contests.Timing("peer", 1.0, 4.0), 3)
        raise contests.Disagreement("scores differ")

    monkeypatch.setattr(gpu, "PARTS", {"one": failing, "two": failing})
    monkeypatch.setattr(gpu, "run_tests", lambda *selection: {"status": 0})
    with pytest.raises(typer.Exit) as stopped:
        gpu.main(tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_text())
    assert stopped.value.exit_code == 1
    assert results["errors"] == dict.fromkeys(["one", "two"], "Disagreement: scores differ")
    assert [(row["figure"], row["met"]) for row in results["rows"]] == [(4, True)] * 2


def test_the_outcome_of_the_tests_is_read(tmp_path):
    file = tmp_path / "test_some.py"
    file.write_text(
        "import pytest\n"
        "def test_good(): pass\n"
        "def test_bad(): raise ValueError('why')\n"
        "def test_absent(): pytest.skip()\n"
    )
    found = gpu.run_tests(str(file), f"--rootdir={tmp_path}")
    assert found == {"status": 1, "passed": 1, "failed": {"test_some::test_bad": "ValueError: why"}}


def test_without_a_gpu_it_stops_at_once(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(typer.Exit) as stopped:
        gpu.main(tmp_path / "results.json")
    assert stopped.value.exit_code == 2
    assert "needs an NVIDIA GPU" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
