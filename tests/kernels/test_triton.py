"""Without a GPU, the Triton kernels still run in the interpreter, and compile for A100 and H100.

Each run compiles a selection. With GNNXBENCH_ALL_KERNELS=1 it compiles every combination.
"""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from gnnx_kernels import backend, hard
from gnnx_kernels.perturb import perturb
from gnnx_kernels.propagate import Adjacency, edge_softmax, propagate

triton = pytest.importorskip("triton")

TARGETS, DTYPES = (80, 90), (torch.float32, torch.float64)
# A problem's width chooses its tile, and these give each one.
WIDTHS = (1, 2, 3, 7, 16, 24, 64, 300)
if os.environ.get("GNNXBENCH_ALL_KERNELS") == "1":
    SPARSE = list(product(TARGETS, DTYPES, WIDTHS))
    HARD = list(product(TARGETS, DTYPES, hard.LAWS, (True, False)))
else:
    SPARSE = [(80, torch.float32, 1), (90, torch.float32, 64), (90, torch.float64, 300)]
    HARD = [(TARGETS[k % 2], torch.float32, name, True) for k, name in enumerate(hard.LAWS)]
    HARD.append((80, torch.float64, "hard_kuma", False))


def test_the_same_tests_and_the_whole_pipeline_pass_in_the_interpreter():
    here = Path(__file__).parent
    tests = here, here.parent / "cuda" / "test_interpreter.py"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", "triton-cpu or test_pipeline", *tests],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout


@pytest.fixture
def built(target, monkeypatch, tmp_path):
    """The kernels launched, by name. Triton specialises and compiles each, but runs none."""
    from triton.backends.compiler import GPUTarget

    built, run = {}, triton.JITFunction.run

    def compile_only(kernel, *args, warmup, **options):
        compiled = run(kernel, *args, warmup=True, **options)
        assert f".target sm_{target}" in compiled.asm["ptx"]
        assert compiled.asm["cubin"]
        built[kernel.__name__] = compiled

    # Triton keeps what it has built by device, so each target gets a number of its own.
    driver = SimpleNamespace(
        get_current_device=lambda: target,
        get_current_stream=lambda device: None,
        get_current_target=lambda: GPUTarget("cuda", target, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    monkeypatch.setattr(backend, "choose", lambda tensor: "triton")
    return built


@pytest.mark.parametrize(("target", "dtype", "width"), SPARSE, ids=str)
def test_every_launch_compiles(built, dtype, width):
    """Each optional argument is given and left out, forward and on the transpose."""
    adjacency = Adjacency(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]), 2, 2)
    logits = torch.zeros(3, width, dtype=dtype, requires_grad=True)
    table = torch.zeros(4, width, dtype=dtype, requires_grad=True)
    weight = edge_softmax(adjacency, edge_softmax(adjacency, logits), logits)[:, :1]
    choice = torch.zeros(2, 1, dtype=torch.long)
    x = perturb(table, choice, adjacency, weight) + perturb(table, choice, adjacency)
    propagate(adjacency, propagate(adjacency, x), weight).sum().backward()

    kernels = vars(backend.load("propagate", "triton"))
    assert set(built) == {name for name in kernels if name.endswith("_kernel")}


@pytest.mark.parametrize(("target", "dtype", "name", "sloped"), HARD, ids=str)
def test_every_hard_law_compiles(built, dtype, name, sloped):
    a = torch.ones(3, dtype=dtype, requires_grad=sloped)
    hard.sample(name, a, a, a / 2)
    assert set(built) == {"hard_kernel"}
