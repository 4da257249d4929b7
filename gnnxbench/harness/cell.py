"""The stored record of one cell: one explainer on one trained model, on one device."""

import json
from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, model_validator

FORMAT_VERSION = 2
BASELINE = "random"
TRUTH = "truth"

Status = Literal["ok", "unsupported", "skipped", "failed"]
# Only explainers are ranked.
Kind = Literal["explainer", "truth", "prototypes"]


def name_in(spec: str) -> str:
    # Not `specs.parse`: the description of an object with a list among its options fails that.
    return spec.partition(":")[0].strip()


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


# It becomes part of a file's name, so a stored cell must not be able to put a path there.
Digest = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class Packed(NamedTuple):
    """Explanations as the content of two safetensors files."""

    fields: bytes
    scores: bytes


class Record(BaseModel):
    """Data that is written as strict JSON."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, json_schema_serialization_defaults_required=True
    )


class Environment(Record):
    """The software and the machine that did the work."""

    gnnxbench: str
    python: str
    torch: str
    torch_geometric: str
    cpu: str
    gpu: str | None
    threads: int


class Choice(Record):
    """A spec as it was typed, with every option that it resolved to."""

    spec: str
    options: dict[str, JsonValue]
    edition: str | None = None  # of a user's explainer or metric: a hash of its code and state

    @property
    def key(self) -> str:
        return json.dumps([self.spec, self.options], sort_keys=True)


class Task(Record):
    """What every seed of a model is trained and explained on. Known once the data is loaded."""

    data_hash: str
    target_ids: list[int]
    model_options: dict[str, JsonValue]
    gate_options: dict[str, JsonValue] | None = None  # of a gated twin
    quick: bool
    # These two follow from the data.
    target_names: list[str] | None = None  # a user's own ids
    notes: list[str] = Field(default_factory=list)  # what reading left out or assumed


class Weights(Record):
    """One seed's trained model."""

    hash: str
    accuracy: float | None  # None for a user's model without class labels to compare with
    majority_accuracy: float | None
    roc_auc: float | None = None  # where the classes are too uneven for accuracy
    features: str
    removed: float | None = None  # the share of a twin's gates that are 0
    collapsed: bool = False  # all its gates are equal


class Scores(Record):
    """One metric's value for each target, null where it is undefined."""

    metric: Choice
    higher_is_better: bool
    best: float | None
    worst: float | None = None
    # The values of a pooled metric are shares: only their mean means something.
    pooled: bool = False
    values: list[float | None]
    curve: list[float] | None = None  # the mean at the kept fractions 0, 0.1, ..., 1


class Prototype(Record):
    """A pattern that a model takes for a class, as it occurs in one graph of the dataset."""

    label: int
    probability: float
    graph: int
    nodes: list[int]
    ends: list[tuple[int, int]]
    atoms: list[int] | None = None


class Explained(Record):
    """A cell's explanations, by the hashes of their two files."""

    task: Literal["node", "graph"]
    fields: Digest  # shared by the cells of a table
    scores: Digest
    code: str | None  # the hash of the code that made them


class Result(Record):
    """What a cell that ran to its end measured."""

    engine: str
    engine_reason: str | None
    seconds: float
    fit_seconds: float = 0.0
    peak_bytes: int
    constant_targets: int
    non_finite_targets: int
    scores: list[Scores]
    inapplicable: list[str]
    shared_machine: bool = False  # other cells of the run were at work while this one was timed
    explained: Explained | None = None
    prototypes: list[Prototype] = Field(default_factory=list)
    overall: dict[str, float | None] = Field(default_factory=dict)  # the prototypes' metrics


class Cell(Record):
    """`task`, `weights` and `result` are filled in that order, as far as the work got."""

    format_version: int = FORMAT_VERSION
    dataset: Choice
    model: str | None  # a dataset that did not load cannot name its published model
    explainer: Choice
    kind: Kind = "explainer"
    device: str
    seed: int
    status: Status
    reason: str | None = None
    traceback: str | None = None
    task: Task | None = None
    weights: Weights | None = None
    result: Result | None = None
    # By the key of each metric that was asked for, the hash of the code that did the work.
    code: dict[str, str | None] = Field(default_factory=dict)
    environment: Environment
    finished: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.status == "ok") != (self.result is not None):
            raise ValueError("a cell has a result exactly when its status is ok")
        if self.result:
            if not (self.task and self.weights):
                raise ValueError("a result needs its task and its weights")
            if any(len(one.values) != len(self.task.target_ids) for one in self.result.scores):
                raise ValueError("a metric needs one value per target")
        return self

    @property
    def setting(self) -> str:
        """Equal for the cells of one table: all that they share but the seed's weights."""
        task = self.task and self.task.model_dump(exclude={"target_names", "notes"})
        return json.dumps([self.dataset.key, self.model, self.device, task], sort_keys=True)

    @property
    def work(self) -> tuple[str, ...]:
        """What was attempted. A cell that stopped early has a prefix of a finished cell's."""
        stages = (
            json.dumps([self.dataset.key, self.explainer.key, self.device, self.seed]),
            self.model,
            self.task and self.setting,
            self.weights and self.weights.hash,
        )
        return tuple(stage for stage in stages if stage)
