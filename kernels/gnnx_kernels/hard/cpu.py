"""The CPU path: large float32 jobs run as one compiled loop, and the others as they are."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from gnnx_kernels.hard import reference
from gnnx_kernels.hard.base import Law
from gnnx_kernels.hard.fast_math import DECOMPOSITIONS, uniform

# Compiling takes seconds and a C++ compiler. From here on, a long training run earns that back.
COMPILE_FROM = 500_000
_OPTIONS: dict[str, Any] = {"cpp.enable_floating_point_contract_flag": "fast"}


def run(law: Law, sloped: bool, a: Tensor, b: Tensor, u: Tensor | None) -> list[Tensor]:
    if not _compiles(law, a):
        return reference.run(law, sloped, a, b, u)
    noise = _keys() if u is None else _flat(u)
    found = _compiled_pass(law, sloped, u is None)(_flat(a), _flat(b), noise)
    return [_shaped(tensor, a) for tensor in found]


def chain(law: Law, grads: list[Tensor], slopes: list[Tensor]) -> list[Tensor]:
    if not _compiles(law, slopes[0]):
        return reference.chain(law, grads, slopes)
    flat = [grad.reshape(-1).detach() for grad in grads], [_flat(slope) for slope in slopes]
    return [_shaped(total, slopes[0]) for total in _compiled_chain()(law, *flat)]


def _compiles(law: Law, a: Tensor) -> bool:
    # Loops would be unrolled into thousands of operations, which take minutes to compile.
    return a.numel() >= COMPILE_FROM and a.dtype == torch.float32 and not law.base.loops


def _keys() -> Tensor:
    return torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device="cpu")


def _flat(tensor: Tensor) -> Tensor:
    return tensor.contiguous().view(-1).detach()


def _shaped(flat: Tensor, like: Tensor) -> Tensor:
    # Unlike a view, this may be modified in place after an autograd function returns it.
    return flat.view(like.shape).detach()


@cache
def _compiled_pass(law: Law, sloped: bool, keyed: bool) -> Callable[..., list[Tensor]]:
    from torch.fx.experimental.proxy_tensor import make_fx  # Slow to import; small jobs skip it.

    def fused(a: Tensor, b: Tensor, noise: Tensor) -> list[Tensor]:
        u = uniform(a, noise) if keyed else noise
        return reference.fused(law, 0, sloped, torch.finfo(torch.float32).eps, a, b, u)

    # Tracing first turns the stretch into constants, and gives each law its own code object,
    # where one shared function would reach torch's limit on recompilations.
    a, b, u = (torch.ones(3, dtype=torch.float32, device="cpu") for _ in range(3))
    noise = u[:2].int() if keyed else u
    traced = make_fx(fused, DECOMPOSITIONS, tracing_mode="symbolic")(a, b, noise)
    return torch.compile(traced.forward, fullgraph=True, dynamic=True, options=_OPTIONS)


@cache
def _compiled_chain() -> Callable[..., list[Tensor]]:
    return torch.compile(reference.chain, dynamic=True, options=_OPTIONS)
