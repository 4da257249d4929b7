"""Edits: V variants of a field's n nodes and e edges. A tensor with one variant serves all."""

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

    def apply(self, x: Tensor) -> Tensor:
        return x * self.factors[..., None].to(x.dtype)


@dataclass(frozen=True)
class Shifted:
    """Each node's features plus a row of the pool."""

    pool: Pool
    rows: Tensor  # [V, n]

    def apply(self, x: Tensor) -> Tensor:
        return x + self.pool.rows[self.rows]


@dataclass(frozen=True)
class Swapped:
    """A row of the pool in place of the features of each node that is not `kept`."""

    pool: Pool
    rows: Tensor  # [V, n]
    kept: Tensor  # [V, n] bool

    def apply(self, x: Tensor) -> Tensor:
        return torch.where(self.kept[..., None], x, self.pool.rows[self.rows])


FeatureEdit = Scaled | Shifted | Swapped | Tensor


@dataclass(frozen=True)
class Edit:
    features: FeatureEdit | None = None  # a tensor is [V, n, F]
    # Multiplies each finished message, after normalisation or softmax. Differentiable.
    scale: Tensor | None = None  # [V, e]
    # False deletes the edge: degrees and softmax are computed without it.
    keep: Tensor | None = None  # [V, e] bool, or [V, e + r] with the r edges of the rim
    # False deletes the node's edges and its share of pooling. A target node always stays.
    keep_nodes: Tensor | None = None  # [V, n] bool

    @property
    def variants(self) -> int:
        features = self.features
        parts = [features] if isinstance(features, Tensor | None) else vars(features).values()
        tensors = [*parts, self.scale, self.keep, self.keep_nodes]
        return max((len(each) for each in tensors if isinstance(each, Tensor)), default=1)

    def check(self, field: Field) -> None:
        n, e = len(field.nodes), len(field.edges)
        with_rim = self.keep is not None and self.keep.size(-1) > e
        shapes = {
            "features": (n, field.graph.x.size(1)),
            "scale": (e,),
            "keep": (e + len(field.rim.edges) if with_rim else e,),
            "keep_nodes": (n,),
        }
        for name, shape in shapes.items():
            given = getattr(self, name)
            if not isinstance(given, Tensor):
                continue
            if given.shape[1:] != shape or len(given) not in (1, self.variants):
                wanted = [self.variants, *shape]
                raise InputError(f"Edit.{name} must have shape {wanted}, not {list(given.shape)}")
            if name.startswith("keep") and given.dtype != torch.bool:
                raise InputError(f"Edit.{name} must be boolean; use `scale` for a soft mask")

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
