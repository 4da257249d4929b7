"""The options of a gate."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from gnnx_kernels.hard import LAWS
from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import Options, unknown
from gnnxbench.engine.field import Over

if TYPE_CHECKING:
    from gnnxbench.models.kedge import HardGate

Form = Literal["exp", "softmax", "network"]


@dataclass(frozen=True, kw_only=True)
class Gating(Options):
    """Which gate stands in front of a model, and what it is trained towards."""

    distribution: str = "hard_kuma"
    maskedness: float | None = None  # λ of Equation (3); 0 if neither this nor `remove` is given
    remove: Annotated[float, Field(ge=0, le=1)] | None = None  # the share of test-time zeros
    hard: bool = False  # test-time gates are 0 or 1, never the mean
    form: Form = "exp"  # Equation (2), or one of Remark 2.3.1
    hidden: PositiveInt = 32

    over: ClassVar[Over] = "edges"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distribution not in LAWS:
            raise unknown("distribution", self.distribution, LAWS)
        if self.maskedness is not None and self.remove is not None:
            raise InputError("give maskedness or remove, not both: remove adjusts the maskedness")
        if self.over == "nodes" and self.form == "softmax":
            raise InputError("form=softmax compares a node's edges; on nodes use exp or network")

    @property
    def gate_options(self) -> dict[str, Any]:
        """The options above, without those that a subclass adds."""
        return {field.name: getattr(self, field.name) for field in fields(Gating)}

    @property
    def can_close(self) -> bool:
        """Whether a test-time gate can be 0. A law without point masses always gives its mean."""
        return self.hard or LAWS[self.distribution].hard

    def build(self, in_channels: int) -> "HardGate":
        """A freshly initialised gate."""
        from gnnxbench.models.kedge import KEdge, KNode  # They check their options with this class.

        return (KEdge if self.over == "edges" else KNode)(in_channels, **self.gate_options)


class NodeGating(Gating):
    """The same options, for a gate on nodes."""

    over: ClassVar[Over] = "nodes"
