"""The fused probe: a traced program in place of the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gnnx_kernels.linear import linear
from gnnx_kernels.ordering import sort
from gnnx_kernels.propagate import Adjacency, propagate
from gnnxbench.engine import ops
from gnnxbench.engine.cones import forks
from gnnxbench.engine.edit import Edit, FeatureEdit, Swapped
from gnnxbench.engine.evaluation import Pass, padded
from gnnxbench.engine.features import FeatureGradient
from gnnxbench.engine.field import Field
from gnnxbench.engine.layout import Layout
from gnnxbench.engine.ops import Op
from gnnxbench.engine.probe import Attention, Erase, Probe, Stretches, Watched, gathered, gradients
from gnnxbench.engine.program import Program
from gnnxbench.engine.rules import Change, Rectifying, same
from gnnxbench.engine.stretches import Cutter, Form
from gnnxbench.engine.updating import Updater

_FORK_BYTES = 2000  # for each element of a fork, with its indices


@dataclass(eq=False)
class FusedProbe(Probe):
    program: Program

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.program, self.field, self.features)

    @cached_property
    def updater(self) -> Updater:
        return Updater(self.base)

    def _outputs(self, edit: Edit) -> Tensor:
        if isinstance(edit.features, Swapped) and self.updater.takes(edit):
            return self.updater(edit)
        return Pass(self.layout, self.base, edit).value(self.program.output).transpose(0, 1)

    def _feature_grad(self, edits: Iterator[FeatureEdit | None]) -> FeatureGradient:
        """Sum the gradients where the linear stem ends, and go back through the stem once."""
        program = self.program
        totals: dict[Op, Tensor] = {}
        for features in edits:
            edit = Edit(features=features)
            edit.check(self.field, len(program.layers))
            with torch.no_grad():
                stem = Pass(self.layout, self.base, edit, overwrite=False)
                given = {op: stem.value(op).detach().requires_grad_() for op in program.frontier}
            outputs = (
                Pass(self.layout, self.base, edit, given).value(program.output).transpose(0, 1)
            )
            found = gradients(self._value(outputs, edit), list(given.values()))
            for op, grad in zip(given, found, strict=True):
                summed = grad if grad.size(1) == 1 else grad.sum(1, keepdim=True)
                totals[op] = totals[op] + summed if op in totals else summed
        grads = self._back_through_stem(totals)
        return self._in_features({op: grads[op] for op in program.projections}, same)

    def _in_features(self, grads: dict[ops.Project, Tensor], change: Change) -> FeatureGradient:
        parts = [self._to_rows(grad) for grad in grads.values()]
        weights = [None if op.weight is None else change(op.weight) for op in grads]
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
                coefficients = self.layout.coefficients[op.inputs[1]]
                adjacency = coefficients.messages.adjacency(self.program.reach[op])
                source, order = sort(adjacency.source, adjacency.senders)
                sizes = adjacency.receivers, adjacency.senders
                weight = self.base.lookup(op.inputs[1])
                backward = Adjacency(adjacency.receiver[order], source, *sizes)
                grad = propagate(backward, grad, None if weight is None else weight[order])
            for each in op.inputs[: 2 if isinstance(op, ops.Add) else 1]:
                whole = padded(grad, self.field.rows(self.program.reach[each]))
                grads[each] = grads[each] + whole if each in grads else whole
        return grads

    @contextmanager
    def rectifying(self, change: Change) -> Iterator[None]:
        """Only the steps that may hold a rectifier are watched, which spares the indexing."""
        layout, rule = self.layout, Rectifying(change)
        before, gated = layout.rule, any(isinstance(op, ops.Gating) for op in self.program.ops)
        if gated or isinstance(before, Rectifying):
            with rule:
                yield
            return
        layout.rule = rule
        try:
            yield
        finally:
            layout.rule = before

    def _watch(self) -> Watched:
        program = self.program
        leaves: dict[Op, Tensor] = {
            op: self.layout.projected(op).requires_grad_() for op in program.projections
        }
        run = Pass(self.layout, self.base, Edit(), leaves, overwrite=False)
        states: dict[Tensor, list[Tensor]] = {run.value(op): [] for op in program.states}
        for op in program.ops:
            if isinstance(op, ops.Pool):
                states[run.value(op.state)].append(run.value(op))
        outputs, logits = (run.value(op).transpose(0, 1) for op in (program.output, program.logits))
        return Watched(outputs, logits, states, self._to_rows)

    def _layer_outputs(self) -> list[Tensor]:
        x, rows = self.features.x, self.field.rows(0)
        return [
            self.base.value(op)[:, 0] if op in self.program.reach else x.new_zeros(rows, op.width)
            for op in self.program.layers
        ]

    @torch.no_grad()
    def attention(self) -> list[Attention]:
        return [
            Attention(*self.layout.messages[op.loops is not None].spread(self.base.value(op)))
            for _, op in sorted(self.program.attention.items())
        ]

    def _stretches(
        self, edit: Edit, cutter: Callable[[list[Tensor]], Cutter], form: Form
    ) -> Stretches:
        program, layout = self.program, self.layout
        nodes, rows = layout.distinct
        leaves = {}
        for op in program.projections:
            weight = None if op.weight is None else form.weight(op.weight)
            table = self.features.project(nodes, weight, form.value)
            own = rows[: self.field.rows(program.reach[op])]
            leaves[op] = table.index_select(0, own)[:, None].requires_grad_()
        constant = [op for op in program.ops if isinstance(op, ops.Weights | ops.Gating)]
        given: dict[Op, Any] = {op: self.base.lookup(op) for op in constant}
        given.update(leaves.items())
        with cutter(list(leaves.values())) as mode:
            logits = Pass(layout, self.base, edit, given, overwrite=False).value(program.logits)

        def feature_grad() -> FeatureGradient:
            # Attention's projections get nothing, and would only widen the product.
            live = [op for op, leaf in leaves.items() if leaf.grad is not None] or [*leaves][:1]
            grads = {op: gathered(leaves[op]) for op in live}
            return self._in_features(grads, form.weight)

        return Stretches(mode, logits.transpose(0, 1), feature_grad)

    def _erased(self, erase: Erase, links: Tensor, owner: Tensor) -> Tensor:
        field, program = self.field, self.program
        # A deletion changes its receiver's degree, and so the messages that leave it.
        degrees = any(isinstance(op, ops.Fixed) and op.norm == "symmetric" for op in program.ops)
        limit = program.depth - 1 + (erase == "delete" and degrees)
        shared, distinct, link = field, links, torch.arange(len(links), device=links.device)
        if field.depth is not None:  # an erasure serves all the targets that it reaches
            nodes, owner = field.targets[owner].unique(return_inverse=True)
            shared = Field.joint(field.graph, nodes, field.depth)
            distinct, link = shared.links_of(field, links).unique(return_inverse=True)
        size = max(2, self.chunk) * (len(field.nodes) + len(field.edges))
        size = min(size, self.binding.memory // _FORK_BYTES + 1)
        count, keys, outputs = len(shared.targets), [], []
        for forked, kept, erasure, target in forks(shared, distinct, limit, size):
            edit = self._erasing(erase, kept[None], len(forked.edges))
            run = Pass(self.layout.sharing(forked), None, edit)
            keys.append(erasure * count + target)
            outputs.append(run.value(program.output)[-len(target) :, 0])
        return torch.cat(outputs)[torch.searchsorted(torch.cat(keys), link * count + owner)]

    def _to_rows(self, values: Tensor) -> Tensor:
        return padded(values, len(self.field.nodes))[:, 0]

    @cached_property
    def base(self) -> Pass:
        return Pass(self.layout, None, Edit(), overwrite=False)
