"""GNNExplainer, with a separate mask for each target."""

from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from gnnxbench.engine import Edit, Field, Probe, Room, Scaled, Scores
from gnnxbench.engine.probe import gradients
from gnnxbench.explainers.adam import Adam
from gnnxbench.explainers.base import Explainer, Incident


class _Mask:
    """The logits θ of a mask m = σ(θ), its regularisers and its optimiser."""

    def __init__(self, logits: Tensor, owner: Tensor, lr: float) -> None:
        self.logits, self.owner = logits, owner  # [elements, columns] and [elements]
        self.adam = Adam(logits, lr)
        self.active = torch.ones_like(logits, dtype=torch.bool)
        self.size = self.entropy = torch.zeros_like(logits[:1])

    def regularise(self, gradient: Tensor, size: float, entropy: float, mean_size: bool) -> None:
        """From now on, penalise the entries that had a gradient in the first step."""
        self.active = gradient != 0
        active = self.active.to(gradient.dtype)
        counts = torch.bincount(self.owner, active.sum(1)).to(gradient.dtype)
        share = active / counts[self.owner, None].clamp_min(1)
        self.size, self.entropy = size * (share if mean_size else active), entropy * share

    def step(self, mask: Tensor, gradient: Tensor) -> None:
        # The binary entropy's derivative in m is log((1 − m) / m), which is −θ.
        total = torch.addcmul(self.size, self.entropy, self.logits, value=-1).add_(gradient)
        self.adam.step(torch.ops.aten.sigmoid_backward.default(total, mask.detach()))

    def scores(self) -> Tensor:
        return self.logits.sigmoid() * self.active


@dataclass(frozen=True, kw_only=True)
class GNNExplainer(Explainer):
    """Minimise, over an edge mask m and by option a feature mask f (Ying et al. 2019),

        loss(prediction under m and f) + edge_size · Σm + edge_ent · mean H(m)
                                       + node_feat_size · mean f + node_feat_ent · mean H(f).

    Names, defaults and steps are PyG's. An entry with no gradient in the first step is not
    regularised, and scores 0.
    """

    epochs: NonNegativeInt = 100
    lr: PositiveFloat = 0.01
    # A feature mask with one value for each node, or for each feature of each node.
    node_mask: Literal["none", "object", "attributes"] = "none"
    edge_size: NonNegativeFloat = 0.005
    edge_ent: NonNegativeFloat = 1.0
    node_feat_size: NonNegativeFloat = 1.0
    node_feat_ent: NonNegativeFloat = 0.1
    reduce: Incident = "mean"  # from edges to a node's score, without a feature mask

    @property
    def to_nodes(self) -> Incident:
        return self.reduce

    @property
    def room(self) -> Room:
        return Room(features=self.node_mask == "attributes")

    def __call__(self, probe: Probe) -> Scores:
        field = probe.field
        pair, edges = self._edge_start(probe, field)
        masks = [edges] if self.node_mask == "none" else [edges, self._node_start(probe, field)]
        penalties = [
            (self.edge_size, self.edge_ent, False),
            (self.node_feat_size, self.node_feat_ent, True),
        ]
        x = probe.x if self.room.features else None
        for epoch in range(self.epochs):
            soft = [mask.logits.sigmoid().requires_grad_() for mask in masks]
            scale = (soft[0] if pair is None else soft[0].index_select(0, pair)).T
            features = None
            if len(soft) > 1:
                features = Scaled(soft[1].T) if x is None else (x * soft[1])[None]
            grads = gradients(probe(Edit(features, scale)).loss, soft)
            for mask, value, grad, penalty in zip(masks, soft, grads, penalties, strict=False):
                mask.step(value, grad)
                if epoch == 0:
                    mask.regularise(grad, *penalty)
        edge_scores = edges.scores()[:, 0]
        return Scores(
            nodes=masks[1].scores().norm(dim=1) if len(masks) > 1 else None,
            edges=edge_scores if pair is None else edge_scores[pair],
        )

    def _edge_start(self, probe: Probe, field: Field) -> tuple[Tensor | None, _Mask]:
        """With `symmetric`, the edges of a pair share one logit; the pair of each is returned."""
        normal = probe.draws("gnnexplainer", "edges").normal()
        dtype, owner = probe.features.x.dtype, field.edge_owner
        logits = (normal[0] * (2 / field.sizes("nodes")).sqrt()[owner]).to(dtype)[:, None]
        if not self.symmetric:
            return None, _Mask(logits, owner, self.lr)
        pair, first = field.pairs()
        return pair, _Mask(logits[first], owner[first], self.lr)

    def _node_start(self, probe: Probe, field: Field) -> _Mask:
        x = probe.features.x
        columns = slice(0, x.size(1) if self.room.features else 1)
        logits = 0.1 * probe.draws("gnnexplainer", "nodes").normal(columns)
        return _Mask(logits.T.to(x.dtype).contiguous(), field.node_owner, self.lr)
