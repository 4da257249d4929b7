"""Adam with torch's defaults, for loops whose step is as short as `torch.optim`'s bookkeeping."""

import torch
from torch import Tensor


class Adam:
    def __init__(self, values: Tensor, lr: float) -> None:
        self.values, self.lr = values, lr
        self._moments = [torch.zeros_like(values)], [torch.zeros_like(values)]
        self._steps = values.new_zeros((), dtype=torch.float32)  # as the CUDA kernel reads it

    def step(self, gradient: Tensor) -> None:
        """Move the contiguous `values` in place."""
        torch._fused_adam_(
            [self.values],
            [gradient.contiguous()],
            *self._moments,
            [],
            [self._steps.add_(1)],
            lr=self.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
