"""Run swaps of features one after another, and compute only the rows that each one changes.

Nested masks, such as fidelity's, swap a few nodes a step. A value that lies h hops behind the
features can change only within h hops of those nodes. Each such row is computed anew from its
inputs, so no error builds up.
"""

from functools import cache

import torch
from torch import Tensor

from gnnx_kernels.perturb import perturb
from gnnx_kernels.propagate import Adjacency
from gnnxbench.engine import ops
from gnnxbench.engine.edit import Edit, Swapped
from gnnxbench.engine.evaluation import Pass, head_propagate
from gnnxbench.engine.graph import spans
from gnnxbench.engine.noise import Pool
from gnnxbench.engine.ops import Op
from gnnxbench.engine.recent import PATIENCE, WORTH_SHARE, usual_count

# Floats in the values of one variant. Below this, taking many variants at once is faster.
_LARGE = 2**20


class Updater:
    def __init__(self, base: Pass) -> None:
        self.base, self.layout = base, base.layout
        program, rows = base.program, len(base.field.nodes)
        self._hops: dict[Op, int] = {}
        for op in program.ops:
            if "features" in op.senses:
                varying = ((i, each) for i, each in enumerate(op.inputs) if each in self._hops)
                behind = (self._hops[each] + op.hops(position) for position, each in varying)
                self._hops[op] = max(behind, default=0)
        # Projections are rows of a table, and the rest is narrow. An ordinary pass has those.
        others = ops.Project | ops.Weights | ops.Gating
        self._ops = [op for op in self._hops if not (op.pooled or isinstance(op, others))]
        # What is read in other rows than it changes in must be kept whole.
        self._kept = {
            each
            for op in program.ops
            for each in op.inputs
            if each in self._ops and (op not in self._ops or self._hops[op] > self._hops[each])
        }
        sums = all(op.how == "sum" for op in self._ops if isinstance(op, ops.Reduce))
        self._applies = (
            base.field.depth is None
            and base.field.nodes.is_cpu  # On a GPU, counting the rows would stall the device.
            and sums
            and not any(op.per_edge for op in program.ops)
            and rows * sum(op.width for op in self._ops) >= _LARGE
        )
        self._values: dict[Op, Tensor] = {}  # [n, 1, C], of the last variant
        self._last: tuple[Pool, Tensor] | None = None
        self._patience = PATIENCE

    def takes(self, edit: Edit) -> bool:
        given = [name for name, part in vars(edit).items() if part is not None]
        return self._applies and given == ["features"] and isinstance(edit.features, Swapped)

    def __call__(self, edit: Edit) -> Tensor:
        """[V, B, K] outputs."""
        swaps = edit.features
        assert isinstance(swaps, Swapped)
        variants = zip(*torch.broadcast_tensors(swaps.rows, swaps.kept), strict=True)
        edits = (Edit(Swapped(swaps.pool, rows[None], kept[None])) for rows, kept in variants)
        return torch.stack([self._step(each, swaps.pool)[:, 0] for each in edits])

    def _step(self, edit: Edit, pool: Pool) -> Tensor:
        whole = Pass(self.layout, self.base, edit)
        choice = whole.choice
        # An interrupted step must not pass for a finished one.
        last, self._last = self._last, None
        comparable = last is not None and last[0] is pool
        moved = (choice != last[1] if last and comparable else choice >= 0).float()[:, :, None]
        near = [moved, self._spread(moved)]
        few = near[1].count_nonzero() < WORTH_SHARE * len(moved)
        self._patience = PATIENCE if few else max(self._patience - 1, 0)
        if self._patience:
            self._update(whole, pool, near if self._values else [torch.ones_like(moved)])
        else:
            self._values.clear()
        outputs = whole.value(whole.program.output)
        self._last = pool, choice
        return outputs

    def _spread(self, changed: Tensor) -> Tensor:
        """[n, 1, 1] numbers that are positive where a row changes, to those one hop on."""
        return head_propagate(self.layout.incoming, changed, None, 1).add_(changed)

    def _update(self, whole: Pass, pool: Pool, near: list[Tensor]) -> None:
        layout, choice = self.layout, whole.choice

        @cache
        def rows(hops: int) -> Tensor:
            while len(near) <= hops:
                near.append(self._spread(near[-1]))
            which = near[hops].flatten().nonzero().flatten()
            spare = min(usual_count(len(which)), len(choice)) - len(which)
            return torch.cat([which, which[-1:].repeat(spare)])

        @cache
        def messages(hops: int, loops: bool) -> tuple[Adjacency, Tensor]:
            every = layout.messages[loops].adjacency(0)
            place, receiver = spans(every.ptr, rows(hops))
            source = every.source.index_select(0, place)
            return Adjacency(source, receiver, every.senders, len(rows(hops))), place

        fresh: dict[Op, Tensor] = {}  # [changed rows, 1, C]

        def read(op: Op, hops: int) -> Tensor:
            if op in fresh and self._hops[op] == hops:
                return fresh[op]
            if isinstance(op, ops.Project):
                return perturb(layout.table(op, pool), choice.index_select(0, rows(hops)))
            return whole.value(op).index_select(0, rows(hops))

        part = Pass(layout, None, Edit(), overwrite=False)
        for op in self._ops:
            hops = self._hops[op]
            if not len(rows(hops)):
                whole.values[op] = self._values.get(op)
                continue
            if isinstance(op, ops.Reduce):
                sent, weights = op.inputs
                assert isinstance(weights, ops.Weights)
                adjacency, place = messages(hops, weights.loops is not None)
                weight = whole.lookup(weights)
                weight = None if weight is None else weight.index_select(0, place)
                if isinstance(sent, ops.Project) and weights.width == 1:
                    fresh[op] = perturb(layout.table(sent, pool), choice, adjacency, weight)
                else:
                    fresh[op] = head_propagate(adjacency, whole.value(sent), weight, weights.width)
            else:
                part.values = {each: read(each, hops) for each in op.inputs}
                fresh[op] = part.value(op)
            if op in self._kept:
                if op not in self._values:
                    self._values[op] = fresh[op].new_empty(len(choice), 1, op.width)
                # NumPy copies whole rows, three times as fast as `index_copy_`.
                self._values[op].numpy()[rows(hops).numpy()] = fresh[op].numpy()
                whole.values[op] = self._values[op]
