"""Receptive fields, and the probe that runs any model on them under edits."""

from gnnxbench.engine.binding import Binding
from gnnxbench.engine.budget import Room
from gnnxbench.engine.edit import Chosen, Edit, Scaled, Shifted, Swapped
from gnnxbench.engine.field import Field, Over, Scores
from gnnxbench.engine.head import Result
from gnnxbench.engine.probe import Probe, State

__all__ = [
    "Binding",
    "Chosen",
    "Edit",
    "Field",
    "Over",
    "Probe",
    "Result",
    "Room",
    "Scaled",
    "Scores",
    "Shifted",
    "State",
    "Swapped",
]
