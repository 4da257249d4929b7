"""Explainers that read the gates of a gated model.

Their options, those of `Gating`, say which twin of a model the harness trains for them.
"""

from dataclasses import dataclass, fields

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.engine import Binding, Probe, Scores
from gnnxbench.engine.gates import Gate
from gnnxbench.engine.runner import Runner
from gnnxbench.explainers.base import Explainer, Incident, over_incident
from gnnxbench.models.gating import Gating, NodeGating


@dataclass(frozen=True, kw_only=True)
class _Reader(Explainer, Gating):
    @property
    def gating(self) -> Gating:
        """Equal for the explainers that share a twin."""
        kind = Gating if self.over == "edges" else NodeGating
        return kind(**self.gate_options)

    def gate(self, runner: Runner) -> Gate:
        name = type(self).__name__
        gates = [gate for gate in runner.gates if gate.over == self.over]
        if len(gates) != 1:
            raise Unsupported(
                f"{name.lower()} reads a model's one {name} layer, but it has {len(gates)}. "
                f"Train gnnxbench.Gated(gnnxbench.{name}(...), model), or let a run train one"
            )
        return gates[0]

    def check(self, binding: Binding) -> None:
        trained = getattr(self.gate(binding.runner), "options", self)
        for field in fields(Gating):
            asked = getattr(self, field.name)
            if asked not in (field.default, getattr(trained, field.name)):
                raise InputError(
                    f"{field.name}={asked} is an option of training, and this model's gate has "
                    f"{getattr(trained, field.name)}; leave it out"
                )


@dataclass(frozen=True, kw_only=True)
class KEdge(_Reader):
    """An edge's score is its test-time gate (Rathee et al. 2021, in the form of Nauen 2021).

    A node's is the mean of its edges', their maximum, or half their sum. That takes in all its
    edges, since those within a field alone would favour the nodes near the target.
    """

    reduce: Incident = "mean"

    def __call__(self, probe: Probe) -> Scores:
        values, graphs, rows, edges = probe.gates(self.gate(probe.runner))
        nodes = over_incident(
            values, graphs.source, graphs.receiver, len(graphs.nodes), self.reduce
        )
        return Scores(nodes[rows] / (2 if self.reduce == "sum" else 1), values[edges])


@dataclass(frozen=True, kw_only=True)
class KNode(_Reader, NodeGating):
    """A node's score is the test-time gate on its features (proposed by Nauen 2021)."""

    def __call__(self, probe: Probe) -> Scores:
        gates = probe.gates(self.gate(probe.runner))
        return Scores(nodes=gates.values[gates.nodes])
