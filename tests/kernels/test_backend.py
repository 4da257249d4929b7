import os
import subprocess
import sys

import pytest
import torch

from gnnx_kernels import backend

WITHOUT_TRITON = """
import sys
sys.modules["triton"] = None
import torch
from gnnx_kernels import hard
from gnnx_kernels.linear import linear
from gnnx_kernels.perturb import perturb
from gnnx_kernels.propagate import Adjacency, edge_softmax, propagate

adjacency = Adjacency(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]), 2, 2)
logits = torch.zeros(3, 1, requires_grad=True)
alpha = edge_softmax(adjacency, logits)
x = perturb(torch.eye(2), torch.tensor([[1], [0]]), adjacency, alpha)
linear(propagate(adjacency, x, alpha), torch.ones(1, 2)).sum().backward()
assert "gnnx_kernels.propagate.cpu" in sys.modules

shape = torch.ones(90_000, requires_grad=True)
hard.sample("hard_kuma", shape, shape)[0].sum().backward()
assert "gnnx_kernels.hard.cpu" in sys.modules and "torch._inductor" not in sys.modules
"""


def test_the_cpu_path_runs_without_triton_a_compiler_or_a_warning():
    environment = {**os.environ, "GNNXBENCH_BACKEND": ""}
    command = [sys.executable, "-c", WITHOUT_TRITON]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("device", "expected"), [("cpu", "cpu"), ("meta", "reference")])
def test_the_default_follows_the_device(monkeypatch, device, expected):
    monkeypatch.delenv("GNNXBENCH_BACKEND", raising=False)
    assert backend.choose(torch.zeros(1, device=device)) == expected


@pytest.mark.parametrize(
    ("forced", "device", "message"),
    [
        ("cuda", "cpu", "use one of reference, cpu, triton"),
        ("cpu", "meta", "cannot run on meta"),
        ("triton", "cpu", "TRITON_INTERPRET=1"),
    ],
)
def test_a_forced_path_that_cannot_run_raises(monkeypatch, forced, device, message):
    monkeypatch.setenv("GNNXBENCH_BACKEND", forced)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(ValueError, match=message):
        backend.choose(torch.zeros(1, device=device))
