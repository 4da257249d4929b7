"""Read a model's structure by running it once on a small graph, with PyG's layers as leaves."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch_geometric.nn import MessagePassing

from gnnxbench.engine.gates import Gate, Gated
from gnnxbench.engine.graph import Graph
from gnnxbench.engine.lowering import LAYERS
from gnnxbench.engine.nesting import leaves
from gnnxbench.engine.ops import Gating, NotLowered, Op, Pool
from gnnxbench.engine.pooling import global_pool, visible_pooling
from gnnxbench.engine.program import Builder, Program
from gnnxbench.engine.rowwise import Call, EdgeValues, lower_call, of_edges
from gnnxbench.engine.runner import FEATURES, Runner

_SIZES = {"size", "shape", "__len__", "numel"}
_METADATA = {"dim", "ndim", "dtype", "device", "layout", "requires_grad", "grad_fn"}
_LAYOUTS = {"view", "reshape", "squeeze", "flatten", "contiguous", "to", "float", "clone"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


@dataclass(frozen=True)
class Given:
    """An input that is no node state: the edges, the batch vector, an edge attribute or gates."""

    name: str
    gating: Gating | None = None


@dataclass(frozen=True)
class Opaque:
    """A value that cannot be lowered. That is a fault only if the output needs it."""

    cause: str
    structural: bool = False  # it depends on the numbers of nodes and graphs alone


_EDGES, _BATCH = Given("edge_index"), Given("batch")


class Tracer(TorchFunctionMode):
    def __init__(self, graph: Graph, sample: Graph, pooled: bool) -> None:
        super().__init__()
        self.graph, self.sample = graph, sample
        self.build = Builder(graph.x.size(1), 1 + graph.edge_count / graph.node_count, pooled)
        self.reads_sizes = False
        self._known: dict[Tensor, Op | Given | Opaque] = {}
        # Edge attributes, and what the model makes of each edge's own, as functions of them all.
        self._of_edges: dict[Tensor, EdgeValues] = {}
        self.gates: tuple[Op, ...] = ()  # the one on the edges of the `Gated` that is running

    def trace(self, runner: Runner) -> Program:
        inputs = runner.inputs(self.sample, self.sample.copies(1))
        for name, value in inputs.items():
            if isinstance(value, Tensor):
                self._known[value] = Opaque(f"the model reads `{name}`", name == "ptr")
        for name in ("edge_index", "batch", *self.sample.edge_attrs):
            if name in inputs:
                self._known[inputs[name]] = Given(name)
        for name in self.sample.edge_attrs.keys() & inputs.keys():
            self._of_edges[inputs[name]] = itemgetter(name)
        self._known[inputs[FEATURES]] = self.build.features
        if self.graph.layout is not None and (
            len(self.graph.loops) or (self.graph.edge_attrs[Graph.VALUES] != 1).any()
        ):
            raise NotLowered("a sparse adjacency with weights or self-loops")
        with ExitStack() as undo:
            for name, module in runner.module.named_modules():
                if any(hooks for key, hooks in vars(module).items() if key.endswith(_HOOKS)):
                    raise NotLowered(f"a hook on {name or 'the model'}")
                if stand_in := self._forward_of(module):
                    if "forward" in vars(module):
                        raise NotLowered(f"a replaced `forward` on {name}")
                    vars(module)["forward"] = stand_in
                    undo.callback(delattr, module, "forward")
            with visible_pooling(), self:
                output = runner(inputs)
        return Program(self.op(output), self.build.states, self.build.outputs)

    def _forward_of(self, module: nn.Module) -> Callable[..., Tensor] | None:
        if isinstance(module, Gate) and type(module).forward is Gate.forward:
            return partial(self._gate, module)
        if type(module) is Gated and module.gate.over == "edges":
            return partial(module.run, partial(self._behind, module.gate))
        if type(module) in LAYERS or isinstance(module, MessagePassing):
            return partial(self._leaf, module)
        return None

    def _gate(self, gate: Gate, x: Tensor, edge_index: Tensor | None = None) -> Tensor:
        terms = tuple(self.build.linear(self.op(x), weight) for weight in gate.projections())
        gating = Gating(terms, 1, gate)
        if gate.over == "nodes":
            return self._stand_in(gating).flatten()
        if edge_index is None or self._known.get(edge_index) != _EDGES or self.graph.layout:
            raise NotLowered("a gate on other edges than the given ones")
        gates = self.sample.x.new_ones(self.sample.edge_count)
        self._known[gates] = Given("the gates", gating)
        return gates

    @contextmanager
    def _behind(self, gate: Gate, x: Tensor, edge_index: Tensor) -> Iterator[Tensor]:
        if self.gates:
            raise NotLowered("one gated model inside another")
        _, self.gates = self.edge_weights(gate(x, edge_index))
        yield x
        self.gates = ()

    def _leaf(self, layer: nn.Module, *args: Any, **kwargs: Any) -> Tensor:
        if type(layer) not in LAYERS:
            raise NotLowered(f"the layer {type(layer).__name__}")
        op = LAYERS[type(layer)](self, layer, *args, **kwargs)
        if isinstance(layer, MessagePassing):
            self.build.outputs.append(op)
        return self._stand_in(op)

    def _stand_in(self, op: Op) -> Tensor:
        """A tensor of the right shape. Values play no part in tracing."""
        tensor = self.sample.x.new_ones(1 if op.pooled else self.sample.node_count, op.width)
        self._known[tensor] = op
        return tensor

    def op(self, tensor: Any) -> Op:
        known = self._known.get(tensor) if isinstance(tensor, Tensor) else None
        if isinstance(known, Op):
            return known
        if isinstance(known, Given):
            raise NotLowered(f"the model computes with `{known.name}`")
        raise NotLowered(known.cause if known else "a value that does not come from the features")

    def call(self, function: Callable[[Tensor], Tensor], x: Op) -> Op:
        return self.op(function(self._stand_in(x)))

    def layer_input(self, x: Tensor, edge_index: Tensor, size: Any = None) -> Op:
        op = self.op(x)
        if self._known.get(edge_index) != _EDGES:
            raise NotLowered("the model changes its edges")
        if size is not None or op.pooled:
            raise NotLowered("a layer with `size`, or after pooling")
        if self.build.outputs:
            self.build.states.append(op)
        return op

    def pool_input(self, x: Tensor, batch: Tensor | None) -> Op:
        op = self.op(x)
        if op.pooled or (batch is not None and self._known.get(batch) != _BATCH):
            raise NotLowered("pooling by something other than `batch`")
        self.build.states.append(op)
        return op

    def edge_weights(self, values: Tensor | None) -> tuple[str | None, tuple[Op, ...]]:
        """What weighs a layer's edges: the name of an edge attribute, and a gate."""
        if values is None:
            return None, self.gates
        known = self._known.get(values)
        if isinstance(known, Given) and known.gating and not self.gates:
            return None, (known.gating,)
        attributes = self.sample.edge_attrs
        if not (isinstance(known, Given) and known.name in attributes):
            raise NotLowered("edge weights that the model computes")
        if attributes[known.name].shape[1:].numel() != 1:
            raise NotLowered("edge weights with several columns")
        return known.name, self.gates

    def edge_values(self, values: Tensor) -> EdgeValues:
        if values not in self._of_edges:
            raise NotLowered("edge attributes that are no function of each edge's own")
        return self._of_edges[values]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        traced = [
            each
            for each in leaves((args, kwargs))
            if isinstance(each, Tensor) and each in self._known
        ]
        if not traced:
            return func(*args, **kwargs)
        first = args[0] if args and isinstance(args[0], Tensor) else traced[0]
        version = first._version
        result = func(*args, **kwargs)
        changed = first._version != version
        if result is first and not changed:  # such as dropout in evaluation mode
            return result
        name = getattr(func, "__name__", "")
        name = getattr(func, "__self__", func).__name__ if name == "__get__" else name
        results = result if isinstance(result, tuple | list) else [result]
        outputs = [first] if changed else [each for each in results if isinstance(each, Tensor)]
        if not outputs:
            self._read(name, traced, args[1:] or tuple(kwargs.values()))
        for position, output in enumerate(outputs):
            call = Call(func, name.strip("_"), args, kwargs, changed, output, position)
            sources = {each: self._of_edges[each] for each in traced if each in self._of_edges}
            self._of_edges.pop(output, None)
            if len(sources) == len(set(traced)) and (values := of_edges(call, sources)):
                self._of_edges[output] = values
            try:
                self._known[output] = self._lower(call, traced)
            except NotLowered as error:
                self._known[output] = Opaque(str(error), all(map(self._structural, traced)))
        return result

    def _structural(self, tensor: Tensor) -> bool:
        known = self._known[tensor]
        return known == _BATCH or (isinstance(known, Opaque) and known.structural)

    def _read(self, name: str, traced: list[Tensor], arguments: tuple[Any, ...]) -> None:
        """Python is handed something about a tensor, and may branch on it."""
        if name in _SIZES or all(map(self._structural, traced)):
            self.reads_sizes |= not (name == "size" and arguments in ((1,), (-1,)))
        elif name not in _METADATA and not name.startswith("is_"):
            raise NotLowered("control flow that depends on the data")

    def _lower(self, call: Call, traced: list[Tensor]) -> Op | Given:
        known = self._known[traced[0]]
        if isinstance(known, Given) and call.name in _LAYOUTS and call.args[0] is traced[0]:
            return known
        pooling = call.pooling(self.sample.node_count)
        if call.function is global_pool or pooling:
            state = self.pool_input(call.args[0], None if pooling else call.args[1])
            return Pool((state,), state.width, pooling or call.kwargs["reduce"], state)
        ops = {tensor: self.op(tensor) for tensor in traced}
        if len({op.pooled for op in ops.values()}) > 1:
            raise NotLowered("graph vectors that are sent back to the nodes")
        rows = 1 if ops[traced[0]].pooled else self.sample.node_count
        return lower_call(self.build, call, ops, rows)


def trace(runner: Runner, graph: Graph, sample: Graph, pooled: bool) -> tuple[Program, bool]:
    """The model's program, and whether the model looked at the size of its graph."""
    tracer = Tracer(graph, sample, pooled)
    with torch.no_grad():
        return tracer.trace(runner), tracer.reads_sizes
