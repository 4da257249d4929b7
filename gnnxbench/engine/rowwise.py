"""Lower the torch calls between a model's layers. Those that treat each row alone are replayed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from gnnxbench.engine.ops import NotLowered, Op, Product, Relu, Rowwise
from gnnxbench.engine.program import Builder

_POINTWISE = {
    *("relu6", "leaky_relu", "elu", "celu", "selu", "gelu", "silu", "mish", "threshold"),
    *("sigmoid", "log_sigmoid", "tanh", "softplus", "softsign", "hardtanh", "hardswish"),
    *("add", "iadd", "radd", "sub", "isub", "rsub", "mul", "imul", "rmul", "div", "truediv"),
    *("abs", "neg", "exp", "log", "log1p", "pow", "sqrt", "square", "hardsigmoid"),
    *("clamp", "clamp_min", "clip", "maximum", "minimum"),
}
# Their other tensors are weights, with no row for each node.
_WEIGHTED = frozenset({"batch_norm", "layer_norm", "rms_norm", "prelu", "linear", "matmul", "mm"})
_RESHAPES = frozenset({"view", "reshape", "squeeze", "unsqueeze", "flatten", "contiguous", "clone"})
_LOOKUPS = frozenset({"embedding", "embedding_bag", "one_hot", "to", "float", "long"})
# Functions along a dimension: its place among the arguments, and its default.
_ALONG: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("softmax", "log_softmax", "sum", "mean", "amax", "max"), (1, None)),
    **dict.fromkeys(("cat", "concat", "stack"), (1, 0)),
    "normalize": (2, 1),
    "chunk": (2, 0),
}
_POOLS: dict[str, Literal["sum", "mean", "max"]] = {
    "sum": "sum",
    "mean": "mean",
    "amax": "max",
    "max": "max",
}

EdgeValues = Callable[[dict[str, Tensor]], Tensor]


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    in_place: bool
    output: Tensor
    position: int  # of `output`, where the function returns several tensors

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def pooling(self, nodes: int) -> Literal["sum", "mean", "max"] | None:
        """The kind of pooling, if this reduces a matrix over its nodes."""
        if self.name not in _POOLS or self.position or not self.args:
            return None
        x, dim = self.args[0], self.argument(1, "dim")
        over_nodes = x.dim() == 2 and len(x) == nodes and isinstance(dim, int) and dim in (0, -2)
        return _POOLS[self.name] if over_nodes else None


def lower_call(build: Builder, call: Call, ops: dict[Tensor, Op], rows: int) -> Op:
    """`ops` holds the call's traced arguments, which have `rows` rows."""
    name, output = call.name, call.output
    (first, x), *others = ops.items()
    if name in _RESHAPES and (rows == 1 or output.shape[:1] == (rows,)):
        return x
    if name == "relu":
        return Relu((x,), x.width)
    if name == "linear" and not others and first is call.args[0] and first.size(-1) == x.width:
        return build.linear(x, call.argument(1, "weight"), call.argument(2, "bias"))
    if name == "mul" and len(others) == 1 and first.dim() == others[0][0].dim() == 2:
        narrow, wide = sorted(ops.values(), key=lambda op: op.width)
        if narrow.width == 1:
            return Product((wide, narrow), wide.width)
    plain_sum = name in ("add", "iadd") and not call.kwargs
    if plain_sum and len(others) == 1 and others[0][0].shape == first.shape:
        return build.add(x, others[0][1])
    if not (output.dtype == first.dtype and _treats_rows_alone(call, ops, rows)):
        raise NotLowered(f"the function {name}")
    return Rowwise(tuple(ops.values()), output.numel() // rows, _replay(call, ops, rows), name)


def of_edges(call: Call, sources: dict[Tensor, EdgeValues]) -> EdgeValues | None:
    """The call as a function of the edge attributes, if it treats each edge alone."""
    rows = len(next(iter(sources)))
    known = call.name in _RESHAPES | _LOOKUPS or _treats_rows_alone(call, sources, rows)
    if not known or call.output.shape[:1] != (rows,):
        return None
    replay = _replay(call, sources, rows)
    return lambda attributes: replay(*(each(attributes) for each in sources.values()))


def _treats_rows_alone(call: Call, ops: Mapping[Tensor, Any], rows: int) -> bool:
    name, first = call.name, next(iter(ops))
    leaves, _ = tree_flatten((call.args, call.kwargs))
    constants = [each for each in leaves if isinstance(each, Tensor) and each not in ops]
    if name in _POINTWISE:
        shared = all(each.dim() < first.dim() or each.shape[:1] == (1,) for each in constants)
        return shared and all(each.dim() == call.output.dim() for each in ops)
    if name in _WEIGHTED:
        batch_statistics = name == "batch_norm" and call.argument(5, "training")
        across_rows = (
            name.endswith("norm")
            and name != "batch_norm"
            and (len(call.argument(1, "normalized_shape")) == first.dim() and rows > 1)
        )
        return (
            list(ops) == [first] and first is call.args[0] and not (batch_statistics or across_rows)
        )
    if name in _ALONG:
        position, default = _ALONG[name]
        dim = call.argument(position, "dim", default)
        dims = first.dim() + (name == "stack")
        return not constants and isinstance(dim, int) and dim % dims != 0
    if name == "getitem":
        index = call.args[1]
        return isinstance(index, tuple) and index[0] == slice(None) and len(ops) == 1
    return False


def _replay(call: Call, ops: Mapping[Tensor, Any], rows: int) -> Callable[..., Tensor]:
    """The same call on [any rows, width] matrices in place of the traced arguments."""
    leaves, layout = tree_flatten((call.args, call.kwargs))
    slots = {tensor: position for position, tensor in enumerate(ops)}
    places = [
        (place, slots[leaf], leaf.shape[1:] if leaf.shape[:1] == (rows,) else leaf.shape)
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, Tensor) and leaf in slots
    ]
    function, in_place, position = call.function, call.in_place, call.position

    def replay(*inputs: Tensor) -> Tensor:
        filled = list(leaves)
        for place, slot, shape in places:
            filled[place] = inputs[slot].reshape(-1, *shape)
        if in_place:
            filled[0] = filled[0].clone()
        args, kwargs = tree_unflatten(filled, layout)
        result = function(*args, **kwargs)
        return result if isinstance(result, Tensor) else result[position]

    return replay
