"""The controller that finds the maskedness for a share of removed gates."""

import torch
from torch import Tensor, nn

PROPORTIONAL = 10.0
INTEGRAL = 0.5


class Controller(nn.Module):
    """A proportional-integral controller. λ goes negative where the task itself closes too much."""

    integral: Tensor
    maskedness: Tensor

    def __init__(self, remove: float) -> None:
        super().__init__()
        self.remove = remove
        self.register_buffer("integral", torch.zeros(()))
        self.register_buffer("maskedness", torch.zeros(()))

    def step(self, removed: float) -> None:
        """Move λ, given the share of test-time gates that are 0 now."""
        error = self.remove - removed
        self.integral.add_(INTEGRAL * error)
        self.maskedness.copy_(self.integral + PROPORTIONAL * error)
