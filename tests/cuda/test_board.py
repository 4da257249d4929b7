"""Both devices on one board, and how work on the GPU is measured."""

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import gnnxbench
from gnnxbench.cli.commands import app
from gnnxbench.harness import machine
from tests import zoo

EXPLAINERS = ["integrated_gradients:steps=2", "pgexplainer:epochs=1,examples=3"]
METRICS = ["integrated_fidelity:samples=2,steps=2", "fidelity_plus"]


def assert_equal_rows(board, metrics):
    assert set(board.status) == {"ok"}, board.reason.dropna().tolist()
    host, device = (board[board.device == name].set_index("explainer") for name in ("cpu", "cuda"))
    assert len(host) > len(EXPLAINERS)
    columns = [*metrics, "model_accuracy"]
    pd.testing.assert_frame_equal(device.loc[host.index, columns], host[columns], atol=1e-5)


def test_both_devices_have_equal_scores(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("GNNXBENCH_CACHE", str(tmp_path / "cache"))
    axes = "karate", "gcn:widths=4-4,epochs=2", EXPLAINERS, METRICS
    assert_equal_rows(gnnxbench.run(*axes, targets=3, out=tmp_path / "out"), METRICS)


def test_so_has_a_users_model_which_stays_on_its_device(gpu, tmp_path):
    graphs = [zoo.with_truth(zoo.random_graph(5, 7, seed=k)) for k in range(12)]
    for k, graph in enumerate(graphs):
        graph.y = torch.tensor([k % 3])
    model, metrics = zoo.net(pool="sum").cuda(), [*METRICS, "auroc"]
    there = [graph.cuda() for graph in graphs]
    board = gnnxbench.run({"own": there}, model, EXPLAINERS, metrics, targets=2, out=tmp_path)
    assert_equal_rows(board, metrics)
    assert model.head.weight.is_cuda


def test_the_clock_is_read_after_the_device_has_finished(gpu, monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: events.append("wait"))
    monkeypatch.setattr(machine, "perf_counter", lambda: events.append("clock") or 0.0)
    machine.measure(lambda: events.append("work"), "cuda")
    assert events == ["wait", "clock", "work", "wait", "clock"]


def test_the_peak_is_the_devices_and_that_of_this_work_alone(gpu):
    def ones(size, device="cuda"):
        return torch.ones(size, dtype=torch.uint8, device=device)

    def work():
        ones(2**20, "cpu"), ones(4096)

    ones(2**16)
    held = ones(2**14)
    assert machine.measure(work, "cuda")[1].peak_bytes == 4096 < len(held)


def test_cuda_without_a_gpu_is_refused_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(gnnxbench.InputError, match="finds no GPU"):
        gnnxbench.run("karate", devices="cuda", out=tmp_path / "out")
    arguments = ["run", "--dataset", "karate", "--device", "cuda", "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 2
    assert "finds no GPU" in " ".join(done.output.split())
    assert not (tmp_path / "out").exists()
