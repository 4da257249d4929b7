"""The weights of attention pooling as an attribution."""

from dataclasses import dataclass

import torch

from gnnxbench.core.errors import Unsupported
from gnnxbench.engine import Binding, Probe, Scores
from gnnxbench.explainers.base import Explainer

_NEEDS = "pool_attention needs a model that pools with AttentionalAggregation (pool=attention)"


@dataclass(frozen=True, kw_only=True)
class PoolAttention(Explainer):
    """α_v in h_pool = Σ α_v h_v, as a mean over heads and layers (proposed by Nauen 2021)."""

    def check(self, binding: Binding) -> None:
        if not (binding.pooled and binding.runner.attention_pools):
            raise Unsupported(_NEEDS)

    def __call__(self, probe: Probe) -> Scores:
        weights = probe.pooling_weights()
        if not weights:
            raise Unsupported(_NEEDS)
        return Scores(nodes=torch.stack([each.mean(1) for each in weights]).mean(0))
