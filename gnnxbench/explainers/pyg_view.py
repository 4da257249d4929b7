"""Any bound model as PyG's explainers expect one, and any of its graphs as they read it right."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnxbench.engine import Binding
from gnnxbench.engine.copying import private_copy
from gnnxbench.engine.graph import Graph, Piece, repeats
from gnnxbench.engine.runner import FEATURES

# What an algorithm is handed, so that it can cut them along with the graph.
_KEYWORDS = ("edge_weight", "edge_attr", "edge_type", "batch")


class View(nn.Module):
    """`model(x, edge_index, **keywords)`, with float features and [rows, columns] outputs.

    A binary or regression model has only its explained column, as a probability if `squash`.
    """

    def __init__(self, binding: Binding, squash: bool) -> None:
        super().__init__()
        self._model, self._runner, self._head = binding.runner.module, binding.runner, binding.head
        self._pooled, self._squash = binding.pooled, squash
        self._inputs: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._model, name)

    @property
    def keywords(self) -> dict[str, Tensor]:
        wanted = self._runner.wanted
        return {
            key: self._inputs[key]
            for key in _KEYWORDS
            if key in self._inputs and (wanted is None or key in wanted)
        }

    def forward(self, x: Tensor, edge_index: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        given = dict(zip(self.keywords, args, strict=False)) | kwargs  # Captum drops their names
        output = self._runner({**self._inputs, **given, FEATURES: x, "edge_index": edge_index})
        if output.dim() == 1:
            output = output[None] if self._pooled else output[:, None]
        if self._head.mode != "multiclass_classification":
            output = output[:, self._head.column or 0, None]
        return output.sigmoid() if self._squash else output


class Shown(NamedTuple):
    """One whole graph, as it is given to an algorithm."""

    x: Tensor
    edge_index: Tensor
    rows: Tensor  # where each of the user's nodes is
    columns: Tensor  # where each of the user's edges is


def private_view(binding: Binding, squash: bool) -> View:
    view = private_copy(View(binding, squash))
    assert isinstance(view, View)
    return view


def show(view: View, binding: Binding, position: int) -> Shown:
    """Give `view` the other inputs of a graph. Every tensor is new."""
    graph = binding.graph.member(position)
    piece, rows, columns = _loops_last(graph, binding)
    view._inputs = inputs = binding.runner.inputs(graph, piece)
    return Shown(inputs[FEATURES], inputs["edge_index"], rows, columns)


def _loops_last(graph: Graph, binding: Binding) -> tuple[Piece, Tensor, Tensor]:
    """The graph with its self-loops in the places of those that a layer appends.

    PyG takes a layer's first messages to be the columns of `edge_index`, but GCN and GAT layers
    take out the self-loops and append one for each node. So nodes with a loop are numbered first.
    """
    whole, bare = graph.copies(1), torch.bincount(graph.loops, minlength=graph.node_count) == 0
    # A model that is not local may have weights for each node.
    renumber = binding.pooled or binding.survey is None or binding.survey.local
    nodes = (bare & renumber).argsort(stable=True)
    rows, loop = nodes.argsort(), graph.source == graph.receiver
    key = (1 + rows[graph.source]) * loop
    order = key.argsort(stable=True)
    further = loop[order] & (repeats(key[order]) > 0)  # a node's second loop has no such place
    order = torch.cat([order[~further], order[further]])
    ends = rows[graph.source[order]], rows[graph.receiver[order]]
    columns = order.argsort()
    if any(getattr(layer, "add_self_loops", False) for layer in binding.runner.layers):
        # Such a layer merges the loops of a node, so all take the score of the first.
        first = rows.scatter_reduce(0, graph.loops, columns[loop], "amin", include_self=False)
        columns[loop] = first[graph.loops]
    return Piece(nodes, order, *ends, whole.part, whole.graphs), rows, columns
