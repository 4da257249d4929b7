"""Build a program of ops, with each linear map moved to where it is cheapest."""

from collections import Counter
from typing import Literal

from torch import Tensor

from gnnxbench.engine.ops import (
    SQUASHES,
    Add,
    Attention,
    Fixed,
    Linear,
    Op,
    Product,
    Project,
    Reduce,
    Rowwise,
    Shift,
    Times,
    Weights,
)

# An entry of a sparse product costs as much as this many of a dense one.
_SPARSE_COST = 6


class Builder:
    def __init__(self, width: int, degree: float, pooled: bool) -> None:
        self.features = Project((), width, None)
        self.degree, self.pooled = degree, pooled
        # What enters each layer but the first, and what is pooled. These are kept as they are.
        self.states: list[Op] = []
        self.outputs: list[Op] = []  # of the layers, likewise
        self._fixed: dict[tuple[object, ...], Fixed] = {}

    def fixed(
        self,
        loops: float | None,
        values: str | None,
        gates: tuple[Op, ...],
        norm: Literal["none", "mean", "symmetric"],
    ) -> Fixed:
        """Layers that weigh their edges alike share the coefficients."""
        return self._fixed.setdefault(
            (loops, values, gates, norm), Fixed(gates, 1, loops, values, norm)
        )

    def reduce(self, x: Op, weights: Op, how: Literal["sum", "max"] = "sum") -> Op:
        return Reduce((x, weights), x.width, how, len(self.outputs))

    def _kept(self, x: Op) -> bool:
        return x in self.states or x in self.outputs

    def shift(self, x: Op, bias: Tensor | None) -> Op:
        return x if bias is None else Shift((x,), x.width, bias)

    def add(self, a: Op, b: Op) -> Op:
        """Biases move outward, so that the sum of two linear parts is still linear."""
        for shifted, other in ((a, b), (b, a)):
            if isinstance(shifted, Shift) and not self._kept(shifted):
                return self.shift(self.add(shifted.inputs[0], other), shifted.bias)
        return Add((a, b), a.width)

    def linear(self, x: Op, weight: Tensor, bias: Tensor | None = None) -> Op:
        early = self._early(x, weight, {})
        if early is None and not x.stem:
            return Linear((x,), len(weight), weight, bias)
        return self.shift(early or Linear((x,), len(weight), weight, None), bias)

    def _early(self, x: Op, weight: Tensor, done: dict[Op, Op]) -> Op | None:
        """`weight` applied before the linear steps that end in `x`, where that is cheaper."""
        width = len(weight)

        def before(op: Op) -> Op:
            if op not in done:
                done[op] = self._early(op, weight, done) or Linear((op,), width, weight, None)
            return done[op]

        if self._kept(x):
            return None
        if isinstance(x, Project):  # relevance rules need two weights in a row to stay apart
            return Project((), width, weight) if x.weight is None else None
        if isinstance(x, Times):
            return Times((before(x.inputs[0]),), width, x.factor)
        if isinstance(x, Product) and x.inputs[0].stem:
            return Product((before(x.inputs[0]), x.inputs[1]), width)
        if not self._pays(x, width):
            return None
        if isinstance(x, Add):
            return Add(tuple(map(before, x.inputs)), width)
        assert isinstance(x, Reduce)
        return Reduce((before(x.inputs[0]), x.inputs[1]), width, "sum", x.layer)

    def _pays(self, x: Op, width: int) -> bool:
        if isinstance(x, Add):  # only as in GIN, where both terms come from one input
            first, second = (each.inputs[0] if each.inputs else each for each in x.inputs)
            return first in (second, x.inputs[1]) and self._pays(x.inputs[0], width)
        if not (isinstance(x, Reduce) and x.is_linear and x.inputs[1].width == 1):
            return False
        sent = x.inputs[0]
        if sent.per_edge:
            return False
        while isinstance(sent, Product | Reduce):
            sent = sent.inputs[0]
        if sent.stem:  # the product is then made once, and only the messages get wider
            return x.width * width >= _SPARSE_COST * self.degree * (width - x.width)
        # On a node's field, reducing first leaves far fewer rows to multiply.
        return self.pooled and width < x.width


class Program:
    """The ops that `output` needs, and how far from a target each is read."""

    def __init__(self, output: Op, states: list[Op], layers: list[Op]) -> None:
        self.output, self.layers = output, layers
        squashed = isinstance(output, Rowwise) and output.name in SQUASHES
        self.logits = output.inputs[0] if squashed else output
        ordered: dict[Op, None] = {}

        def visit(op: Op) -> None:
            if op not in ordered:
                for each in op.inputs:
                    visit(each)
                ordered[op] = None

        visit(output)
        self.ops = list(ordered)
        self.states = [op for op in dict.fromkeys(states) if op in ordered]
        self.reach = dict.fromkeys(self.ops, 0)
        for op in reversed(self.ops):
            for position, each in enumerate(op.inputs):
                self.reach[each] = max(self.reach[each], self.reach[op] + op.hops(position))
        self.depth = max(self.reach.values())
        self.uses = Counter(each for op in self.ops for each in op.inputs)
        # The attention of each layer that has one.
        self.attention = {
            op.layer: weights
            for op in self.ops
            if isinstance(op, Reduce) and isinstance(weights := op.inputs[1], Attention)
        }
        self.heads = [
            self.attention[layer].width if layer in self.attention else 0
            for layer in range(len(layers))
        ]
        self.adds_loops = any(isinstance(op, Weights) and op.loops is not None for op in self.ops)
        self.projections = [op for op in self.ops if isinstance(op, Project)]
        # The last values that are linear in the features. Gradients of variants add up there.
        read = {output, *(each for op in self.ops if not op.stem for each in op.inputs)}
        self.frontier = [
            op for op in self.ops if op in read and op.stem and "features" in op.senses
        ]
