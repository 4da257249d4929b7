"""A model and its data, checked, traced and indexed once. It hands out probes."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from gnnxbench.core.errors import InputError
from gnnxbench.engine import budget
from gnnxbench.engine.budget import Room
from gnnxbench.engine.draws import is_symmetric
from gnnxbench.engine.edit import Edit
from gnnxbench.engine.features import Features
from gnnxbench.engine.field import Field
from gnnxbench.engine.fused import FusedProbe
from gnnxbench.engine.graph import Graph
from gnnxbench.engine.head import Head, Result
from gnnxbench.engine.messages import unreached
from gnnxbench.engine.module import ModuleProbe
from gnnxbench.engine.ops import NotLowered
from gnnxbench.engine.probe import Probe
from gnnxbench.engine.program import Program
from gnnxbench.engine.reading import read
from gnnxbench.engine.records import records
from gnnxbench.engine.runner import Runner
from gnnxbench.engine.survey import Survey, agree, explaining_failure, first_run, survey
from gnnxbench.engine.tracing import trace
from gnnxbench.engine.truth import Truth

_NO_ROOM = Room()


class Binding:
    def __init__(
        self, model: nn.Module, data: Any, head: Head, memory: int, fuse: bool = True
    ) -> None:
        self.records = graphs = records(data)
        self.data, self.memory = data, memory
        self.runner = runner = Runner(model)
        graph = read(graphs, runner.wanted, runner.device)
        self.truth = Truth(graphs, graph)
        if runner.reverse:
            graph = replace(graph, source=graph.receiver, receiver=graph.source)
        with torch.no_grad():
            if not graph.x.is_floating_point():
                with explaining_failure(graph):
                    graph = runner.embed(graph)
            self.graph, self.features = graph, Features(graph.x)
            trial, self.pooled, output = first_run(runner, graph)
            if not self.pooled and (isinstance(data, Batch) or not isinstance(data, Data)):
                raise InputError(
                    "the model returns a row for each node, so pass one Data (such as "
                    "dataset[0]) and not a dataset"
                )
            self.program: Program | None = None
            self.survey: Survey | None = None
            self.engine_reason = "every layer is lowered"
            self.head = head
            try:
                if not fuse:
                    raise NotLowered("it was asked for")
                self.program = program = self._fuse(trial)
                self.depth, self.has_states = program.depth, bool(program.states)
                # For each layer, the number of its attention heads, or 0.
                self.attends, self.adds_loops = program.heads, program.adds_loops
                self.exposed, self.chained = True, len(program.layers) <= program.depth
            except NotLowered as cause:
                self.engine_reason = f"not fused: {cause}"
                if trial.node_count == 13 and is_symmetric(graph.source, graph.receiver):
                    trial = graph.sample(13, undirected=True)
                self.survey = survey(runner, trial, self.pooled)
                self.depth, self.has_states = self.survey.depth, len(self.survey.attends) > 1
                self.attends, self.adds_loops = self.survey.attends, self.survey.loops
                self.exposed, self.chained = self.survey.exposed, self.survey.chained
        if not self.depth:
            raise unreached("ignores its edges")
        self.head = head.resolved(output, graphs[0].get("y"))

    @property
    def engine(self) -> str:
        return "module" if self.program is None else "fused"

    @property
    def target_count(self) -> int:
        return self.graph.graph_count if self.pooled else self.graph.node_count

    def _fuse(self, trial: Graph) -> Program:
        """Trace the model, and compare the program with the module on another graph."""
        if trial.node_count != 13:
            raise NotLowered("the model only runs on a graph of this size")
        try:
            program, reads_sizes = trace(self.runner, self.graph, trial, self.pooled)
            if not self._same(program, self.graph.sample(17, repeated=True), edited=True):
                raise NotLowered("the traced program differs from the module")
        except NotLowered:
            raise
        except Exception as error:  # the module probe runs what it can, and explains the rest
            raise NotLowered(f"tracing failed with {type(error).__name__}: {error}") from error
        if reads_sizes:  # it may branch on them, so see it on the smallest and the largest
            sizes = self.graph.node_ptr.diff()
            for position in {int(sizes.argmin()), int(sizes.argmax())}:
                with explaining_failure(self.graph):
                    same = self._same(program, self.graph.member(position), edited=False)
                if not same:
                    raise NotLowered("the model depends on the size of its graph")
        return program

    def _same(self, program: Program, graph: Graph, edited: bool) -> bool:
        count = 1 if self.pooled or not edited else 4
        targets = torch.arange(count, device=graph.x.device)
        field = Field.build(graph, targets, None if self.pooled else max(1, program.depth))
        common = self, field, Features(graph.x), self.head, 0, 1
        fused = FusedProbe(*common, program)
        module = ModuleProbe(*common, 0 if self.pooled else None, not self.pooled)
        edit = Edit()
        if edited:  # an unmasked comparison misses most faults
            generator = torch.Generator().manual_seed(0)
            x = fused.x
            noise = torch.randn(1, *x.shape, generator=generator).to(x)
            scale, keep = torch.rand(2, 1, len(field.edges), generator=generator).to(x)
            edit = Edit(
                features=x + noise * (x.abs().mean() + 0.01), scale=scale + 0.5, keep=keep < 0.8
            )
        return agree(fused._outputs(edit), module._outputs(edit))

    def targets(self, targets: Any) -> Tensor:
        """Check what the user asked for. None is every node, or every graph."""
        kind, count = "graph" if self.pooled else "node", self.target_count
        device = self.graph.x.device
        if targets is None:
            return torch.arange(count, device=device)
        try:
            with warnings.catch_warnings(action="ignore"):  # NumPy's read-only arrays
                listed = (
                    targets if hasattr(targets, "dtype") or isinstance(targets, int) else [*targets]
                )
                ids = torch.atleast_1d(torch.as_tensor(getattr(listed, "array", listed)))
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"targets must be {kind} numbers, not {targets!r}") from None
        if ids.dtype in (torch.bool, torch.uint8) and ids.shape == (count,) and ids.max() <= 1:
            ids = ids.nonzero().flatten()
        if not ids.numel():
            raise InputError("targets is empty")
        if ids.dim() != 1 or ids.is_floating_point() or ids.dtype == torch.bool:
            raise InputError(f"targets must be {kind} numbers, or a mask of length {count}")
        outside = (ids < 0) | (ids >= count)
        if outside.any():
            raise InputError(f"target {int(ids[outside][0])} is out of range for {count} {kind}s")
        return ids.to(device, torch.long, copy=True)

    def probes(self, targets: Tensor, seed: int, room: Room = _NO_ROOM) -> Iterator[Probe]:
        """Probes for `targets` in order."""
        if self.survey is None:
            return self._probes(targets, seed, room, 0)
        # Take the smallest surroundings on which the model gives its own outputs.
        for margin in self._margins if self.survey.local else ():
            checked = []
            for probe in self._probes(targets, seed, room, margin):
                if not self._exact(probe):
                    break
                if len(probe.field.targets) == len(targets):
                    return iter([probe])
                checked.append(probe.clean)
            else:
                return map(_knowing, self._probes(targets, seed, room, margin), checked)
        return self._probes(targets, seed, room, None)

    @cached_property
    def _margins(self) -> tuple[int, ...]:
        """A margin is needed unless the edges beyond a field leave its gradients as they are."""
        if self.pooled:
            return (0,)
        # A path from the target, whose last node has five more neighbours, and they one each.
        ends = self.depth + 1
        inner = torch.cat(
            [torch.arange(self.depth), torch.full((5,), self.depth), ends + torch.arange(5)]
        )
        edges = torch.stack([inner, torch.arange(1, ends + 10)])
        graph = self.graph.imitation(ends + 10, torch.cat([edges, edges.flip(0)], 1))
        field = Field.build(graph, graph.source.new_zeros(1), self.depth)
        noise = torch.randn(8, ends, graph.x.size(1), generator=torch.Generator().manual_seed(0))
        x = graph.x[:ends] + noise.to(graph.x) * (graph.x.abs().mean() + 0.01)
        common = self, field, Features(graph.x), self.head, 0, len(x)
        try:
            with torch.enable_grad():
                bare, whole = (
                    ModuleProbe(*common, margin, True).feature_grad(len(x), x.__getitem__).dense()
                    for margin in (0, None)
                )
        except Exception:  # it needs more than a field, and will say so itself if that is all
            return 1, 2
        return (0, 1, 2) if whole[-1].any() and all(map(agree, bare, whole)) else (1, 2)

    def fits(self, targets: Tensor, room: Room) -> bool:
        """Whether the probes of all these targets can be kept at once."""
        return budget.total(*self._cost(targets, room, self._margin), self.graph.x) <= self.memory

    def floats(self, targets: Tensor) -> Tensor:
        """For each target, about how many numbers one evaluation of the model computes."""
        return self._cost(targets, _NO_ROOM, self._margin)[0].variant

    @property
    def _margin(self) -> int | None:
        """The one that is tried first."""
        return 0 if self.survey is None else self._margins[0] if self.survey.local else None

    def _joint_cost(self, field: Field) -> tuple[budget.Cost, budget.Sizes]:
        for _ in range(self._margin or 0):
            field = field.grown
        ends = field.row_ends, field.edge_ends
        sizes = budget.Sizes(*(torch.tensor(each)[:, None].float() for each in ends))
        return self._pass_cost(sizes, _NO_ROOM), sizes

    def chunk(self, field: Field) -> int:
        """How many variants of a joint field fit the cache and the budget."""
        if self.survey and not self.survey.local:
            return 1
        return next(budget.batches(*self._joint_cost(field), self.graph.x, self.memory, True))[1]

    def joints(self, nodes: Tensor) -> Iterator[Field]:
        """Joint fields of runs of `nodes`, halved until one pass fits the budget."""
        field = Field.joint(self.graph, nodes, self.depth)
        whole = len(nodes) == 1 or (self.survey and not self.survey.local)
        if whole or budget.one_pass(*self._joint_cost(field), self.graph.x) <= self.memory:
            yield field
            return
        del field
        for half in nodes.chunk(2):
            yield from self.joints(half)

    def _pass_cost(self, sizes: budget.Sizes, room: Room) -> budget.Cost:
        if self.survey is not None:
            return budget.module_cost(self.survey.node_floats, self.survey.edge_floats, sizes)
        assert self.program is not None
        return budget.fused_cost(self.program, sizes, room.table)

    def _cost(
        self, targets: Tensor, room: Room, margin: int | None
    ) -> tuple[budget.Cost, budget.Sizes]:
        sizes, x = self._sizes(targets, margin), self.graph.x
        cost = self._pass_cost(sizes, room)
        if room.rim and margin == 0:  # a margin holds it already
            cost = budget.with_rim(cost, self._sizes(targets, 1), x)
        return budget.with_room(cost, room, sizes, x), sizes

    def _exact(self, probe: Probe) -> bool:
        """Whether a batch gives the outputs that its targets have on their own whole graphs."""
        targets = probe.field.targets
        with explaining_failure(self.graph), torch.no_grad():
            if self.pooled and len(targets) == 1 and self.graph.layout is None:
                return probe.clean is not None  # it is its own whole graph, so it need only run
            if self.pooled:  # the smallest graph is the one most unlike the batch
                which = probe.field.sizes("nodes").argmin()[None]
                own = self.runner.forward(self.graph.member(int(targets[which]))).reshape(1, -1)
            else:
                which, own = torch.arange(len(targets)), self._whole[targets]
        try:
            return agree(probe.clean.outputs[0, which], own)
        except Exception:  # the model needs its whole graph
            return False

    def _probes(
        self, targets: Tensor, seed: int, room: Room, margin: int | None
    ) -> Iterator[Probe]:
        """With no margin, each target runs alone on its whole graph."""
        (cost, sizes), x = self._cost(targets, room, margin), self.graph.x
        stack, shared = margin is not None, dict[object, Any]()
        for batch, chunk in budget.batches(cost, sizes, x, self.memory, not stack):
            field = Field.build(self.graph, targets[batch], None if self.pooled else self.depth)
            common = self, field, self.features, self.head, seed, chunk
            if self.survey is not None:
                shown = 0 if self.pooled else margin
                yield ModuleProbe(*common, shown, stack, self.survey.projects, shared=shared)
            else:
                assert self.program is not None
                yield FusedProbe(*common, self.program, shared=shared)

    def _sizes(self, targets: Tensor, margin: int | None) -> budget.Sizes:
        graph = self.graph
        if self.pooled or margin is None:
            which = targets if self.pooled else torch.zeros_like(targets)
            ptrs = graph.node_ptr, graph.edge_ptr
            return budget.Sizes(*((ptr[which + 1] - ptr[which])[None].float() for ptr in ptrs))
        walks = self._walks[: self.depth + margin + 1, targets]
        return budget.Sizes(
            walks.clamp(max=graph.node_count), (walks[1:] - 1).clamp(max=graph.edge_count)
        )

    @cached_property
    def _walks(self) -> Tensor:
        return self.graph.walks(self.depth + 2)

    @cached_property
    def _whole(self) -> Tensor:
        """[N, K]: the user's own forward pass."""
        return self.runner.forward(self.graph).reshape(self.graph.node_count, -1)


def _knowing(probe: Probe, clean: Result) -> Probe:
    probe.clean = clean
    return probe
