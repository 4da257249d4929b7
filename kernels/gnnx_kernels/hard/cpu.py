"""The CPU path: large float32 jobs run as one compiled loop, and the others as they are."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from gnnx_kernels.hard import reference, rule
from gnnx_kernels.hard.base import Law
from gnnx_kernels.hard.fast_math import DECOMPOSITIONS, uniform

# Compiling takes seconds and a C++ compiler. From here on, a long training run earns that back.
COMPILE_FROM = 500_000


def run(law: Law, sloped: bool, a: Tensor, b: Tensor, u: Tensor | None) -> list[Tensor]:
    # Loops would be unrolled into thousands of operations, which take minutes to compile.
    if a.numel() < COMPILE_FROM or a.dtype != torch.float32 or law.base.loops:
        return _uncompiled(law, sloped, a, b, torch.rand_like(a) if u is None else u)
    if u is None:
        keys = torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device="cpu")
        u = _compile(uniform)(_flat(a), keys)
    found = _compile(_traced(law, sloped))(_flat(a), _flat(b), _flat(u))
    return [_shaped(tensor, a) for tensor in found]


def _uncompiled(law: Law, sloped: bool, a: Tensor, b: Tensor, u: Tensor) -> list[Tensor]:
    if a.numel() <= rule.CHUNK:
        return reference.run(law, sloped, a, b, u)
    found = (reference.run(law, sloped, *chunk) for chunk in rule.chunks(a, b, u))
    return [_shaped(torch.cat(pieces), a) for pieces in zip(*found, strict=True)]


def _shaped(flat: Tensor, like: Tensor) -> Tensor:
    # A view could not be modified in place after an autograd function has returned it.
    return flat.view(like.shape).detach()


def _flat(tensor: Tensor) -> Tensor:
    return tensor.contiguous().view(-1).detach()


@cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    options: dict[str, Any] = {"cpp.enable_floating_point_contract_flag": "fast"}
    return torch.compile(function, fullgraph=True, dynamic=True, options=options)


@cache
def _traced(law: Law, sloped: bool) -> Callable[..., list[Tensor]]:
    """The pass with its stretch as constants, in a function of its own.

    One function for all laws would reach torch's limit on recompilations.
    """
    from torch.fx.experimental.proxy_tensor import make_fx  # Slow to import; small jobs skip it.

    def fused(a: Tensor, b: Tensor, u: Tensor) -> list[Tensor]:
        return reference.fused(law, 0, sloped, torch.finfo(torch.float32).eps, a, b, u)

    examples = torch.ones(3, 2, dtype=torch.float32, device="cpu")
    return make_fx(fused, DECOMPOSITIONS)(*examples).forward
