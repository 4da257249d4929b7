"""The tables and index structures of one program on one field, built on first use."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial

import torch
from torch import Tensor

from gnnx_kernels.propagate import Adjacency
from gnnxbench.engine import noise, ops
from gnnxbench.engine.features import Features
from gnnxbench.engine.field import Field
from gnnxbench.engine.graph import distinct
from gnnxbench.engine.ops import Op
from gnnxbench.engine.program import Program
from gnnxbench.engine.recent import Recent, worth_comparing
from gnnxbench.engine.visible import linear
from gnnxbench.engine.weights import Coefficients, Messages


class Layout:
    def __init__(self, program: Program, field: Field, features: Features) -> None:
        self.program, self.field, self.features = program, field, features
        self._tables: dict[object, Tensor] = {}
        self._edge_values: dict[Op, Tensor] = {}
        self.rule: AbstractContextManager[object] = nullcontext()  # around each activation

    @cached_property
    def distinct(self) -> tuple[Tensor, Tensor]:
        """The nodes of all fields, each once, and the place of each row among them."""
        return distinct(self.field.nodes, self.field.graph.node_count)

    def sharing(self, field: Field) -> "Layout":
        """The layout of another field over these nodes, which reads the same projections."""
        other, nodes = Layout(self.program, field, self.features), self.distinct[0]
        other._tables, other.distinct = (
            self._tables,
            (nodes, torch.searchsorted(nodes, field.nodes)),
        )
        return other

    def table(self, op: ops.Project, pool: noise.Pool | None = None) -> Tensor:
        """The projection of the pool's rows, if there is one, and then of the distinct nodes."""
        if (op, pool) not in self._tables:
            if pool is None:
                table = self.features.project(self.distinct[0], op.weight)
            else:
                table = torch.cat([pool.projected(op.weight), self.table(op)])
            self._tables[op, pool] = table
        return self._tables[op, pool]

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
    def recent(self) -> dict[Op, tuple[list[Op], Recent]]:
        """For each costly function of rows: all that read the same value, and their memory."""
        readers: dict[object, list[Op]] = defaultdict(list)
        for op, reach in self.program.reach.items():
            if isinstance(op, ops.Linear):
                readers[op.inputs[0], self.field.rows(reach)].append(op)
        groups = [
            group
            for group in readers.values()
            if worth_comparing(group[0].inputs[0].width, sum(op.width for op in group))
        ]
        groups += [[op] for op in self.program.ops if isinstance(op, ops.Gating)]
        memories = [(group, Recent([partial(of_rows, op) for op in group])) for group in groups]
        return {op: memory for memory in memories for op in memory[0]}

    @cached_property
    def proper(self) -> Tensor:
        """[e, 1]: 0 for a self-loop and 1 for any other edge."""
        return (self.field.source != self.field.receiver).to(self.features.x.dtype)[:, None]

    @cached_property
    def incoming(self) -> Adjacency:
        field = self.field
        return Adjacency(field.source, field.receiver, len(field.nodes), len(field.nodes))

    @cached_property
    def members(self) -> Adjacency:
        """From each node to its graph."""
        return Adjacency(*self.field.members, len(self.field.nodes), len(self.field.targets))

    def edge_values(self, op: ops.Sent) -> Tensor:
        """[edges, 1, C]"""
        if op not in self._edge_values:
            edges = self.field.edges[: self.field.edges_into(self.program.reach[op])]
            attributes = self.field.graph.edge_attrs
            values = op.edge_values({key: each[edges] for key, each in attributes.items()})
            self._edge_values[op] = values[:, None]
        return self._edge_values[op]


def of_rows(op: Op, x: Tensor) -> Tensor:
    if isinstance(op, ops.Linear):
        return linear(x, op.weight, op.bias)
    assert isinstance(op, ops.Gating)
    return op.gate.open(x.reshape(-1, 2)).view(*x.shape[:-1], 1)
