"""The probe: a model bound to the fields of a batch of targets. Explainers and metrics use it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.utils import softmax

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine.draws import Draws
from gnnxbench.engine.edit import Edit, FeatureEdit
from gnnxbench.engine.features import FeatureGradient, Features
from gnnxbench.engine.field import Field, Over
from gnnxbench.engine.gates import Gate
from gnnxbench.engine.graph import Piece, distinct
from gnnxbench.engine.head import Head, Result
from gnnxbench.engine.rules import Change, Rectifying
from gnnxbench.engine.runner import Runner
from gnnxbench.engine.stretches import Cutter, Form

if TYPE_CHECKING:
    from gnnxbench.engine.binding import Binding


class State(NamedTuple):
    """A layer's node states, and what was pooled from them, each with its gradient."""

    value: Tensor  # [n, C]
    gradient: Tensor  # [n, C]
    pooled: list[tuple[Tensor, Tensor]]  # [B, C] each


class Gates(NamedTuple):
    values: Tensor  # for each node or each edge of `graphs`
    graphs: Piece
    nodes: Tensor | slice  # where the field's nodes are in `graphs`
    edges: Tensor | slice


class Watched(NamedTuple):
    """One unedited pass, with its autograd graph."""

    outputs: Tensor  # [1, B, K]
    logits: Tensor  # the outputs before a closing softmax or sigmoid
    states: dict[Tensor, list[Tensor]]  # each node state, and the vectors pooled from it
    to_rows: Callable[[Tensor], Tensor]  # a node state to [n, C]


class Attention(NamedTuple):
    """One layer's coefficients. The user's self-loops at a node share that of the layer's own."""

    edges: Tensor  # [e, heads]
    loops: Tensor  # [n, heads]; 0 where the layer adds none


class Stretches(NamedTuple):
    """One pass, cut into linear stretches. Gradients gather in the leaves."""

    cutter: Cutter
    logits: Tensor  # [1, B, K], what the last stretch gives
    feature_grad: Callable[[], FeatureGradient]


class Effects(NamedTuple):
    """Outputs with and without each message. Their second axis is the edges, then the loops."""

    before: Result
    after: Result


Erase = Literal["zero", "logit", "delete"]


@dataclass(eq=False)
class Probe(ABC):
    binding: "Binding"
    field: Field
    features: Features
    head: Head
    seed: int
    chunk: int  # how many variants fit the cache and the memory budget
    # The batches of one call share this, for work that does not depend on the target.
    shared: dict[object, Any] = dataclasses.field(default_factory=dict, kw_only=True)

    @abstractmethod
    def _outputs(self, edit: Edit) -> Tensor:
        """[V, B, K], or [1, B, K] where the edit changes nothing."""

    @abstractmethod
    def _feature_grad(self, edits: Iterator[FeatureEdit | None]) -> FeatureGradient: ...

    @abstractmethod
    def _watch(self) -> Watched: ...

    @abstractmethod
    def _layer_outputs(self) -> list[Tensor]:
        """[rows, C] for each layer, with at least the targets' rows."""

    @abstractmethod
    def attention(self) -> list[Attention]:
        """For each layer that attends. Only messages that go on to reach the target are exact."""

    @abstractmethod
    def _stretches(
        self, edit: Edit, cutter: Callable[[list[Tensor]], Cutter], form: Form
    ) -> Stretches: ...

    @cached_property
    def clean(self) -> Result:
        """The unedited outputs, equal to those of the user's own forward pass."""
        with torch.no_grad():
            return self._unedited(self._outputs(Edit()))

    def _unedited(self, outputs: Tensor) -> Result:
        broken = ~outputs[0].isfinite().all(1)
        if broken.any():
            target = int(self.field.targets[broken][0])
            raise InputError(f"the model's output for target {target} is NaN or infinite")
        return Result(self.head, outputs, self.head.predict(outputs[0]))

    @property
    def runner(self) -> Runner:
        return self.binding.runner

    @property
    def x(self) -> Tensor:
        """[n, F] features of the field."""
        return self.features.x.index_select(0, self.field.nodes)

    def _result(self, outputs: Tensor) -> Result:
        return Result(self.head, outputs, self.clean.predicted)

    def _value(self, outputs: Tensor, edit: Edit) -> Tensor:
        """A pass that edits nothing also serves as `clean`."""
        if edit.features is None and "clean" not in vars(self):
            self.clean = self._unedited(outputs.detach())
        return self._result(outputs).value

    def __call__(self, edit: Edit) -> Result:
        """Run all variants of `edit` at once, differentiably."""
        edit.check(self.field, len(self.binding.attends))
        outputs, count = self._outputs(edit), edit.variants
        return self._result(outputs if len(outputs) == count else outputs.expand(count, -1, -1))

    def _chunks(self, count: int) -> list[slice]:
        # Chunks of equal size share their index structures.
        parts = -(-count // self.chunk)
        size = -(-count // parts)
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]

    def numbers(self, variants: slice) -> Tensor:
        return torch.arange(variants.start, variants.stop, device=self.field.nodes.device)

    @torch.no_grad()
    def sweep(
        self,
        count: int,
        make: Callable[[slice], Edit],
        read: Callable[[Result], Tensor] = lambda result: result.probability,
    ) -> Tensor:
        """[count, B] readings, in chunks. `make` gets the range of variants to build."""
        # Small results that stay alive between large temporaries would fragment the heap.
        first = read(self.clean)
        readings = first.new_empty(count, *first.shape[1:])
        for variants in self._chunks(count):
            readings[variants] = read(self(make(variants)))
        return readings

    def feature_grad(
        self, count: int, make: Callable[[slice], FeatureEdit | None]
    ) -> FeatureGradient:
        """The gradient of each target's value in the edited features, summed over variants.

        One variant of None takes it at the features themselves.
        """
        return self._feature_grad(make(variants) for variants in self._chunks(count))

    def scale_grad(self, count: int, make: Callable[[slice], Tensor]) -> Tensor:
        """[e]: the gradient of each target's value in the edge scales, summed over variants."""
        x, edges = self.features.x, len(self.field.edges)
        total = x.new_zeros(edges)
        for variants in self._chunks(count):
            # Variants lie side by side in memory, as the kernels read them.
            scale = x.new_empty(edges, variants.stop - variants.start).T
            scale = scale.copy_(make(variants)).requires_grad_()
            total += gradients(self(Edit(scale=scale)).value, [scale])[0].sum(0)
        return total

    def states(self, logit: bool = False) -> list[State]:
        """The node states that enter each layer but the first, then those that are pooled.

        Gradients are those of the value, or with `logit` of the predicted class's logit.
        """
        seen = self._watch()
        value = self._result(seen.logits if logit else seen.outputs).value
        tensors = [*seen.states, *(each for pools in seen.states.values() for each in pools)]
        if not tensors:
            return []
        grad = dict(zip(tensors, gradients(value, tensors), strict=True))
        count = len(self.field.targets)
        return [
            State(
                seen.to_rows(state.detach()),
                seen.to_rows(grad[state]),
                [
                    (each.detach().reshape(count, -1), grad[each].reshape(count, -1))
                    for each in pools
                ],
            )
            for state, pools in seen.states.items()
        ]

    def rectifying(self, change: Change) -> AbstractContextManager[None]:
        """A context in which the gradient at each rectifier's output goes through `change`."""
        return Rectifying(change).over(self.runner.layers)

    def stretches(self, edit: Edit, form: Form, true: Stretches | None = None) -> Stretches:
        """A pass up to the logits, under the edit's scales. `true` is one in the plain form."""
        known, stop = (None, None) if true is None else (true.cutter, true.cutter.stop)
        run = self._stretches(edit, partial(Cutter, form, known, stop=stop), form)
        if true is None and run.cutter.closing is not None:
            return self._stretches(edit, partial(Cutter, form, None, stop=run.cutter.closing), form)
        return run

    def joints(self, known: Tensor | None = None) -> tuple[Iterator[Self], Tensor]:
        """As `joint`, in runs that fit the budget. They may leave out what is `known`, [N]."""
        field = self.field
        if field.depth is None:
            return iter([self]), field.members[0]
        nodes, rows = distinct(field.nodes, field.graph.node_count)
        nodes = nodes if known is None else nodes[~known[nodes]]
        fields = self.binding.joints(nodes) if len(nodes) else ()
        return (replace(self, field=each, chunk=1) for each in fields), rows

    def joint(self) -> tuple[Self, Tensor]:
        """A probe in which every node of these fields is a target, and the place of each row."""
        field = self.field
        if field.depth is None:
            return self, field.members[0]
        nodes, rows = field.nodes.unique(return_inverse=True)
        joint = Field.joint(field.graph, nodes, field.depth)
        return replace(self, field=joint, chunk=self.binding.chunk(joint)), rows

    @torch.no_grad()
    def layer_outputs(self) -> tuple[list[Tensor], Tensor]:
        """The features and each layer's output for the distinct nodes, and each row's place."""
        joints, rows = self.joints()
        parts = []
        for joint in joints:
            count = joint.field.rows(0)
            x = self.features.x.index_select(0, joint.field.nodes[:count])
            parts.append([x, *(each[:count].clone() for each in joint._layer_outputs())])
        return parts[0] if len(parts) == 1 else [*map(torch.cat, zip(*parts, strict=True))], rows

    @torch.no_grad()
    def effects(self, erase: Erase, loops: bool = False) -> Effects:
        """Erase each edge alone, in every layer; with `loops`, each added self-loop too.

        `zero` scales its message by 0, `logit` sets its attention logit to 0.
        """
        field, clean = self.field, self.clean
        owner = torch.cat([field.edge_owner, field.node_owner]) if loops else field.edge_owner
        before = clean.outputs.index_select(1, owner)
        after = before.clone()
        # The outermost nodes' loops carry nothing to the target.
        inner = field.bare[: field.rows(len(field.edge_ends) - 1)].nonzero().flatten()
        links = torch.arange(len(field.edges), device=owner.device)
        links = torch.cat([links, len(links) + inner]) if loops else links
        if len(links):
            after[0, links] = self._erased(erase, links, owner[links])
        predicted = clean.predicted[owner]
        return Effects(Result(self.head, before, predicted), Result(self.head, after, predicted))

    def _erasing(self, erase: Erase, kept: Tensor, edges: int) -> Edit:
        if erase == "delete":
            return Edit(keep=kept[:, :edges])
        return Edit(scale=kept) if erase == "zero" else Edit(logit_scale=kept)

    def _erased(self, erase: Erase, links: Tensor, owner: Tensor) -> Tensor:
        """[links, K]. The k-th variant erases the k-th link of every target."""
        field, edges = self.field, len(self.field.edges)
        place = field.ranks(torch.zeros_like(links), owner, links)
        turn = links.new_full((edges + len(field.nodes),), -1).index_copy_(0, links, place)
        return self.sweep(
            int(place.max()) + 1,
            lambda variants: self._erasing(erase, turn != self.numbers(variants)[:, None], edges),
            lambda result: result.outputs,
        )[place, owner]

    def gates(self, gate: Gate) -> Gates:
        """The values of one of the model's gates, on the whole graphs of the targets."""
        field, graph, known = self.field, self.field.graph, self.runner.known_gates
        if field.depth is None:
            piece = field.piece()
            values = self.runner.output_of(gate, graph, piece)
        else:
            piece = graph.copies(1)
            if gate not in known:
                known[gate] = self.runner.output_of(gate, graph, piece)
            values = known[gate]
        if len(values) != len(piece.nodes if gate.over == "nodes" else piece.columns):
            raise Unsupported(f"the model runs its gate on other {gate.over} than it is given")
        places = (slice(None),) * 2 if field.depth is None else (field.nodes, field.edges)
        return Gates(values, piece, *places)

    def pooling_weights(self) -> list[Tensor]:
        """[n, heads] for each attention pooling layer."""
        field = self.field
        scorers = [
            p.gate_nn if p.gate_mlp is None else p.gate_mlp for p in self.runner.attention_pools
        ]
        logits = [self.runner.output_of(each, field.graph, field.piece()) for each in scorers]
        return [softmax(each, field.node_owner) for each in logits]

    def draws(self, stream: str, over: Over) -> Draws:
        """Random numbers for the field's nodes or edges. Streams are independent."""
        return Draws(self.field, self.seed, stream, over)

    def ties(self, over: Over) -> Tensor:
        """Keys that order equal scores by the seed."""
        return self.draws("ties", over).keys

    def ranks(self, scores: Tensor, over: Over) -> Tensor:
        """Each element's place among those of its target: 0 for the highest score."""
        return self.field.ranks(scores, self.field.owner(over), self.ties(over))


def gradients(values: Tensor, leaves: list[Tensor]) -> tuple[Tensor, ...]:
    """Of the sum of `values`. Targets share no rows, so each gets its own gradient."""
    if not values.requires_grad:
        raise Unsupported("no gradient reaches the model's input: does it detach or round it?")
    return torch.autograd.grad(values, leaves, torch.ones_like(values), materialize_grads=True)


def gathered(leaf: Tensor) -> Tensor:
    """What `backward` left in it."""
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
