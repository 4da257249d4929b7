"""Hand a module features that are only formed if it does more with them than a linear map.

Most models start with one. Its product is then made once for each node, as in the fused probe.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from gnnx_kernels.linear import linear
from gnnxbench.engine.nesting import leaves

# From a weight to the features' product with it, or from None to the features.
Rows = Callable[[Tensor | None], Tensor]

# These read no values, unless they return a new tensor.
_BLIND = {"size", "dim", "__get__", "__len__", "is_floating_point", "dropout", "to", "float"}


class Multiplying(TorchFunctionMode):
    """Runs a module's dense layers on the kernel `linear`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.linear and not kwargs and _plain(*args):
            return linear(*args)
        return func(*args, **(kwargs or {}))


def _plain(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    shaped = x.dim() > 1 and weight.dim() == 2 and (bias is None or bias.shape == weight.shape[:1])
    return shaped and x.layout == weight.layout == torch.strided


class Projecting(Multiplying):
    def __init__(self, rows: Rows, count: int, like: Tensor) -> None:
        super().__init__()
        self.rows = rows
        self.stand_in = like.new_full((), torch.nan).expand(count, like.size(1))
        self.formed: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.linear and not kwargs and isinstance(args[1], nn.Parameter):
            x, weight, bias = args[0], args[1], args[2] if args[2:] else None
            if x is self.stand_in and self.formed is None:
                return self.rows(weight).clone() if bias is None else self.rows(weight) + bias
        if not any(each is self.stand_in for each in leaves((args, kwargs))):
            return super().__torch_function__(func, types, args, kwargs)
        if self.formed is None:
            if getattr(func, "__name__", "") in _BLIND:
                result = func(*args, **kwargs)
                if result is self.stand_in or not isinstance(result, Tensor):
                    return result
            self.formed = self.rows(None).clone()
        args, kwargs = tree_map(lambda t: self.formed if t is self.stand_in else t, (args, kwargs))
        return func(*args, **kwargs)
