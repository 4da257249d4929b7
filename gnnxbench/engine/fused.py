"""The fused probe: a traced program, run on the rows of a field that each step needs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnx_kernels.linear import linear
from gnnx_kernels.perturb import perturb
from gnnx_kernels.propagate import Adjacency, edge_softmax, propagate
from gnnxbench.engine import noise, ops
from gnnxbench.engine.edit import Edit, FeatureEdit, Scaled, Shifted, Swapped
from gnnxbench.engine.features import FeatureGradient
from gnnxbench.engine.ops import Op
from gnnxbench.engine.probe import Probe, Watched, gradients
from gnnxbench.engine.program import Program
from gnnxbench.engine.recent import Recent
from gnnxbench.engine.weights import Coefficients, Messages, collect

# Their results are new tensors that autograd does not keep.
_OVERWRITABLE = (ops.Linear, ops.Reduce, ops.Shift, ops.Add, ops.Times)


@dataclass(eq=False)
class FusedProbe(Probe):
    program: Program

    def _outputs(self, edit: Edit) -> Tensor:
        return _Pass(self, edit).value(self.program.output).transpose(0, 1)

    def _feature_grad(self, edits: Iterator[FeatureEdit]) -> FeatureGradient:
        """Sum the gradients where the linear stem ends, and go back through the stem once."""
        program = self.program
        totals = [torch.zeros_like(self.base.value(op)) for op in program.frontier]
        for features in edits:
            edit = Edit(features=features)
            edit.check(self.field)
            with torch.no_grad():
                stem = _Pass(self, edit, overwrite=False)
                given = {op: stem.value(op).detach().requires_grad_() for op in program.frontier}
            outputs = _Pass(self, edit, given).value(program.output).transpose(0, 1)
            found = gradients(self._result(outputs).value, list(given.values()))
            for total, grad in zip(totals, found, strict=True):
                total += grad if grad.size(1) == 1 else grad.sum(1, keepdim=True)
        grads = self._back_through_stem(dict(zip(program.frontier, totals, strict=True)))
        parts = [self._to_rows(grads[op]) for op in program.projections]
        weights = [op.weight for op in program.projections]
        if len(parts) == 1:
            return FeatureGradient(self.features, self.field.nodes, parts[0], weights[0])
        x = self.features.x
        weight = torch.cat([x.new_ones(x.size(1)).diag() if w is None else w for w in weights])
        return FeatureGradient(self.features, self.field.nodes, torch.cat(parts, 1), weight)

    def _back_through_stem(self, grads: dict[Op, Tensor]) -> dict[Op, Tensor]:
        """The stem's transpose. Autograd would first lay out the outermost rows, which are most."""
        for op in reversed(self.program.ops):
            if op not in grads or isinstance(op, ops.Project):
                continue
            grad = grads.pop(op)
            if isinstance(op, ops.Linear):
                grad = linear(grad, op.weight.T)
            elif isinstance(op, ops.Times):
                grad = grad * op.factor
            elif isinstance(op, ops.Reduce):
                coefficients = self.coefficients[op.inputs[1]]
                adjacency = coefficients.messages.adjacency(self.program.reach[op])
                source, order = adjacency.source.sort(stable=True)
                sizes = adjacency.receivers, adjacency.senders
                weight = self.base.lookup(op.inputs[1])
                backward = Adjacency(adjacency.receiver[order], source, *sizes)
                grad = propagate(backward, grad, None if weight is None else weight[order])
            for each in op.inputs[: 2 if isinstance(op, ops.Add) else 1]:
                whole = _padded(grad, self.field.rows(self.program.reach[each]))
                grads[each] = grads[each] + whole if each in grads else whole
        return grads

    def _watch(self) -> Watched:
        program = self.program
        leaves: dict[Op, Tensor] = {
            op: self.projected(op).requires_grad_() for op in program.projections
        }
        run = _Pass(self, Edit(), leaves, overwrite=False)
        states: dict[Tensor, list[Tensor]] = {run.value(op): [] for op in program.states}
        for op in program.ops:
            if isinstance(op, ops.Pool):
                states[run.value(op.state)].append(run.value(op))
        outputs, logits = (run.value(op).transpose(0, 1) for op in (program.output, program.logits))
        return Watched(outputs, logits, states, self._to_rows)

    def _to_rows(self, values: Tensor) -> Tensor:
        return _padded(values, len(self.field.nodes))[:, 0]

    @cached_property
    def base(self) -> "_Pass":
        """The unedited pass. Later ones take from it whatever their edit leaves unchanged."""
        return _Pass(self, Edit(), overwrite=False)

    @cached_property
    def _memo(self) -> dict[object, Tensor]:
        return {}

    @cached_property
    def distinct(self) -> tuple[Tensor, Tensor]:
        """The nodes of all fields, each once, and the place of each row among them."""
        return torch.unique(self.field.nodes, return_inverse=True)

    def table(self, op: ops.Project, pool: noise.Pool | None = None) -> Tensor:
        """The projection of the pool's rows, if there is one, and then of the distinct nodes."""
        if (op, pool) not in self._memo:
            if pool is None:
                table = self.features.project(self.distinct[0], op.weight)
            else:
                table = torch.cat([pool.projected(op.weight), self.table(op)])
            self._memo[op, pool] = table
        return self._memo[op, pool]

    def projected(self, op: ops.Project) -> Tensor:
        rows = self.field.rows(self.program.reach[op])
        return self.table(op).index_select(0, self.distinct[1][:rows])[:, None]

    @cached_property
    def messages(self) -> dict[bool, Messages]:
        kinds = {op.loops is not None for op in self.program.ops if isinstance(op, ops.Weights)}
        return {loops: Messages(self.field, loops) for loops in kinds}

    @cached_property
    def coefficients(self) -> dict[Op, Coefficients]:
        return {
            op: Coefficients(op, self.messages[op.loops is not None], reach)
            for op, reach in self.program.reach.items()
            if isinstance(op, ops.Fixed)
        }

    @cached_property
    def recent(self) -> dict[Op, Recent]:
        readers = defaultdict(list)
        for op, reach in self.program.reach.items():
            if isinstance(op, ops.Linear):
                readers[op.inputs[0], self.field.rows(reach)].append(op)
        return {op: recent for recent in map(Recent, readers.values()) for op in recent.layers}

    @cached_property
    def members(self) -> Adjacency:
        """From each node to its graph."""
        owner = self.field.node_owner
        rows = torch.arange(len(owner), device=owner.device)
        return Adjacency(rows, owner, len(owner), len(self.field.targets))


class _Pass:
    """One evaluation under one edit. This alone knows about masks and trimming."""

    def __init__(
        self,
        probe: FusedProbe,
        edit: Edit,
        given: dict[Op, Tensor] | None = None,
        overwrite: bool = True,
    ) -> None:
        self.probe, self.program, self.field = probe, probe.program, probe.field
        self.given, self.overwrite = given or {}, overwrite
        self.values: dict[Op, Tensor | None] = dict(self.given)
        self.features = edit.features
        keep, keep_nodes = edit.deletions(self.field)
        # Masks are [elements, V] from here on.
        self.scale, self.keep, self.keep_nodes = (
            None if mask is None else mask.T.to(probe.features.x.dtype).contiguous()
            for mask in (edit.scale, keep, keep_nodes)
        )
        parts = {"features": given or edit.features, "scale": edit.scale, "keep": keep}
        self.edited = {name for name, part in parts.items() if part is not None}
        self._scales: dict[bool, Tensor] = {}

    def value(self, op: Op, rows: int | None = None) -> Tensor:
        value = self.lookup(op)
        assert value is not None
        return value if rows is None or rows == len(value) else value[:rows]

    def lookup(self, op: Op) -> Tensor | None:
        if op not in self.values:
            base = self.probe.base
            unchanged = self is not base and self.edited.isdisjoint(op.senses)
            self.values[op] = base.lookup(op) if unchanged else self._compute(op)
        return self.values[op]

    def _spare(self, op: Op) -> bool:
        """Whether the one reader of this value may overwrite it."""
        own = self.overwrite and op not in self.given and not self.edited.isdisjoint(op.senses)
        return own and isinstance(op, _OVERWRITABLE) and self.program.uses[op] == 1

    def _compute(self, op: Op) -> Tensor | None:
        reach, features = self.program.reach[op], self.features
        if isinstance(op, ops.Fixed):
            return self.probe.coefficients[op](self.keep)
        only_features = op.stem and self.edited == {"features"}
        if only_features and isinstance(features, Scaled) and features.factors.size(1) == 1:
            clean = self.probe.base.value(op)
            return clean * features.factors.to(clean.dtype)
        if isinstance(op, ops.Project):
            return self._project(op, self.field.rows(reach))
        if isinstance(op, ops.Attention):
            return self._attention(op, reach)
        if isinstance(op, ops.Reduce):
            return self._reduce(op, reach)
        rows = None if op.pooled else self.field.rows(reach)
        inputs = [self.value(each, rows) for each in op.inputs]
        x = inputs[0]
        match op:
            case ops.Linear():
                return self._linear(op, x)
            case ops.Shift():
                return x.add_(op.bias) if self._spare(op.inputs[0]) else x + op.bias
            case ops.Times():
                return x * op.factor
            case ops.Relu():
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
                flat = (each.expand(-1, variants, -1).flatten(0, 1) for each in inputs)
                return op.function(*flat).reshape(len(x), variants, op.width)
        raise AssertionError(op)

    def _linear(self, op: ops.Linear, x: Tensor) -> Tensor:
        recent = self.probe.recent[op]
        # On a GPU, counting the changed rows would stall the device.
        swapping = isinstance(self.features, Swapped) and x.is_cpu and not x.requires_grad
        if not (swapping and recent.useful):
            return linear(x, op.weight, op.bias)
        self.values.update(zip(recent.layers, recent(x), strict=True))
        return self.value(op)

    @cached_property
    def _choice(self) -> Tensor:
        """[n, V] rows of the table of noise and nodes."""
        features = self.features
        assert isinstance(features, Shifted | Swapped)
        if isinstance(features, Shifted):
            return features.rows.T
        own = self.probe.distinct[1] + len(features.pool.rows)
        return torch.where(features.kept, own, features.rows).T

    def _project(self, op: ops.Project, rows: int) -> Tensor:
        features, probe = self.features, self.probe
        if features is None:
            return probe.projected(op)
        if isinstance(features, Tensor):
            x = features[:, :rows]
            return (x if op.weight is None else linear(x, op.weight, None)).transpose(0, 1)
        if isinstance(features, Scaled):
            clean = probe.base.value(op)
            return clean * features.factors.T[:rows, :, None].to(clean.dtype)
        chosen = perturb(probe.table(op, features.pool), self._choice[:rows])
        return chosen.add_(probe.base.value(op)) if isinstance(features, Shifted) else chosen

    def _kept(self, messages: Messages, count: int) -> Tensor | None:
        if self.keep is None:
            return None
        return messages.kept(self.keep[: len(self.field.edges)])[:count]

    def _attention(self, op: ops.Attention, reach: int) -> Tensor:
        messages = self.probe.messages[op.loops is not None]
        adjacency = messages.adjacency(reach)
        source, receiver = map(self.value, op.inputs)
        logits = F.leaky_relu(
            source.index_select(0, adjacency.source) + receiver.index_select(0, adjacency.receiver),
            op.slope,
        )
        if op.vector is not None:
            logits = linear(logits, torch.block_diag(*op.vector), None)
        keep = self._kept(messages, adjacency.edges)
        return _softmax(adjacency, logits, keep)

    def _reduce(self, op: ops.Reduce, reach: int) -> Tensor:
        sent, weights = op.inputs
        assert isinstance(weights, ops.Weights)
        probe, features, heads = self.probe, self.features, weights.width
        loops = weights.loops is not None
        messages = probe.messages[loops]
        adjacency = messages.adjacency(reach)
        count = adjacency.edges
        weight = self.lookup(weights)
        if weight is not None and len(weight) > count:
            weight = weight[:count]
        if self.scale is not None:
            if loops not in self._scales:
                self._scales[loops] = messages.scales(self.scale, self.keep)
            scale = self._scales[loops][:count]
            if weight is not None:
                scale = (weight.unflatten(1, (-1, heads)) * scale[:, :, None]).flatten(1)
            weight = scale

        if op.how == "max":
            sending = self.value(sent).index_select(0, adjacency.source)
            sending = sending if weight is None else sending * weight[:, :, None]
            return _largest(adjacency, sending, self._kept(messages, count))
        if isinstance(sent, ops.Project) and sent not in self.given:
            # Read the shared table, and never lay out the outermost rows, which are most.
            if features is None:
                table = probe.table(sent)
                adjacency = messages.adjacency(reach, (probe.distinct[1], len(table)))
                return _propagate(adjacency, table[:, None], weight, heads)
            one_weight = weight is None or weight.size(1) == 1
            if isinstance(features, Shifted | Swapped) and one_weight:
                table, choice = probe.table(sent, features.pool), self._choice[: adjacency.senders]
                if isinstance(features, Swapped):
                    return perturb(table, choice, adjacency, weight)
                if op.stem and self.edited == {"features"}:
                    return perturb(table, choice, adjacency, weight).add_(probe.base.value(op))
        return _propagate(adjacency, self.value(sent, adjacency.senders), weight, heads)

    def _pool(self, op: ops.Pool, x: Tensor, gate: Tensor | None = None) -> Tensor:
        members, keep = self.probe.members, self.keep_nodes
        if gate is not None:
            return _propagate(members, x, _softmax(members, gate, keep), gate.size(2))
        if op.how == "max":
            return _largest(members, x, keep)
        total = propagate(members, x, keep)
        if op.how == "sum":
            return total
        count = members.ptr.diff()[:, None] if keep is None else collect(members, keep)
        return total / count.clamp_min(1)[:, :, None]


def _padded(values: Tensor, rows: int) -> Tensor:
    return values if len(values) == rows else F.pad(values, (0, 0, 0, 0, 0, rows - len(values)))


def _propagate(adjacency: Adjacency, x: Tensor, weight: Tensor | None, heads: int) -> Tensor:
    """[senders, V, heads * C] rows under [messages, V * heads] weights."""
    if heads == 1:
        return propagate(adjacency, x, weight)
    out = propagate(adjacency, x.reshape(len(x), -1, x.size(2) // heads), weight)
    return out.view(adjacency.receivers, -1, x.size(2))


def _softmax(adjacency: Adjacency, logits: Tensor, keep: Tensor | None) -> Tensor:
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
