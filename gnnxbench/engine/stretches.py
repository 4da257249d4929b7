"""Cut a running model at each activation and norm, into stretches that are linear.

Attention, gates and divisors count as constants, and a maximum keeps its true winners.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnxbench.engine.nesting import leaves
from gnnxbench.engine.ops import SQUASHES
from gnnxbench.engine.rules import RECTIFIERS, Change, Rule, same

_CUTS = {
    *RECTIFIERS,
    *SQUASHES,
    *("tanh", "log_sigmoid", "softsign", "hardtanh", "hardsigmoid", "clamp", "clamp_min", "clip"),
    *("abs", "log", "log1p", "pow", "sqrt", "square"),
    *("batch_norm", "layer_norm", "rms_norm", "group_norm", "instance_norm", "normalize"),
}
_CONSTANTS = {"exp", "edge_softmax", "rsqrt", "reciprocal", "norm", "std", "var"}
_CHOICES = {"max", "amax", "maximum", "min", "amin", "minimum"}
# What may follow the softmax or sigmoid that closes a model.
_TRAILING = {
    *("getitem", "view", "reshape", "squeeze", "unsqueeze", "flatten", "transpose", "expand"),
    *("contiguous", "clone", "to", "float", "log", "clamp"),
}


class Form(NamedTuple):
    """What stands in for each weight and bias, and for each value that enters a stretch."""

    weight: Change = same
    bias: Change = same
    value: Change = same
    signs: bool = True  # False takes every other factor as positive, and subtracts nothing


class Cut(NamedTuple):
    before: Tensor  # what a stretch gives
    after: Tensor  # the true result of the function that follows, in the form; a leaf


class Cutter(Rule):
    """`true` is the cutter of a pass in the plain form, which knows the real values.

    The cuts from number `stop` on are left out, with their functions.
    """

    def __init__(
        self, form: Form, true: "Cutter | None", inputs: list[Tensor], stop: int | None
    ) -> None:
        super().__init__()
        self.form, self.stop, self.cuts = form, stop, list[Cut]()
        self.closing: int | None = None  # the cut that turns logits into the output, if any
        self._active = set(inputs)  # what depends on the features
        self._values: list[Tensor] = []
        self._true = None if true is None else iter(true._values)
        self._paused = False

    def _real(self, compute: Callable[[], Tensor]) -> Tensor:
        if self._true is not None:
            return next(self._true)
        self._values.append(compute().detach().clone())
        return self._values[-1]

    @contextmanager
    def constant(self, modules: list[Any]) -> Iterator[None]:
        """What these modules return is constant."""

        def leave(module: nn.Module, args: Any, output: Tensor) -> Tensor:
            value = self._real(lambda: output)
            self._paused = False
            return value

        with ExitStack() as hooks:
            for module in modules:
                pause = module.register_forward_pre_hook(lambda *_: setattr(self, "_paused", True))
                hooks.enter_context(pause)
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    def _is_active(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value in self._active

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._paused or not any(map(self._is_active, leaves((args, kwargs)))):
            return func(*args, **kwargs)
        name, first = self.name(func), len(self.cuts)
        if name in _CONSTANTS:
            return self._real(lambda: func(*args, **kwargs))
        if name in _CUTS and args and self._is_active(args[0]):
            result = args[0] if first == self.stop else self._cut(func, args, kwargs)
        elif name in _CHOICES or kwargs.get("reduce") in _CHOICES or _reduces(name, args):
            result = self._chosen(func, args, kwargs)
        else:
            result = self._linear(name, func, list(args), kwargs)
        found = [
            each for each in leaves([result]) if isinstance(each, Tensor) and each.requires_grad
        ]
        self._active.update(found)
        if found and name not in _TRAILING:
            self.closing = first if name in SQUASHES else None
        return result

    def _cut(self, func: Any, args: Any, kwargs: Any) -> Tensor:
        x = args[0]
        after = self.form.value(self._real(lambda: func(x.detach().clone(), *args[1:], **kwargs)))
        self.cuts.append(Cut(x.clone(), after.detach().requires_grad_()))
        if kwargs.get("inplace") or _in_place(func):
            return x.copy_(self.cuts[-1].after)
        return self.cuts[-1].after.clone()  # the model may change it in place

    def _chosen(self, func: Any, args: Any, kwargs: Any) -> Any:
        """A maximum's derivative at its true inputs picks the true winners from any others."""
        places = [place for place, each in enumerate(args) if self._is_active(each)]
        real = tuple(self._real(args[place].detach) for place in places)
        if self._true is None or not places:
            return func(*args, **kwargs)

        def run(*inputs: Tensor) -> Any:
            filled = list(args)
            for place, each in zip(places, inputs, strict=True):
                filled[place] = each
            return (getattr(torch, func.__name__[:-1]) if _in_place(func) else func)(
                *filled, **kwargs
            )

        true = run(*real)
        tangents = tuple(args[place] for place in places)
        if isinstance(true, Tensor):
            picked = torch.func.jvp(run, real, tangents)[1]
            return args[0].copy_(picked) if _in_place(func) else picked
        return type(true)((torch.func.jvp(lambda *x: run(*x)[0], real, tangents)[1], true[1]))

    def _linear(self, name: str, func: Any, args: list[Any], kwargs: Any) -> Any:
        form, active = self.form, list(map(self._is_active, args))

        def change(how: Change) -> None:
            for place, each in enumerate(args):
                if isinstance(each, Tensor | float | int) and not active[place]:
                    args[place] = how(torch.as_tensor(each))

        if name in ("linear", "matmul", "mm"):
            change(lambda each: form.weight(each) if each.dim() > 1 else form.bias(each))
        elif name in ("add", "radd", "iadd", "sub", "isub", "rsub"):
            change(form.bias)
            if "sub" in name and not form.signs:
                func = Tensor.add_ if _in_place(func) or name == "isub" else torch.add
        elif name == "neg" and not form.signs:
            return args[0].clone()
        elif name in ("mul", "imul", "rmul", "div", "truediv", "itruediv", "propagate"):
            if name != "propagate" and active == [True, True]:
                # The divisor, or the narrower factor, which is a gate.
                place = int("div" in name or args[1].numel() <= args[0].numel())
                if args[0] is args[1]:
                    return self._real(lambda: func(*args))
                args[place], active[place] = self._real(args[place].detach), False
            if not form.signs:
                change(_positive)
        return func(*args, **kwargs)


def _positive(factor: Tensor) -> Tensor:
    """Unlike `abs`, it passes a scale's gradient on where the factor is 0."""
    return factor.where(factor >= 0, -factor)


def _in_place(func: Any) -> bool:
    return func.__name__.endswith("_") and not func.__name__.endswith("__")


def _reduces(name: str, args: Any) -> bool:
    """Whether it is a `scatter_reduce` that names its choice by position."""
    return name == "scatter_reduce" and len(args) > 4 and args[4] in _CHOICES
