"""How to call the user's model on a piece of a graph."""

import copy
import inspect
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing, Sequential
from torch_geometric.nn.aggr import Aggregation, AttentionalAggregation

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.copying import private_copy
from gnnxbench.engine.embedding import Embedding, Enough
from gnnxbench.engine.gates import Gate, Gated
from gnnxbench.engine.graph import Graph, Piece, offsets

FEATURES = "edited features"  # a key of the inputs that no attribute can have
_ALIASES = {"adj_t": "edge_index", "adj": "edge_index"}
_EXTRAS = ("edge_weight", "edge_attr", "edge_type", "batch")
_SUPPLIED = {"x", "edge_index", "batch", "ptr", "num_graphs"}


def _parameters(model: nn.Module) -> tuple[dict[str, bool], bool]:
    """Whether each named argument of `forward` is required, and whether it takes **kwargs."""
    if isinstance(model, Gated):
        return _parameters(model.model)
    if isinstance(model, Sequential):  # its `forward` may show only *args
        return dict.fromkeys(model.signature.param_dict, True), False
    listed = inspect.signature(model.forward).parameters.values()
    named = {
        each.name: each.default is each.empty
        for each in listed
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    return named or {"x": True, "edge_index": True}, any(e.kind == e.VAR_KEYWORD for e in listed)


class Runner:
    def __init__(self, model: nn.Module) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        self.module = private_copy(model)
        self.layers = [each for each in self.module.modules() if isinstance(each, MessagePassing)]
        parts = list(self.module.modules())
        self.gates = [each for each in parts if isinstance(each, Gate)]
        outer = [each for each in parts if isinstance(each, MessagePassing | Aggregation)]
        inner = {part for each in outer for part in each.modules() if part is not each}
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

        self.parameters, takes_more = _parameters(self.module)
        # What a `forward` with **kwargs is offered, until it refuses them.
        self.extras = [key for key in _EXTRAS if takes_more and key not in self.parameters]
        self.required = [name for name, required in self.parameters.items() if required]
        names = set(self.parameters)
        self.takes_data = len(self.required) == 1 and not names & {"x", "edge_index", *_ALIASES}
        if "edge_label_index" in self.required:
            raise Unsupported("the model takes edge_label_index: link prediction is not supported")
        self.wanted = None if self.takes_data else names | set(self.extras)
        self.embedding: Embedding | None = None
        self.known_gates: dict[Gate, Tensor] = {}  # of a node task's graph

    def edge_index(self, piece: Piece) -> Tensor:
        return torch.stack([piece.source, piece.receiver][:: -1 if self.reverse else 1])

    def inputs(self, graph: Graph, piece: Piece, x: Tensor | None = None) -> dict[str, Any]:
        """All that the model may ask for, by name. Every tensor is new, so it may change them."""
        edge_index = self.edge_index(piece)
        inputs = {
            **copy.deepcopy(graph.constants),
            FEATURES: graph.x.index_select(0, piece.nodes) if x is None else x,
            "edge_index": edge_index,
            "batch": piece.part.clone(),
            "ptr": offsets(torch.bincount(piece.part, minlength=len(piece.graphs))),
            "num_graphs": len(piece.graphs),
        }
        for attributes, index in (
            (graph.node_attrs, piece.nodes),
            (graph.edge_attrs, piece.columns),
        ):
            inputs |= {key: value.index_select(0, index) for key, value in attributes.items()}
        for key, value in graph.graph_attrs.items():
            inputs[key] = value.index_select(0, piece.graphs).flatten(0, 1)  # as PyG collates
        if graph.layout is not None:
            size = (len(piece.nodes),) * 2
            adjacency = torch.sparse_coo_tensor(
                edge_index.flip(0), inputs.pop(Graph.VALUES), size, check_invariants=False
            )
            inputs["edge_index"] = adjacency.coalesce().to_sparse(layout=graph.layout)
        return inputs

    def __call__(self, inputs: dict[str, Any]) -> Tensor:
        named = {"x": inputs[FEATURES], **inputs}
        features = named.pop(FEATURES)
        args, kwargs = self._arguments(named)
        try:
            with self.embedding.replaced_by(features) if self.embedding else nullcontext():
                output = self.module(*args, **kwargs)
        except TypeError as error:
            refused = [key for key in self.extras if f"keyword argument '{key}'" in str(error)]
            if not refused:
                raise
            self.extras.remove(refused[0])
            return self(inputs)
        if not (isinstance(output, Tensor) and output.is_floating_point()):
            kind = output.dtype if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"the model must return one float tensor, not {kind}; wrap it")
        return output

    def _arguments(self, named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        if self.takes_data:
            if named["edge_index"].layout != torch.strided:
                named["adj_t"] = named["edge_index"]
            return [Data(**named)], {}
        kwargs = {key: named[key] for key in self.extras if key in named}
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

    def forward(self, graph: Graph) -> Tensor:
        """The model's output on a whole graph."""
        return self(self.inputs(graph, graph.copies(1)))

    def embed(self, graph: Graph) -> Graph:
        """Replace integer features by what the model embeds them as, or else by floats."""
        try:
            embedding = Embedding.find(self.module, self.forward, graph)
        except (RuntimeError, IndexError):  # it takes no integers, or floats will fail as well
            embedding = None
        if embedding is None:
            return replace(graph, x=graph.x.to(self.dtype).reshape(graph.node_count, -1))
        x = embedding.features(self.forward, graph)
        self.embedding = embedding
        return replace(graph, x=x, node_attrs={**graph.node_attrs, "x": graph.x})

    @torch.no_grad()
    def output_of(self, module: nn.Module, graph: Graph, piece: Piece) -> Tensor:
        """What a part of the model first returns on `piece`."""
        outputs = []

        def note(module: nn.Module, args: Any, output: Tensor) -> None:
            outputs.append(output)
            raise Enough

        with module.register_forward_hook(note), suppress(Enough):
            self(self.inputs(graph, piece))
        if not outputs:
            raise Unsupported(f"the model never runs its {type(module).__name__}")
        return outputs[0]
