"""The controller that finds the maskedness for a share of removed gates."""

import torch
from torch import Tensor, nn

PROPORTIONAL = 20.0
INTEGRAL = 0.3  # for each step
# A model that has yet to learn closes its noisy gates, so λ starts by leaning against that.
START = -0.2


class Controller(nn.Module):
    """A proportional-integral controller. λ goes negative where the task itself closes too much."""

    integral: Tensor
    maskedness: Tensor

    def __init__(self, remove: float) -> None:
        super().__init__()
        self.remove = remove
        self.register_buffer("integral", torch.tensor(START))
        self.register_buffer("maskedness", torch.tensor(START))

    def step(self, removed: float) -> None:
        """Move λ, given the share of test-time gates that are 0 now."""
        error = self.remove - removed
        self.integral.add_(INTEGRAL * error)
        self.maskedness.copy_(self.integral + PROPORTIONAL * error)
