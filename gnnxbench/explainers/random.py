"""The baseline that every table shows."""

from dataclasses import dataclass
from typing import ClassVar

from gnnxbench.engine import Probe, Scores
from gnnxbench.explainers.base import Explainer


@dataclass(frozen=True, kw_only=True)
class Random(Explainer):
    """Independent uniform scores for nodes and edges. A mean over edges would favour leaves."""

    on_twins: ClassVar[bool] = True

    def __call__(self, probe: Probe) -> Scores:
        return Scores(
            nodes=probe.draws("random", "nodes").uniform()[0],
            edges=probe.draws("random", "edges").uniform()[0],
            rim="ends",
        )
