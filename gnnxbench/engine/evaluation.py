"""Evaluate a program under an edit, on the rows of a field that each step needs."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnx_kernels.perturb import perturb
from gnnx_kernels.propagate import Adjacency
from gnnxbench.engine import ops
from gnnxbench.engine.edit import Chosen, Edit, Scaled, Shifted, Swapped
from gnnxbench.engine.layout import Layout, of_rows
from gnnxbench.engine.ops import Op
from gnnxbench.engine.visible import edge_softmax, linear, propagate
from gnnxbench.engine.weights import collect, leading

# Their results are new tensors that autograd does not keep.
_OVERWRITABLE = (ops.Linear, ops.Reduce, ops.Shift, ops.Add, ops.Times, ops.Sent)


class Pass:
    """One evaluation under one edit. This alone knows about masks and trimming."""

    def __init__(
        self,
        layout: Layout,
        base: "Pass | None",
        edit: Edit,
        given: dict[Op, Tensor] | None = None,
        overwrite: bool = True,
    ) -> None:
        self.layout, self.program, self.field = layout, layout.program, layout.field
        self._base = base
        self.given, self.overwrite = given or {}, overwrite
        self.values: dict[Op, Tensor | None] = dict(self.given)
        self.edit, self.features = edit, edit.features
        self._kept, keep_nodes = edit.deletions(self.field)
        self.keep, self.keep_nodes = (
            None if mask is None else self._columns(mask) for mask in (self._kept, keep_nodes)
        )
        parts = vars(edit) | {"features": given or edit.features, "keep": self._kept}
        self.edited = {name for name, part in parts.items() if part is not None}
        self._scales: dict[tuple[Tensor, bool], Tensor] = {}

    def _columns(self, mask: Tensor) -> Tensor:
        """[V, elements] or [V, elements, heads] to [elements, V * heads], as kernels read it."""
        return mask.transpose(0, 1).flatten(1).to(self.layout.features.x.dtype).contiguous()

    def _of_messages(self, mask: Tensor, loops: bool, count: int) -> Tensor:
        if (mask, loops) not in self._scales:
            keep = self.keep
            if keep is not None and mask.dim() > 2:
                keep = keep.repeat_interleave(mask.size(2), 1)
            self._scales[mask, loops] = self.layout.messages[loops].scales(
                self._columns(mask), keep
            )
        return leading(self._scales[mask, loops], count)

    @property
    def base(self) -> "Pass":
        """The unedited pass, which holds whatever an edit leaves unchanged."""
        return self._base or self

    def value(self, op: Op, rows: int | None = None) -> Tensor:
        value = self.lookup(op)
        assert value is not None
        return value if rows is None else leading(value, rows)

    def lookup(self, op: Op) -> Tensor | None:
        if op not in self.values:
            base = self.base
            unchanged = self is not base and self.edited.isdisjoint(op.senses)
            self.values[op] = base.lookup(op) if unchanged else self._compute(op)
            if self.edit.baseline and op in self.program.layers:
                self.values[op] = self._with_baseline(self.value(op), self.program.layers.index(op))
        return self.values[op]

    def _with_baseline(self, output: Tensor, layer: int) -> Tensor:
        assert self.edit.baseline
        missing = self.edit.missing(self.field, layer, self._kept).T[: len(output), :, None]
        return torch.addcmul(output, missing, self.edit.baseline[layer])

    def _spare(self, op: Op) -> bool:
        """Whether the one reader of this value may overwrite it."""
        own = self.overwrite and op not in self.given and not self.edited.isdisjoint(op.senses)
        return own and isinstance(op, _OVERWRITABLE) and self.program.uses[op] == 1

    def _compute(self, op: Op) -> Tensor | None:
        reach, features = self.program.reach[op], self.features
        if isinstance(op, ops.Fixed):
            return self.layout.coefficients[op](self._keep(op))
        if isinstance(op, ops.Gating):
            return self._gates(op, reach)
        only_features = op.stem and self.edited == {"features"}
        if only_features and isinstance(features, Scaled) and features.factors.size(1) == 1:
            clean = self.base.value(op)
            return clean * features.factors.to(clean.dtype)
        if isinstance(op, ops.Project):
            return self._project(op, self.field.rows(reach))
        if isinstance(op, ops.Attention):
            return self._attention(op, reach)
        if isinstance(op, ops.Reduce):
            return self._reduce(op, reach)
        if isinstance(op, ops.Sent):
            values = self.layout.edge_values(op)
            return (
                self.value(op.inputs[0]).index_select(0, self.field.source[: len(values)]) + values
            )
        rows = None if op.pooled or op.per_edge else self.field.rows(reach)
        inputs = [self.value(each, rows) for each in op.inputs]
        x = inputs[0]
        match op:
            case ops.Linear():
                return self._costly(op, x)
            case ops.Shift():
                return x.add_(op.bias) if self._spare(op.inputs[0]) else x + op.bias
            case ops.Times():
                return x * op.factor
            case ops.Product():
                return x * inputs[1]
            case ops.Relu():
                with self.layout.rule:
                    return x.relu_() if self._spare(op.inputs[0]) else x.relu()
            case ops.Add():
                for own, other, source in zip(inputs, inputs[::-1], op.inputs, strict=True):
                    if self._spare(source) and own.size(1) >= other.size(1):
                        return own.add_(other)
                return x + inputs[1]
            case ops.Pool():
                return self._pool(op, *inputs)
            case ops.Rowwise():
                variants = max(each.size(1) for each in inputs)
                flat = [each.expand(-1, variants, -1).flatten(0, 1) for each in inputs]
                with self.layout.rule:
                    return op.function(*flat).reshape(len(x), variants, op.width)
        raise AssertionError(op)

    def _costly(self, op: Op, x: Tensor) -> Tensor:
        group, recent = self.layout.recent.get(op, ([], None))
        # On a GPU, counting the changed rows would stall the device.
        swapping = isinstance(self.features, Swapped) and x.is_cpu and not x.requires_grad
        if not (swapping and recent and recent.useful and len(x)):
            return of_rows(op, x)
        self.values.update(zip(group, recent(x), strict=True))
        return self.value(op)

    def _gates(self, op: ops.Gating, reach: int) -> Tensor:
        field, gate = self.field, op.gate
        if gate.over == "nodes":
            terms = self.value(op.inputs[0], field.rows(reach))
            return self._costly(op, gate.logits(terms.flatten(0, 1)).unflatten(0, terms.shape[:2]))
        count = field.edges_into(reach)
        source, receiver = field.source[:count], field.receiver[:count]
        terms = self.value(op.inputs[0]).index_select(0, source)
        terms = terms + self.value(op.inputs[1]).index_select(0, receiver)
        values = gate.logits(terms.flatten(0, 1)).unflatten(0, terms.shape[:2])
        values, proper = padded(values, len(field.edges)), self.layout.proper
        if gate.competes:
            keep = proper if self.keep is None else proper * self.keep[: len(proper)]
            values = head_softmax(self.layout.incoming, values, keep).unflatten(1, (-1, 2))
        gates = self._costly(op, values)
        return gates.where(proper[:, :, None] > 0, 1) if len(field.graph.loops) else gates

    def _keep(self, op: ops.Weights) -> Tensor | None:
        """What is left of each edge after deletions and the gate."""
        if op.gating is None:
            return self.keep
        gates = self.value(op.gating)[:, :, 0]
        if self.keep is None:
            return gates
        return self.keep * F.pad(gates, (0, 0, 0, len(self.keep) - len(gates)), value=1.0)

    @cached_property
    def choice(self) -> Tensor:
        """[n, V] rows of the table of noise and nodes."""
        features = self.features
        assert isinstance(features, Shifted | Swapped)
        if isinstance(features, Shifted):
            return features.rows.T
        own = self.layout.distinct[1] + len(features.pool.rows)
        return torch.where(features.kept, own, features.rows).T

    def _project(self, op: ops.Project, rows: int) -> Tensor:
        features, layout = self.features, self.layout
        if features is None:
            return layout.projected(op)
        if isinstance(features, Tensor):
            x = features[:, :rows]
            return (x if op.weight is None else linear(x, op.weight, None)).transpose(0, 1)
        if isinstance(features, Scaled):
            clean = self.base.value(op)
            return clean * features.factors.T[:rows, :, None].to(clean.dtype)
        if isinstance(features, Chosen):
            return perturb(features.table(op.weight), features.rows.T[:rows])
        chosen = perturb(layout.table(op, features.pool), self.choice[:rows])
        return chosen.add_(self.base.value(op)) if isinstance(features, Shifted) else chosen

    def _attention(self, op: ops.Attention, reach: int) -> Tensor:
        messages = self.layout.messages[op.loops is not None]
        adjacency = messages.adjacency(reach)
        ends = map(self.value, op.inputs[:2], (adjacency.senders, adjacency.receivers))
        logits = op.logits(adjacency, *ends)
        if self.edit.logit_scale is not None:
            factors = self._of_messages(self.edit.logit_scale, messages.loops, adjacency.edges)
            logits = logits * factors[:, :, None]
        keep = messages.kept(self._keep(op), reach)
        return head_softmax(adjacency, logits, keep)

    def _reduce(self, op: ops.Reduce, reach: int) -> Tensor:
        sent, weights = op.inputs
        assert isinstance(weights, ops.Weights)
        layout, features, heads = self.layout, self.features, weights.width
        loops = weights.loops is not None
        messages = layout.messages[loops]
        adjacency = messages.adjacency(reach)
        count = adjacency.edges
        weight = self.lookup(weights)
        weight = None if weight is None else leading(weight, count)
        mask = self.edit.scale_of(op.layer)
        if mask is not None:
            scale = self._of_messages(mask, loops, count)
            if weight is not None and heads == 1:
                scale = weight * scale
            elif weight is not None:
                scale = scale.unflatten(1, (-1, heads if mask.dim() > 2 else 1))
                scale = (weight.unflatten(1, (-1, heads)) * scale).flatten(1)
            weight = scale

        if sent.per_edge:
            return propagate(adjacency.collector, self.value(sent), weight)
        if op.how == "max":
            sending = self.value(sent).index_select(0, adjacency.source)
            sending = sending if weight is None else sending * weight[:, :, None]
            return _largest(adjacency, sending, messages.kept(self.keep, reach))
        if isinstance(sent, ops.Project) and sent not in self.given:
            # Read the shared table, and never lay out the outermost rows, which are most.
            if features is None:
                table = layout.table(sent)
                adjacency = messages.adjacency(reach, (layout.distinct[1], len(table)))
                return head_propagate(adjacency, table[:, None], weight, heads)
            one_weight = weight is None or weight.size(1) == 1
            if isinstance(features, Chosen) and one_weight:
                choice = features.rows.T[: adjacency.senders]
                return perturb(features.table(sent.weight), choice, adjacency, weight)
            if isinstance(features, Shifted | Swapped) and one_weight:
                table, choice = layout.table(sent, features.pool), self.choice[: adjacency.senders]
                if isinstance(features, Swapped):
                    return perturb(table, choice, adjacency, weight)
                if op.stem and self.edited == {"features"}:
                    return perturb(table, choice, adjacency, weight).add_(self.base.value(op))
        return head_propagate(adjacency, self.value(sent, adjacency.senders), weight, heads)

    def _pool(self, op: ops.Pool, x: Tensor, gate: Tensor | None = None) -> Tensor:
        members, keep = self.layout.members, self.keep_nodes
        if gate is not None:
            shares = head_softmax(members, gate.index_select(0, members.source), keep)
            return head_propagate(members, x, shares, gate.size(2))
        if op.how == "max":
            return _largest(members, x.index_select(0, members.source), keep)
        total = propagate(members, x, keep)
        if op.how == "sum":
            return total
        count = members.ptr.diff()[:, None] if keep is None else collect(members, keep)
        return total / count.clamp_min(1)[:, :, None]


def padded(values: Tensor, rows: int) -> Tensor:
    return values if len(values) == rows else F.pad(values, (0, 0, 0, 0, 0, rows - len(values)))


def head_propagate(adjacency: Adjacency, x: Tensor, weight: Tensor | None, heads: int) -> Tensor:
    """[senders, V, heads * C] rows under [messages, V * heads] weights."""
    if heads == 1:
        return propagate(adjacency, x, weight)
    out = propagate(adjacency, x.reshape(len(x), -1, x.size(2) // heads), weight)
    return out.view(adjacency.receivers, -1, x.size(2))


def head_softmax(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
    """[messages, V, heads] logits and [messages, V] `keep` to [messages, V * heads]."""
    heads = logits.size(2)
    if keep is not None and heads > 1:
        keep = keep.repeat_interleave(heads, 1)
    return edge_softmax(adjacency, logits.flatten(1), keep)


def _largest(adjacency: Adjacency, values: Tensor, keep: Tensor | None) -> Tensor:
    """The maximum of [messages, V, C] values at each receiver, or 0 where none is kept."""
    if keep is not None:
        values = values.where(keep[:, :, None] > 0, -torch.inf)
    index = adjacency.receiver[:, None, None].expand_as(values)
    out = values.new_zeros(adjacency.receivers, *values.shape[1:])
    out = out.scatter_reduce(0, index, values, "amax", include_self=False)
    return out if keep is None else out.masked_fill(out == -torch.inf, 0)
