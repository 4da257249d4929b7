"""A hard law as a `torch.distributions.Distribution`."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from gnnx_kernels import backend
from gnnx_kernels.hard import rule, sampling
from gnnx_kernels.hard.base import Law


class Clipped(Distribution):
    """A variable on [0, 1], with point masses at both ends. `distribution` builds one."""

    has_rsample = True
    support = constraints.unit_interval

    def __init__(self, law: Law, a: Tensor, b: Tensor) -> None:
        self.law, self.a, self.b = law, a, b
        self._spare: dict[bool, Tensor] = {}
        super().__init__(a.shape, validate_args=False)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        first = constraints.real if self.law.located else constraints.positive
        return {"a": first, "b": constraints.positive}

    def expand(self, batch_shape: Sequence[int], _instance: None = None) -> "Clipped":
        return Clipped(self.law, self.a.expand(batch_shape), self.b.expand(batch_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        if sample_shape:
            return self.expand((*sample_shape, *self.batch_shape)).rsample()
        z, self._spare[False], self._spare[True] = sampling.sample(self.law, self.a, self.b, None)
        return z

    def icdf(self, value: Tensor) -> Tensor:
        """The sample that the uniform draw `value` gives; differentiable in the parameters."""
        return sampling.sample(self.law, *self._beside(value))[0]

    def cdf(self, value: Tensor) -> Tensor:
        law = self.law
        a, b, z = self._beside(value)
        x = (z.clamp(0, 1) - law.offset) / law.width
        if not law.hard:
            x = x.clamp(torch.finfo(x.dtype).tiny, 1 - torch.finfo(x.dtype).eps / 2)
        below = rule.tail(law.at(a, b), x, upper=False).to(a.dtype)
        return below.masked_fill(z < 0 if law.hard else z <= 0, 0).masked_fill(z >= 1, 1)

    @property
    def mean(self) -> Tensor:
        """The mean of the clipped variable."""
        return rule.mean(self.law, self.a, self.b)

    @property
    def prob_zero(self) -> Tensor:
        return self._mass(at_one=False)

    @property
    def prob_one(self) -> Tensor:
        return self._mass(at_one=True)

    def gate(self, hard: bool = False) -> Tensor:
        """The test-time value; see `gnnx_kernels.hard.gate`."""
        return rule.gate(self.law, self.a, self.b, hard)

    def _mass(self, at_one: bool) -> Tensor:
        """The mass that the last sample's pass gave, if no one has taken it yet."""
        spare = self._spare.pop(at_one, None)
        if spare is not None and spare.requires_grad == backend.needs_grad(self.a, self.b):
            return spare
        return rule.mass(self.law, self.law.at(self.a, self.b), at_one).to(self.a.dtype)

    def _beside(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        value = torch.as_tensor(value, dtype=self.a.dtype, device=self.a.device)
        return torch.broadcast_tensors(self.a, self.b, value)
