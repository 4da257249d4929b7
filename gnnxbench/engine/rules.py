"""Rules that keep a model's forward pass and change its backward one.

They watch torch's functions, so both probes share them, and `F.relu` counts as `nn.ReLU` does.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

Change = Callable[[Tensor], Tensor]

RECTIFIERS = {
    *("relu", "relu6", "leaky_relu", "prelu", "threshold", "elu", "celu", "selu"),
    *("gelu", "silu", "mish", "softplus", "hardswish"),
}


class Rule(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._sloped = False  # within attention, whose leaky ReLU and sigmoid are no activations

    @contextmanager
    def over(self, layers: list[Any]) -> Iterator[None]:
        def mark(inside: bool) -> Callable[..., None]:
            return lambda *_: setattr(self, "_sloped", inside)

        with ExitStack() as hooks:
            for layer in layers:
                if hasattr(layer, "negative_slope"):
                    hooks.enter_context(layer.register_edge_update_forward_pre_hook(mark(True)))
                    hooks.enter_context(layer.register_edge_update_forward_hook(mark(False)))
                    hooks.enter_context(layer.register_message_forward_pre_hook(mark(True)))
                    hooks.enter_context(layer.register_message_forward_hook(mark(False)))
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
        if self.name(func) in RECTIFIERS and result.requires_grad:
            result.register_hook(self.change)
        return result


def same(values: Tensor) -> Tensor:
    return values
