"""The CUDA path: one Triton kernel per law, transcribed from the reference on first use."""

import linecache
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from gnnx_kernels.hard import reference
from gnnx_kernels.hard.base import Law
from gnnx_kernels.hard.transcript import LIBRARY, Transcript

_BLOCK = 256
_HEAD = """\
def hard_kernel(a, b, u, {outputs}, size):
    at = tl.program_id(0).to(tl.int64) * {block} + tl.arange(0, {block})
    inside = at < size
"""


def run(law: Law, sloped: bool, a: Tensor, b: Tensor, u: Tensor | None) -> list[Tensor]:
    # Rounded up, so that shapes which drift in training do not keep asking for new kernels.
    terms = triton.next_power_of_2(law.base.terms_for(a, b))
    kernel, count = _kernel(law, terms, sloped, torch.finfo(a.dtype).eps)
    inputs = [t.contiguous() for t in (a, b, torch.rand_like(a) if u is None else u)]
    outputs = [a.new_empty(a.shape) for _ in range(count)]
    with torch.cuda.device_of(a):
        kernel[(triton.cdiv(a.numel(), _BLOCK),)](*inputs, *outputs, a.numel())
    return outputs


@cache
def _kernel(law: Law, terms: int, sloped: bool, eps: float) -> tuple[Any, int]:
    """The kernel, and how many outputs it writes."""
    body = Transcript()
    inputs: list[Any] = [body.assign(f"tl.load({x} + at, mask=inside, other=0.5)") for x in "abu"]
    found = reference.fused(law, terms, sloped, eps, *inputs)
    outputs = [f"out{k}" for k in range(len(found))]
    for output, symbol in zip(outputs, found, strict=True):
        body.write(f"tl.store({output} + at, {symbol}, mask=inside)")
    source = _HEAD.format(outputs=", ".join(outputs), block=_BLOCK) + "\n".join(body.lines) + "\n"

    # Triton reads a kernel's text through `inspect`, which looks in this cache.
    name = f"<hard kernel {law}, {terms}, {sloped}, {eps}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope: dict[str, Any] = {"__name__": __name__, "tl": tl, "libdevice": libdevice}
    if triton.knobs.runtime.interpret:
        scope["libdevice"] = SimpleNamespace(**{f: partial(_interpreted, f) for f in LIBRARY})
    exec(compile(source, name, "exec"), scope)
    return triton.jit(scope["hard_kernel"]), len(outputs)


def _interpreted(name: str, *blocks: Any) -> Any:
    """Triton's interpreter cannot call CUDA's maths library, so torch's function stands in."""
    value = LIBRARY[name](*(torch.tensor(block.handle.data) for block in blocks))
    handle = blocks[0].handle
    return tl.tensor(type(handle)(value.numpy(), handle.dtype), blocks[0].type)
