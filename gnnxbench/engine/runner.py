"""A private copy of the user's model, and how to call it on a piece of a graph."""

import copy
import inspect
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.explain.algorithm.utils import clear_masks
from torch_geometric.nn import MessagePassing, Sequential
from torch_geometric.nn.aggr import Aggregation, AttentionalAggregation

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.gates import Gate, Gated
from gnnxbench.engine.graph import Graph, Piece, offsets

_ALIASES = {"adj_t": "edge_index", "adj": "edge_index"}
_SUPPLIED = {"x", "edge_index", "batch", "ptr", "num_graphs"}


def private_copy(model: nn.Module) -> nn.Module:
    """Frozen, in evaluation mode, with PyG's caches and masks off."""
    model = getattr(model, "_orig_mod", model)  # as it was before `torch.compile`
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError(
            "the model has lazy parameters that were never initialised; train it first"
        )
    # Tensors that a forward pass left on the model cannot be copied with their autograd graph.
    left = torch.utils._pytree.tree_leaves([vars(module) for module in model.modules()])
    memo = {id(each): each.detach() for each in left if isinstance(each, Tensor) and each.grad_fn}
    state = random.getstate()  # copying PyG's Sequential draws from it
    private = copy.deepcopy(model, memo).eval().requires_grad_(False)
    random.setstate(state)
    clear_masks(private)
    for module in private.modules():
        if isinstance(module, MessagePassing) and getattr(module, "cached", False):
            vars(module).update({key: None for key in vars(module) if key.startswith("_cached")})
            module.cached = False
    return private


def _parameters(model: nn.Module) -> dict[str, bool]:
    """The names of the arguments of `forward`, and whether each is required."""
    if isinstance(model, Gated):
        return _parameters(model.model)
    if isinstance(model, Sequential):  # its `forward` may show only *args
        return dict.fromkeys(model.signature.param_dict, True)
    return {
        each.name: each.default is each.empty
        for each in inspect.signature(model.forward).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


class Runner:
    def __init__(self, model: nn.Module) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        self.module = private_copy(model)
        self.layers = [each for each in self.module.modules() if isinstance(each, MessagePassing)]
        parts = list(self.module.modules())
        self.gates = [each for each in parts if isinstance(each, Gate)]
        inner = {part for layer in self.layers for part in layer.modules()}
        self.pools = [each for each in parts if isinstance(each, Aggregation) and each not in inner]
        self.attention_pools = [
            each for each in self.pools if isinstance(each, AttentionalAggregation)
        ]
        flows = {layer.flow for layer in self.layers}
        if len(flows) > 1:
            raise Unsupported("the model's layers differ in `flow`, so a field has no direction")
        self.reverse = flows == {"target_to_source"}
        tensors = chain(self.module.parameters(), self.module.buffers())
        first = next((each for each in tensors if each.is_floating_point()), torch.empty(0))
        self.device, self.dtype = first.device, first.dtype

        self.parameters = _parameters(self.module)
        self.required = [name for name, required in self.parameters.items() if required]
        names = set(self.parameters)
        self.takes_data = len(self.required) == 1 and not names & {"x", "edge_index", *_ALIASES}
        if "edge_label_index" in self.required:
            raise Unsupported("the model takes edge_label_index: link prediction is not supported")
        self.wanted = None if self.takes_data else names
        # Modules that embed integer features, with the width of each call's output.
        self.embeddings: list[tuple[nn.Module, int]] = []

    def edge_index(self, piece: Piece) -> Tensor:
        return torch.stack([piece.source, piece.receiver][:: -1 if self.reverse else 1])

    def inputs(self, graph: Graph, piece: Piece, x: Tensor | None = None) -> dict[str, Any]:
        """All that the model may ask for, by name. Every tensor is new, so it may change them."""
        edge_index = self.edge_index(piece)
        inputs = {
            **copy.deepcopy(graph.constants),
            "features": graph.x.index_select(0, piece.nodes) if x is None else x,
            "edge_index": edge_index,
            "batch": piece.part.clone(),
            "ptr": offsets(torch.bincount(piece.part, minlength=len(piece.graphs))),
            "num_graphs": len(piece.graphs),
        }
        for attributes, index in (
            (graph.node_attrs, piece.nodes),
            (graph.edge_attrs, piece.columns),
            (graph.graph_attrs, piece.graphs),
        ):
            inputs |= {key: value.index_select(0, index) for key, value in attributes.items()}
        if graph.layout is not None:
            size = (len(piece.nodes),) * 2
            adjacency = torch.sparse_coo_tensor(
                edge_index.flip(0), inputs.pop(Graph.VALUES), size, check_invariants=False
            )
            inputs["edge_index"] = adjacency.coalesce().to_sparse(layout=graph.layout)
        return inputs

    def __call__(self, inputs: dict[str, Any]) -> Tensor:
        features = inputs["features"]
        named = {"x": features} | {key: value for key, value in inputs.items() if key != "features"}
        args, kwargs = self._arguments(named)
        with self._injecting(features):
            output = self.module(*args, **kwargs)
        if not (isinstance(output, Tensor) and output.is_floating_point()):
            kind = output.dtype if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"the model must return one float tensor, not {kind}; wrap it")
        return output

    def _arguments(self, named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        if self.takes_data:
            if named["edge_index"].layout != torch.strided:
                named["adj_t"] = named["edge_index"]
            return [Data(**named)], {}
        if not self.parameters:
            return [named["x"], named["edge_index"]], {}
        kwargs = {}
        for position, parameter in enumerate(self.parameters):
            name = _ALIASES.get(parameter, parameter)
            if name in named:
                kwargs[parameter] = named[name]
            elif parameter in self.required:
                if position > 1:
                    known = ", ".join(sorted(_SUPPLIED))
                    raise InputError(
                        f"the model's forward needs {name!r}, which is neither an attribute of "
                        f"the data nor one of {known}"
                    )
                kwargs[parameter] = named[("x", "edge_index")[position]]
        leading = takewhile(kwargs.__contains__, list(self.parameters)[:2])
        return [kwargs.pop(name) for name in leading], kwargs

    @contextmanager
    def _injecting(self, features: Tensor) -> Iterator[None]:
        """Put `features` in place of what the embeddings return."""
        widths = [width for _, width in self.embeddings]
        ends = iter(torch.tensor(widths).cumsum(0).tolist() if len(widths) > 1 else widths)

        def inject(module: nn.Module, args: Any, output: Tensor) -> Tensor:
            end, width = next(ends), output.shape[1:].numel()
            part = features[:, end - width : end] if len(widths) > 1 else features
            return part.reshape(-1, *output.shape[1:])

        with ExitStack() as hooks:
            for module in dict(self.embeddings):
                hooks.enter_context(module.register_forward_hook(inject))
            yield

    def embed(self, graph: Graph) -> Graph:
        """Replace integer features by the outputs of the outermost modules that embed them."""
        sample = graph.sample(13)
        found = self._embedding_calls(sample, self.module.modules())
        if not found:
            return replace(graph, x=graph.x.to(self.dtype).reshape(graph.node_count, -1))
        calls = self._embedding_calls(graph, iter(dict(found)), stop_after=len(found))
        self.embeddings = [(module, output.size(1)) for module, output in calls]
        x = torch.cat([output for _, output in calls], 1)
        return replace(graph, x=x, node_attrs={**graph.node_attrs, "x": graph.x})

    def _embedding_calls(
        self, graph: Graph, modules: Iterator[nn.Module], stop_after: int | None = None
    ) -> list[tuple[nn.Module, Tensor]]:
        calls: list[tuple[nn.Module, Tensor]] = []

        def note(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
            given = args[0] if args else None
            if not (isinstance(given, Tensor) and isinstance(output, Tensor)):
                return
            per_node = given.shape[:1] == output.shape[:1] == (graph.node_count,)
            if per_node and output.is_floating_point() and not given.is_floating_point():
                inner = set(module.modules()) - {module}
                calls[:] = [call for call in calls if call[0] not in inner]
                calls.append((module, output.reshape(graph.node_count, -1).clone()))
                if len(calls) == stop_after:
                    raise _Enough

        with ExitStack() as hooks:
            for module in modules:
                if not any(isinstance(each, MessagePassing) for each in module.modules()):
                    hooks.enter_context(module.register_forward_hook(note))
            with suppress(_Enough):
                self(self.inputs(graph, graph.copies(1)))
        return calls


class _Enough(Exception):
    """Ends a forward pass that has shown what was wanted."""
