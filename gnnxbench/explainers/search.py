"""What the explainers share that evaluate the model many times for each target."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.engine import Binding, Edit, Field, Over, Probe, Result
from gnnxbench.engine.graph import offsets, spans
from gnnxbench.explainers.base import Explainer

# Evaluations times edges for one target. A narrow model takes hours for these.
_MOST_WORK = 1e12
# One target runs under any budget, so bookkeeping of this size is never refused.
_SPARE_BYTES = 2**25

# From ranges of samples and of candidates, the variants of their product, sample by sample.
Make = Callable[[slice, slice], Edit]


class Needs(NamedTuple):
    """Estimates for each target, [B] in float64."""

    evaluations: Tensor
    bytes: Tensor  # held beside the probe


@dataclass(frozen=True, kw_only=True)
class Search(Explainer):
    # What makes a request smaller.
    remedy: ClassVar[str]

    @abstractmethod
    def needs(self, field: Field) -> Needs: ...

    def _estimates(self, binding: Binding, targets: Tensor) -> Tensor:
        """[3, targets]: evaluations, bytes, and evaluations times edges."""
        parts = []
        for probe in binding.probes(targets, 0, self.room):
            needs, edges = self.needs(probe.field), probe.field.sizes("edges")
            parts.append(torch.stack([*needs, needs.evaluations * edges.clamp_min(1)]))
        return torch.cat(parts, 1)

    def cost(self, binding: Binding, targets: Tensor) -> float:
        return float((self._estimates(binding, targets)[0] * binding.floats(targets)).sum())

    def admit(self, binding: Binding, targets: Tensor) -> None:
        evaluations, held, work = self._estimates(binding, targets)
        if work.max() > _MOST_WORK:
            worst, cause, remedy = work.argmax(), "which cannot finish", self.remedy
        elif held.max() > max(binding.memory, _SPARE_BYTES):
            worst, cause = held.argmax(), f"and {held.max() / 2**20:,.0f} MiB to keep track of them"
            remedy = f"{self.remedy}, or raise memory="
        else:
            return
        raise InputError(
            f"{type(self).__name__} needs {evaluations[worst]:.2g} evaluations of the model for "
            f"target {int(targets[worst])}, {cause}; {remedy}"
        )

    def apart(
        self,
        probe: Probe,
        over: Over,
        score: Callable[[Probe], Tensor],
        groups: Iterable[Tensor] | None = None,
    ) -> Tensor:
        """Score each target on a probe of its own, or each group of positions in the batch.

        On one probe, every target would meet as many variants as the one that needs most.
        """
        field = probe.field
        order, ptr = field.order(over), offsets(field.sizes(over))
        scores = probe.features.x.new_empty(len(order))
        for group in groups or torch.arange(len(field.targets), device=ptr.device).split(1):
            parts = probe.binding.probes(field.targets[group], probe.seed, self.room)
            found = torch.cat([score(part)[part.field.order(over)] for part in parts])
            scores[order[spans(ptr, group)[0]]] = found.to(scores)
        return scores


def ranges(count: int, most: int) -> list[slice]:
    """Of equal size but for the last, and no longer than `most` unless that is below 1."""
    size = ceil(count / ceil(count / max(1, most)))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@torch.no_grad()
def sweep_grid(
    probe: Probe, samples: int, candidates: int, make: Make, read: Callable[[Result], Tensor]
) -> Tensor:
    """[candidates]: one target's mean reading, where all candidates meet the same samples."""
    totals = probe.features.x.new_zeros(candidates, dtype=torch.float64)
    for tried in ranges(candidates, probe.chunk):
        count = tried.stop - tried.start
        for drawn in ranges(samples, probe.chunk // count):
            totals[tried] += read(probe(make(drawn, tried))).view(-1, count).sum(0)
    return totals / samples
