"""Edits: V variants of a field's n nodes and e edges. A tensor with one variant serves all.

A compact feature edit's `apply` takes the [n, F] features, or a weight and their product with it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.engine.field import Field
from gnnxbench.engine.noise import Pool


@dataclass(frozen=True)
class Scaled:
    """Each node's features times a factor."""

    factors: Tensor  # [V, n], or [V, 1] for one factor a variant

    def apply(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        return x * self.factors[..., None].to(x.dtype)


@dataclass(frozen=True)
class Shifted:
    """Each node's features plus a row of the pool."""

    pool: Pool
    rows: Tensor  # [V, n]

    def apply(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        return x + self.pool.projected(weight)[self.rows]


@dataclass(frozen=True)
class Swapped:
    """A row of the pool in place of the features of each node that is not `kept`."""

    pool: Pool
    rows: Tensor  # [V, n]
    kept: Tensor  # [V, n] bool

    def apply(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        return torch.where(self.kept[..., None], x, self.pool.projected(weight)[self.rows])


@dataclass(frozen=True)
class Chosen:
    """Each node's features are a row of a table, which is formed as its product with a weight."""

    table: Callable[[Tensor | None], Tensor]  # a [C, F] weight to [R, C], or None to [R, F]
    rows: Tensor  # [V, n]

    def apply(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        return self.table(weight)[self.rows]


FeatureEdit = Scaled | Shifted | Swapped | Chosen | Tensor


@dataclass(frozen=True)
class Edit:
    features: FeatureEdit | None = None  # a tensor is [V, n, F]
    # Multiplies each finished message, after normalisation or softmax. Differentiable. It is
    # [V, e], or [V, e + n] with the self-loops that layers add. A list has one for each layer,
    # and those of attention layers may have a last axis for the heads.
    scale: Tensor | list[Tensor] | None = None
    # False deletes the edge: degrees and softmax are computed without it.
    keep: Tensor | None = None  # [V, e] bool, or [V, e + r] with the r edges of the rim
    # False deletes the node's edges and its share of pooling. A target node always stays.
    keep_nodes: Tensor | None = None  # [V, n] bool
    # For each layer, [C]: added to a row of its output as often as scales take its edges away.
    baseline: list[Tensor] | None = None
    # Multiplies each attention logit, before the softmax. Not differentiable.
    logit_scale: Tensor | None = None  # [V, e] or [V, e + n]

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        for name in ("features", "scale", "keep", "keep_nodes", "logit_scale"):
            given = getattr(self, name)
            for each in given if isinstance(given, list) else [given]:
                if isinstance(each, Tensor):
                    yield name, each

    @property
    def variants(self) -> int:
        compact = () if isinstance(self.features, Tensor | None) else vars(self.features).values()
        tensors = [*compact, *(each for _, each in self._tensors())]
        return max((len(each) for each in tensors if isinstance(each, Tensor)), default=1)

    def check(self, field: Field, layers: int) -> None:
        n, e, variants = len(field.nodes), len(field.edges), self.variants
        for each in (self.scale, self.baseline):
            if isinstance(each, list) and len(each) != layers:
                raise InputError(f"a list in an Edit needs one entry for each of {layers} layers")
        for name, given in self._tensors():
            wider = given.dim() > 1 and given.size(1) > e
            if name == "features":
                shape: tuple[int, ...] = n, field.graph.x.size(1)
            elif name.startswith("keep"):
                shape = (n if name == "keep_nodes" else e + len(field.rim.edges) if wider else e,)
            else:
                heads = given.shape[2:3] if isinstance(self.scale, list) else ()
                shape = e + n if given.shape[1:2] == (e + n,) else e, *heads
            if given.shape[1:] != shape or len(given) not in (1, variants):
                wanted = [variants, *shape]
                raise InputError(f"Edit.{name} must have shape {wanted}, not {list(given.shape)}")
            if name.startswith("keep") and given.dtype != torch.bool:
                raise InputError(f"Edit.{name} must be boolean; use `scale` for a soft mask")

    def scale_of(self, layer: int) -> Tensor | None:
        return self.scale[layer] if isinstance(self.scale, list) else self.scale

    def missing(self, field: Field, layer: int, keep: Tensor | None) -> Tensor:
        """[V, n]: how many of each row's messages the scales take away."""
        scale, count = self.scale_of(layer), len(field.edges)
        assert scale is not None, "a baseline needs scales"
        lost = 1 - scale[:, :count]
        lost = lost if keep is None else lost * keep[:, :count]
        return lost.new_zeros(len(lost), len(field.nodes)).index_add(1, field.receiver, lost)

    def deletions(self, field: Field) -> tuple[Tensor | None, Tensor | None]:
        """`keep` without the edges of deleted nodes, and `keep_nodes` with the targets."""
        if self.keep_nodes is None:
            return self.keep, None
        nodes = self.keep_nodes.clone()
        if field.depth is not None:
            nodes[:, : len(field.targets)] = True
        source, receiver = field.ends(rim=True)
        keep = nodes[:, source] & nodes[:, receiver]
        if self.keep is not None:
            keep = keep & torch.nn.functional.pad(
                self.keep, (0, len(source) - self.keep.size(1)), value=True
            )
        return keep, nodes
