"""Shapley values of edges or nodes."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field as Constraint
from torch import Tensor

from gnnxbench.engine import Edit, Field, Probe, Scores
from gnnxbench.engine.draws import stream_key
from gnnxbench.explainers.coalitions import Coalitions, Floats, Game, shapley_values
from gnnxbench.explainers.players import Deleting
from gnnxbench.explainers.search import Needs


@dataclass(frozen=True, kw_only=True)
class Shapley(Deleting):
    """φᵢ = the mean, over all orders of the players, of v(those before i, and i) − v(those before).

    v(S) is the predicted class's probability with the other players deleted. The values are exact
    if `samples` covers all coalitions, and otherwise come from KernelSHAP with paired sampling, as
    in GNNShap (Akkas and Azad 2024). Either way they sum to v(all) − v(none).
    """

    samples: Annotated[int, Constraint(ge=2)] | Literal["all"] = 10_000

    quick: ClassVar = {"samples": 500}

    remedy: ClassVar[str] = "ask for fewer samples=, such as 10000"

    def needs(self, field: Field) -> Needs:
        players = self.players(field).counts.double()
        coalitions = players.clamp(max=1000).exp2()
        if self.samples != "all":
            coalitions = coalitions.clamp(max=float(min(self.samples + 2, 2**1000)))
        return Needs(coalitions, coalitions * (64 + players / 8))

    def __call__(self, probe: Probe) -> Scores:
        return self.scores(self.apart(probe, self.over, self._values))

    def _values(self, probe: Probe) -> Tensor:
        number, counts = self.players(probe.field)
        values = np.zeros(int(counts) + 1)  # the last is for what always stays
        if counts:
            values[:-1] = shapley_values(
                self._game(probe, number),
                int(counts),
                None if self.samples == "all" else self.samples,
                generator(probe),
            )
        return torch.as_tensor(values, device=number.device)[number]

    def _game(self, probe: Probe, number: Tensor) -> Game:
        def game(coalitions: Coalitions) -> Floats:
            taken, seated = (torch.as_tensor(each, device=number.device) for each in coalitions)
            (players, patterns), seatings = taken.shape, seated.size(1)
            # What always stays has a further seat, which is always taken.
            taken = F.pad(taken, (0, 0, 0, 1), value=True)
            seats = F.pad(seated.argsort(0), (0, 0, 0, 1), value=players).T[:, number]

            def make(variants: slice) -> Edit:
                start, stop = variants.start, variants.stop
                parts = [
                    taken[:, max(0, start - first) : stop - first].index_select(
                        0, seats[first // patterns]
                    )
                    for first in range(start - start % patterns, stop, patterns)
                ]
                return self.edit(torch.cat(parts, 1).T)

            return probe.sweep(seatings * patterns, make).view(seatings, patterns).T.cpu().numpy()

        return game


def generator(probe: Probe) -> np.random.Generator:
    """Of one target's coalitions. Players are numbered by their ends, and not by their columns."""
    return np.random.default_rng([stream_key(probe.seed, "shapley"), int(probe.field.targets)])
