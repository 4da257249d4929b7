"""Writes pointwise torch code out as Triton source, by running it on symbols."""

from collections.abc import Callable
from typing import Any

import torch

from gnnx_kernels.hard.special import repeat

# Triton's own exp and log are approximate, so these all come from CUDA's maths library.
_SAME_NAME = ("atan2", "erfc", "exp", "expm1", "lgamma", "log", "log1p", "sin", "sqrt")
LIBRARY = {"normcdfinv": torch.special.ndtri, **{name: getattr(torch, name) for name in _SAME_NAME}}
_TEMPLATES: dict[Callable[..., Any], str] = {
    **{function: f"libdevice.{name}({{all}})" for name, function in LIBRARY.items()},
    torch.abs: "tl.abs({0})",
    torch.add: "{0} + {alpha} * {1}",
    torch.addcdiv: "{0} + {value} * {1} / {2}",
    torch.addcmul: "{0} + {value} * {1} * {2}",
    torch.lerp: "tl.where({2} == 1, {1}, {0})",  # Weights are always 0 or 1.
    torch.minimum: "tl.minimum({0}, {1}, propagate_nan=tl.PropagateNan.ALL)",
    torch.ones_like: "tl.full({0}.shape, 1, {0}.dtype)",
    torch.sigmoid: "1 / (1 + libdevice.exp(-{0}))",
    torch.zeros_like: "tl.full({0}.shape, 0, {0}.dtype)",
}


class Transcript:
    """The lines of a kernel's body."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 1

    def write(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def assign(self, expression: str) -> "Symbol":
        symbol = Symbol(self, f"v{len(self.lines)}")
        self.write(f"{symbol} = {expression}")
        return symbol

    def loop(self, count: int, step: Callable[..., Any], *state: "Symbol") -> tuple["Symbol", ...]:
        carried = tuple(self.assign(str(symbol)) for symbol in state)
        index = f"k{len(self.lines)}"
        self.write(f"for {index} in range({count}, 0, -1):")
        self.depth += 1
        updated = step(Symbol(self, index), *carried)
        self.write(f"{_listed(carried)} = {_listed(updated)}")
        self.depth -= 1
        return carried


def _operator(template: str) -> Callable[..., Any]:
    return lambda *operands: operands[0].transcript.assign(template.format(*operands))


class Symbol:
    """A variable of the kernel, which stands in for a tensor."""

    def __init__(self, transcript: Transcript, name: str) -> None:
        self.transcript, self.name = transcript, name

    def __str__(self) -> str:
        return self.name

    __add__, __radd__ = _operator("{0} + {1}"), _operator("{1} + {0}")
    __sub__, __rsub__ = _operator("{0} - {1}"), _operator("{1} - {0}")
    __mul__, __rmul__ = _operator("{0} * {1}"), _operator("{1} * {0}")
    __truediv__, __rtruediv__ = _operator("{0} / {1}"), _operator("{1} / {0}")
    __lt__, __gt__, __eq__ = _operator("{0} < {1}"), _operator("{0} > {1}"), _operator("{0} == {1}")
    __neg__, __rfloordiv__ = _operator("-{0}"), _operator("{1} // {0}")
    double, type_as = _operator("{0}.to(tl.float64)"), _operator("{0}.to({1}.dtype)")

    def clamp(self, min: float | None = None, max: float | None = None) -> "Symbol":
        found = self
        for bound, beyond in ((min, "<"), (max, ">")):
            if bound is not None:
                # A bare literal would be rounded to float32. NaN fails the test, and so stays.
                limit = self.transcript.assign(f"tl.full({self}.shape, {bound}, {self}.dtype)")
                found = self.transcript.assign(
                    f"tl.where({found} {beyond} {limit}, {limit}, {found})"
                )
        return found

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is repeat:
            return args[-1].transcript.loop(*args)
        if function is torch.clamp:
            return cls.clamp(*args, **kwargs)
        expression = _TEMPLATES[function].format(*args, all=_listed(args), **(kwargs or {}))
        return args[0].transcript.assign(expression)


def _listed(symbols: tuple[Symbol, ...]) -> str:
    return ", ".join(map(str, symbols))
