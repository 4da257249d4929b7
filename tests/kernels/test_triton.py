"""Without a GPU, the Triton kernels still run in the interpreter and compile for sm_90."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gnnx_kernels import backend, hard
from gnnx_kernels.perturb import perturb
from gnnx_kernels.propagate import Adjacency, edge_softmax, propagate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton is Linux-only")


def test_the_same_tests_pass_in_the_interpreter():
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", "triton-cpu", str(Path(__file__).parent)],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


@pytest.fixture
def built(monkeypatch, tmp_path):
    """The names of the kernels launched, each of which is compiled for sm_90 instead."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    built = set()

    def compile_instead(kernel, *args, grid, warmup, **constants):
        values = dict(zip(kernel.arg_names, args, strict=False))
        # As at a real launch, None and the integer 1 become constants.
        constants |= {k: v for k, v in values.items() if v is None or (type(v) is int and v == 1)}
        signature = {
            name: "constexpr" if name in constants else mangle_type(values[name])
            for name in kernel.arg_names
        }
        source = triton.compiler.ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
        assert ".target sm_90" in compiled.asm["ptx"]
        assert compiled.asm["cubin"]
        built.add(kernel.__name__)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.JITFunction, "run", compile_instead)
    monkeypatch.setattr(backend, "choose", lambda tensor: "triton")
    return built


@pytest.mark.parametrize(
    ("dtype", "count", "channels"), [(torch.float32, 1, 1), (torch.float64, 6, 300)]
)
def test_every_launch_compiles_for_sm_90(built, dtype, count, channels):
    adjacency = Adjacency(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]), 2, 2)
    logits = torch.zeros(3, count, dtype=dtype, requires_grad=True)
    table = torch.zeros(4, channels, dtype=dtype, requires_grad=True)
    alpha = edge_softmax(adjacency, edge_softmax(adjacency, logits), logits)
    x = perturb(table, torch.zeros(2, count, dtype=torch.long), adjacency, alpha[:, :1])
    propagate(adjacency, propagate(adjacency, x), alpha).sum().backward()

    kernels = vars(backend.load("propagate", "triton"))
    assert built == {name for name in kernels if name.endswith("_kernel")}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*[(name, torch.float32) for name in hard.LAWS], ("hard_kuma", torch.float64)],
)
def test_every_hard_law_compiles_for_sm_90(built, name, dtype):
    a = torch.ones(3, dtype=dtype, requires_grad=True)
    hard.sample(name, a, a, a / 2)
    assert built == {"hard_kernel"}
