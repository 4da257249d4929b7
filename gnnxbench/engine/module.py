"""The module probe: any model, run as it is on copies of each target's surroundings."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gnnxbench.engine.edit import Edit, FeatureEdit
from gnnxbench.engine.features import FeatureGradient
from gnnxbench.engine.graph import Piece
from gnnxbench.engine.messages import scaled
from gnnxbench.engine.ops import SQUASHES
from gnnxbench.engine.pooling import global_pool, visible_pooling
from gnnxbench.engine.probe import Probe, Watched, gradients


@dataclass(eq=False)
class ModuleProbe(Probe):
    # Hops beyond the field that the model is shown, so that degrees are right. None shows it all.
    margin: int | None
    # Whether parts of a disjoint union leave each other alone. If not, there is one target.
    stack: bool

    @cached_property
    def _piece(self) -> Piece:
        field = self.field
        if self.margin is None:
            return field.graph.copies(len(field.targets))
        for _ in range(self.margin):
            field = field.grown
        return field.piece()

    @cached_property
    def _rows(self) -> Tensor:
        """Where the field's nodes are in the piece."""
        field = self.field
        if self.margin is None:
            return field.node_owner * field.graph.node_count + field.nodes
        return torch.arange(len(field.nodes), device=field.nodes.device)

    def _places(self, rim: bool) -> Tensor:
        """Where the field's edges are in the piece, followed by those of the rim if asked for."""
        field = self.field
        if self.margin is None:
            edges = torch.cat([field.edges, field.rim.edges]) if rim else field.edges
            return field.node_owner[field.ends(rim)[1]] * field.graph.edge_count + edges
        place = torch.arange(len(field.edges), device=field.edges.device)
        return torch.cat([place, field.rim.place]) if rim else place

    def _spread(self, values: Tensor) -> Tensor:
        """[V, e] or [V, e + r] values of edges to all edges of the piece, with ones elsewhere."""
        place = self._places(rim=values.size(1) > len(self.field.edges))
        return values.new_ones(len(values), len(self._piece.columns)).index_copy(1, place, values)

    def _edited(self, features: FeatureEdit) -> Tensor:
        return features if isinstance(features, Tensor) else features.apply(self.x)

    def _outputs(self, edit: Edit) -> Tensor:
        count = edit.variants
        x = self.features.x.index_select(0, self._piece.nodes).repeat(count, 1, 1)
        if edit.features is not None:
            x.index_copy_(1, self._rows, self._edited(edit.features).expand(count, -1, -1))
        keep, keep_nodes = edit.deletions(self.field)
        masks = [None if mask is None else self._spread(mask) for mask in (edit.scale, keep)]
        masks.append(keep_nodes if self.field.depth is None else None)
        masks = [None if mask is None else mask.expand(count, -1) for mask in masks]
        if self.stack:
            return self._run(x, *masks)
        each = [[None if mask is None else mask[v : v + 1] for mask in masks] for v in range(count)]
        return torch.cat([self._run(x[v : v + 1].clone(), *each[v]) for v in range(count)])

    def _run(self, x: Tensor, *masks: Tensor | None) -> Tensor:
        """One forward pass on the union of all variants."""
        count, targets = len(x), len(self.field.targets)
        piece, x = _repeat(self._piece, count), x.flatten(0, 1)
        scale, keep, keep_nodes = (None if mask is None else mask.flatten() for mask in masks)
        if keep is not None:
            scale = None if scale is None else scale[keep]
            piece = piece.with_edges(keep)
        if keep_nodes is not None:
            piece, rows = _without_nodes(piece, keep_nodes, self.stack)
            x = x[rows]
        inputs = self.runner.inputs(self.field.graph, piece, x)
        given = self.runner.edge_index(piece)
        with nullcontext() if scale is None else scaled(self.runner.layers, given, scale):
            return self._of_targets(self.runner(inputs), piece, count, targets)

    def _of_targets(self, output: Tensor, piece: Piece, count: int, targets: int) -> Tensor:
        if self.field.depth is None:
            return output.reshape(len(piece.graphs), -1)[: count * targets].view(count, targets, -1)
        return output.reshape(count, len(self._piece.nodes), -1)[:, self._rows[:targets]]

    def _feature_grad(self, edits: Iterator[FeatureEdit]) -> FeatureGradient:
        total = torch.zeros_like(self.x)
        for features in edits:
            x = self._edited(features).detach().requires_grad_()
            total += gradients(self(Edit(features=x)).value, [x])[0].sum(0)
        return FeatureGradient(self.features, self.field.nodes, total, None)

    def _watch(self) -> Watched:
        watcher = _Watcher(len(self._piece.nodes), self.field.depth is None)
        x = self.features.x.index_select(0, self._piece.nodes).requires_grad_().clone()
        inputs = self.runner.inputs(self.field.graph, self._piece, x)
        with ExitStack() as hooks:
            for layer in self.runner.layers:
                hooks.enter_context(
                    layer.register_forward_pre_hook(watcher.enter, with_kwargs=True)
                )
            for pool in self.runner.pools:
                hooks.enter_context(pool.register_forward_hook(watcher.aggregated))
            with visible_pooling(), watcher:
                output = self.runner(inputs)
        logits = watcher.squashed.get(output, output)
        sizes = self._piece, 1, len(self.field.targets)
        return Watched(
            self._of_targets(output, *sizes),
            self._of_targets(logits, *sizes),
            watcher.states,
            lambda state: state.flatten(1)[self._rows],
        )


def _repeat(piece: Piece, count: int) -> Piece:
    variant = torch.arange(count, device=piece.nodes.device)[:, None]
    shift = variant * len(piece.nodes)
    return Piece(
        nodes=piece.nodes.repeat(count),
        columns=piece.columns.repeat(count),
        source=(piece.source + shift).flatten(),
        receiver=(piece.receiver + shift).flatten(),
        part=(piece.part + variant * len(piece.graphs)).flatten(),
        graphs=piece.graphs.repeat(count),
    )


def _without_nodes(piece: Piece, keep: Tensor, pad: bool) -> tuple[Piece, Tensor]:
    """Drop nodes that no edge touches any more. Also returns the rows that stay."""
    rows, row = keep.nonzero().flatten(), keep.cumsum(0) - 1
    part, graphs = piece.part[rows], piece.graphs
    if pad:  # pooling counts graphs by the last node's, so a last graph must not be empty
        rows = torch.cat([rows, rows.new_zeros(1)])
        part = torch.cat([part, part.new_full((1,), len(graphs))])
        graphs = torch.cat([graphs, graphs[:1]])
    ends = row[piece.source], row[piece.receiver]
    return Piece(piece.nodes[rows], piece.columns, *ends, part, graphs), rows


class _Watcher(TorchFunctionMode):
    """Collects node states, pooled vectors and the inputs of softmax and sigmoid."""

    def __init__(self, rows: int, pools: bool) -> None:
        super().__init__()
        self.rows, self.pools, self.layers = rows, pools, 0
        self.states: dict[Tensor, list[Tensor]] = {}
        self.squashed: dict[Tensor, Tensor] = {}

    def enter(self, layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        state = args[0] if args else kwargs.get("x")
        if self.layers and isinstance(state, Tensor) and state.requires_grad:
            self.states.setdefault(state, [])
        self.layers += 1

    def aggregated(self, module: nn.Module | None, args: tuple[Any, ...], pooled: Tensor) -> None:
        state = args[0]
        if self.pools and state.requires_grad and state.dim() == 2 and len(state) == self.rows:
            self.states.setdefault(state, []).append(pooled)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if func is global_pool:
            self.aggregated(None, args, result)
        elif name in ("sum", "mean", "amax", "max") and args:
            if (*args[1:2], (kwargs or {}).get("dim"))[0] in (0, -2):
                self.aggregated(None, args, result[0] if name == "max" else result)
        elif name in SQUASHES and args:
            self.squashed[result] = args[0]
        return result
