"""Which implementation of a kernel runs, and whether it must record a gradient."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

BACKENDS = ("reference", "cpu", "triton")


def choose(tensor: Tensor) -> str:
    """The backend for `tensor`'s device, or the one that GNNXBENCH_BACKEND forces."""
    forced = os.environ.get("GNNXBENCH_BACKEND")
    if not forced:
        if tensor.is_cpu:
            return "cpu"
        return "triton" if tensor.is_cuda and _has_triton() else "reference"
    if forced not in BACKENDS:
        raise ValueError(f"GNNXBENCH_BACKEND={forced!r}: use one of {', '.join(BACKENDS)}")
    if forced == "cpu" and not tensor.is_cpu:
        raise ValueError(f"GNNXBENCH_BACKEND=cpu cannot run on {tensor.device}: unset it")
    if forced == "triton" and not tensor.is_cuda and os.environ.get("TRITON_INTERPRET") != "1":
        raise ValueError("GNNXBENCH_BACKEND=triton needs CUDA tensors, or TRITON_INTERPRET=1")
    return forced


@cache
def load(operation: str, backend: str) -> ModuleType:
    """An operation's implementation, imported on first use so that only its users need Triton."""
    return import_module(f"gnnx_kernels.{operation}.{backend}")


def needs_grad(first: Tensor, second: Tensor | None = None) -> bool:
    tracked = first.requires_grad or (second is not None and second.requires_grad)
    return tracked and torch.is_grad_enabled()


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None
