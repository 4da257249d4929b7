"""The module probe: any model, run as it is on copies of each target's surroundings."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gnnx_kernels.linear import linear
from gnnxbench.engine.attending import Call, recording
from gnnxbench.engine.edit import Edit, FeatureEdit
from gnnxbench.engine.features import FeatureGradient
from gnnxbench.engine.graph import Piece
from gnnxbench.engine.masking import Masks, masked, shared_out, with_loops
from gnnxbench.engine.ops import SQUASHES
from gnnxbench.engine.pooling import global_pool, visible_pooling
from gnnxbench.engine.probe import Attention, Probe, Stretches, Watched, gathered, gradients
from gnnxbench.engine.projecting import Multiplying, Projecting, Rows
from gnnxbench.engine.stretches import Cutter, Form

_MANY_ROWS = 256  # from which faster products repay watching the module


@dataclass(eq=False)
class ModuleProbe(Probe):
    # Hops beyond the field that the model is shown, so that degrees are right. None shows it all.
    margin: int | None
    # Whether parts of a disjoint union leave each other alone. If not, there is one target.
    stack: bool
    projects: bool = False  # the model reads its features only through linear maps

    @cached_property
    def _piece(self) -> Piece:
        field = self.field
        if self.margin is None:
            return field.graph.copies(field.parts)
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

    def _spread(self, values: Tensor, rim: bool = False) -> Tensor:
        """[V, e] or [V, e + r] values of edges to all edges of the piece, with ones elsewhere."""
        whole = values.new_ones(len(values), len(self._piece.columns), *values.shape[2:])
        return whole.index_copy(1, self._places(rim), values)

    def _of_rows(self, values: Tensor, fill: float) -> Tensor:
        """[V, n] values to all nodes of the piece."""
        shape = len(values), len(self._piece.nodes), *values.shape[2:]
        return values.new_full(shape, fill).index_copy(1, self._rows, values)

    def _projected(self, weight: Tensor | None) -> Tensor:
        """The piece's features, or their product with `weight`."""
        if weight not in self._projections:
            self._projections[weight] = self.features.project(self._piece.nodes, weight)
        return self._projections[weight]

    @cached_property
    def _projections(self) -> dict[Tensor | None, Tensor]:
        return {}

    def _edited(self, features: FeatureEdit | None, weight: Tensor | None) -> Tensor:
        """[V, n, F], or its product with `weight`."""
        if isinstance(features, Tensor):
            return features if weight is None else linear(features, weight)
        rows = self._projected(weight).index_select(0, self._rows)
        return rows[None] if features is None else features.apply(rows, weight)

    def _outputs(self, edit: Edit, edited: Rows | None = None) -> Tensor:
        """`edited` stands in for the edit's features."""
        count = edit.variants
        if edited is None and edit.features is not None:
            edited = partial(self._edited, edit.features)

        @cache
        def whole(weight: Tensor | None) -> Tensor:
            x = self._projected(weight).expand(count, -1, -1)
            if edited is None:
                return x
            return x.index_copy(1, self._rows, edited(weight).expand(count, -1, -1))

        parts = [slice(0, count)] if self.stack else [slice(v, v + 1) for v in range(count)]
        return torch.cat([self._run(whole, edit, part, watched=False) for part in parts])

    def _run(
        self,
        features: Rows,
        edit: Edit,
        variants: slice,
        watched: bool = True,
    ) -> Tensor:
        """One forward pass on the union of these variants. A rule sees it as it is written."""
        field, count, edges = self.field, variants.stop - variants.start, len(self.field.edges)
        piece, x = self._piece.repeated(count), self.features.x

        def flat(values: Tensor) -> Tensor:
            values = values if len(values) == 1 else values[variants]
            return values.expand(count, *values.shape[1:]).flatten(0, 1)

        keep, keep_nodes = edit.deletions(field)
        kept: Tensor | slice = slice(None)
        rows: Tensor | slice = slice(None)
        if keep is not None:
            rim = keep.size(1) > edges and self.margin != 0
            kept = flat(self._spread(keep if rim else keep[:, :edges], rim))
            piece = piece.with_edges(kept)
        if keep_nodes is not None and field.depth is None:
            # Pooling by `batch` would give no row at all for a lone graph without nodes.
            left, wanted = flat(keep_nodes), self.runner.wanted
            pad = self.stack or (not left.any() and (wanted is None or "batch" in wanted))
            piece, rows = _without_nodes(piece, left, pad)

        scales = [edit.scale] if isinstance(edit.scale, Tensor) else edit.scale or []
        links, bare = self.runner.edge_index(piece), None
        if any(each is not None and each.size(1) > edges for each in (*scales, edit.logit_scale)):
            links, bare = with_loops(links, len(piece.nodes))

        def of_links(mask: Tensor) -> Tensor:
            mask = mask.to(x.dtype)
            values = flat(self._spread(mask[:, :edges]))[kept]
            if bare is None:
                return values
            if mask.size(1) == edges:
                return torch.cat([values, values.new_ones(len(bare), *values.shape[1:])])
            return torch.cat([values, flat(self._of_rows(mask[:, edges:], 1))[rows][bare]])

        masks = Masks(
            links,
            [of_links(each) for each in scales],
            None if edit.logit_scale is None else of_links(edit.logit_scale),
            [
                flat(self._of_rows(edit.missing(field, layer, keep), 0))[rows][:, None] * vector
                for layer, vector in enumerate(edit.baseline or ())
            ],
        )

        def given(weight: Tensor | None) -> Tensor:
            return features(weight)[variants].flatten(0, 1)[rows]

        mode: AbstractContextManager[object]
        if self.projects and not watched:
            mode = projecting = Projecting(given, len(piece.nodes), x)
            first = projecting.stand_in
        else:
            large = x.is_cpu and len(piece.nodes) >= _MANY_ROWS and not watched
            mode, first = Multiplying() if large else nullcontext(), given(None).clone()
        inputs = self.runner.inputs(field.graph, piece, first)
        with masked(self.runner.layers, masks), mode:
            output = self.runner(inputs)
        return self._of_targets(output, piece, count, len(field.targets))

    def _of_targets(self, output: Tensor, piece: Piece, count: int, targets: int) -> Tensor:
        if self.field.depth is None:
            return output.reshape(len(piece.graphs), -1)[: count * targets].view(count, targets, -1)
        return output.reshape(count, len(self._piece.nodes), -1)[:, self._rows[:targets]]

    def _feature_grad(self, edits: Iterator[FeatureEdit | None]) -> FeatureGradient:
        totals: dict[Tensor | None, Tensor] = {}
        for features in edits:
            edit, leaves = Edit(features=features), dict[Tensor | None, Tensor]()
            edit.check(self.field, len(self.binding.attends))
            outputs = self._outputs(edit, partial(self._leaf, features, leaves))
            grads = gradients(self._value(outputs, edit), list(leaves.values()))
            for weight, grad in zip(leaves, grads, strict=True):
                totals[weight] = grad.sum(0).add_(totals.get(weight, 0))
        parts = [FeatureGradient(self.features, self.field.nodes, g, w) for w, g in totals.items()]
        return sum(parts[1:], parts[0])

    def _leaf(
        self,
        features: FeatureEdit | None,
        leaves: dict[Tensor | None, Tensor],
        weight: Tensor | None,
    ) -> Tensor:
        leaves[weight] = self._edited(features, weight).detach().requires_grad_()
        return leaves[weight]

    @cached_property
    def _calls(self) -> list[Call]:
        with torch.no_grad(), recording(self.runner.layers, len(self._piece.nodes)) as calls:
            self.runner(self.runner.inputs(self.field.graph, self._piece))
        return calls

    def _layer_outputs(self) -> list[Tensor]:
        return [call.output[self._rows] for call in self._calls if call.output is not None]

    def attention(self) -> list[Attention]:
        piece, found = self._piece, []
        links, bare = with_loops(self.runner.edge_index(piece), len(piece.nodes))
        for call, heads in zip(self._calls, self.binding.attends, strict=True):
            if not heads:
                continue
            values = self.features.x.new_zeros(links.size(1), heads)
            if call.messages is not None:  # without any message, a layer may skip its softmax
                values = shared_out(call.messages, links, call.attention(1 - self.runner.reverse))
            loops = values.new_zeros(len(piece.nodes), heads)
            loops[bare] = values[len(piece.columns) :]
            found.append(Attention(values[self._places(rim=False)], loops[self._rows]))
        return found

    def _stretches(
        self, edit: Edit, cutter: Callable[[list[Tensor]], Cutter], form: Form
    ) -> Stretches:
        leaf = form.value(self.features.x.index_select(0, self._piece.nodes)).requires_grad_()
        mode = cutter([leaf])
        with mode.over(self.runner.layers), mode.constant(self.runner.gates):
            output = self._run(lambda _: leaf[None], edit, slice(0, 1))

        def feature_grad() -> FeatureGradient:
            return FeatureGradient(
                self.features, self.field.nodes, gathered(leaf)[self._rows], None
            )

        return Stretches(mode, output, feature_grad)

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
