"""Rules that keep a model's forward pass and change its backward one.

They watch torch's functions, so both probes share them, and `F.relu` counts as `nn.ReLU` does.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gnnxbench.engine.nesting import leaves
from gnnxbench.engine.ops import SQUASHES

Change = Callable[[Tensor], Tensor]

_RECTIFIERS = {
    *("relu", "relu6", "leaky_relu", "prelu", "threshold", "elu", "celu", "selu"),
    *("gelu", "silu", "mish", "softplus", "hardswish"),
}
_CUTS = {
    *_RECTIFIERS,
    *SQUASHES,
    *("tanh", "log_sigmoid", "softsign", "hardtanh", "hardsigmoid", "clamp", "clamp_min", "clip"),
    *("abs", "log", "log1p", "pow", "sqrt", "square"),
    *("batch_norm", "layer_norm", "rms_norm", "normalize"),
}
_COEFFICIENTS = {"exp", "edge_softmax"}


class Rule(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._sloped = False  # within a layer whose leaky ReLU and sigmoid are its attention's

    @contextmanager
    def over(self, layers: list[Any]) -> Iterator[None]:
        def mark(inside: bool) -> Callable[..., None]:
            return lambda *_: setattr(self, "_sloped", inside)

        with ExitStack() as hooks:
            for layer in layers:
                if hasattr(layer, "negative_slope"):
                    hooks.enter_context(layer.register_forward_pre_hook(mark(True)))
                    hooks.enter_context(layer.register_forward_hook(mark(False)))
            with self:
                yield

    def name(self, function: Any) -> str:
        name = getattr(function, "__name__", "").strip("_")
        return "" if self._sloped and name in ("leaky_relu", "sigmoid") else name


class Rectifying(Rule):
    """Passes the gradient that reaches each rectifier's output through `change`."""

    def __init__(self, change: Change) -> None:
        super().__init__()
        self.change = change

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.name(func) in _RECTIFIERS and result.requires_grad:
            result.register_hook(self.change)
        return result


def same(values: Tensor) -> Tensor:
    return values


class Form(NamedTuple):
    """What stands in for each weight and bias, and for each value that enters a linear stretch."""

    weight: Change = same
    bias: Change = same
    value: Change = same


class Cut(NamedTuple):
    before: Tensor  # what a linear stretch gives
    after: Tensor  # the true result of the function that follows, in the form; a leaf


class Cutter(Rule):
    """Cuts the model at each activation and norm, into stretches that are linear.

    Attention and gates count as constants. `true` is the cutter of a pass in the plain form,
    which knows the real values.
    """

    def __init__(self, form: Form, true: "Cutter | None", inputs: list[Tensor]) -> None:
        super().__init__()
        self.form, self.cuts = form, list[Cut]()
        self.squashed: set[Tensor] = set()  # the last cut's result, if that is a softmax or sigmoid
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

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = [each for each in leaves((args, kwargs)) if isinstance(each, Tensor)]
        active = [each for each in tensors if each in self._active]
        if self._paused or not active:
            return func(*args, **kwargs)
        name = self.name(func)
        if name in _COEFFICIENTS:
            return self._real(lambda: func(*args, **kwargs))
        if name in _CUTS and args and args[0] is active[0]:
            result = self._cut(func, args, kwargs, name)
        else:
            changed = self._changed(name, tensors, active)
            args = [changed.get(each, each) if isinstance(each, Tensor) else each for each in args]
            kwargs = {
                k: changed.get(v, v) if isinstance(v, Tensor) else v for k, v in kwargs.items()
            }
            result = func(*args, **kwargs)
        self._active.update(
            each for each in leaves([result]) if isinstance(each, Tensor) and each.requires_grad
        )
        return result

    def _changed(self, name: str, tensors: list[Tensor], active: list[Tensor]) -> dict[Any, Tensor]:
        fixed, form = [each for each in tensors if each not in self._active], self.form
        if name in ("linear", "matmul", "mm"):
            return {t: form.weight(t) if t.dim() > 1 else form.bias(t) for t in fixed}
        if name in ("add", "radd", "iadd"):
            return {each: form.bias(each) for each in fixed}
        if name in ("mul", "imul") and len(active) == 2:  # the narrower one is a gate
            gate = min(active[::-1], key=torch.numel)
            return {gate: self._real(lambda: gate)}
        return {}

    def _cut(self, func: Any, args: Any, kwargs: Any, name: str) -> Tensor:
        x = args[0]
        after = self.form.value(self._real(lambda: func(x.detach().clone(), *args[1:], **kwargs)))
        self.cuts.append(Cut(x.clone(), after.detach().requires_grad_()))
        if kwargs.get("inplace") or func.__name__.endswith("_"):
            return x.copy_(self.cuts[-1].after)
        result = self.cuts[-1].after.clone()  # the model may change it in place
        self.squashed = {result} if name in SQUASHES else set()
        return result
