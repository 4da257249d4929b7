import pytest
import torch

from gnnxbench import InputError
from gnnxbench.harness import machine


@pytest.mark.parametrize(
    ("gpu", "names", "expected"),
    [
        (False, ["all"], ["cpu"]),
        (False, ["auto", "cpu"], ["cpu"]),
        (True, ["all"], ["cpu", "cuda"]),
        (True, ["auto"], ["cuda"]),
        (True, ["cuda", torch.device("cpu"), "auto"], ["cuda", "cpu"]),
    ],
)
def test_device_names(monkeypatch, gpu, names, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    assert machine.devices(names) == expected


def test_cuda_without_a_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="finds no GPU"):
        machine.devices(["cpu", "cuda"])


@pytest.mark.parametrize("device", machine.devices(["all"]))
def test_measured_work_runs_once_and_its_errors_pass(device):
    calls = []
    value, _ = machine.measure(lambda: calls.append(1) or "value", device)
    assert (value, calls) == ("value", [1])
    with pytest.raises(ZeroDivisionError):
        machine.measure(lambda: 1 / 0, device)
