"""The shape of `leaderboard.json`. `python -m gnnxbench.report.schema` prints its JSON Schema."""

import json
from typing import Annotated, Final, Literal

from pydantic import ConfigDict, Field, JsonValue

from gnnxbench.harness.cell import Environment, Kind, Record, Status

SCHEMA_VERSION: Final = 1
# Among the metrics of a twin's rows. It describes the model, and has one value for each seed.
REMOVED: Final = "removed"
# The first boards of this version lack these fields, and are valid all the same.
_ADDED = {
    "Summary": {"deviation", "p_against", "pooled", "curve"},
    "Row": {"kind", "target_names", "notes"},
}

Count = Annotated[int, Field(ge=0)]
Resolved = dict[str, JsonValue]


class Documented(Record):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Summary(Documented):
    """One metric of one row, over its seeds and targets."""

    mean: float | None = None
    """Null if no value is defined."""
    low: float | None = None
    """Low end of the 95% bootstrap interval over seeds and targets."""
    high: float | None = None
    """High end of that interval."""
    deviation: float | None = None
    """Sample standard deviation of the seeds' means. Null with one seed."""
    count: Count
    """Defined values, of seeds times targets. For `removed` and prototypes, the seeds."""
    rank: int | None = None
    """1 is the best of the table; equal means share a rank. Null if the row is not ranked."""
    tied: bool | None = None
    """Whether the row is the best, or a paired bootstrap cannot tell it from the best."""
    p_value: float | None = None
    """Holm-corrected p-value against the best row. Null for that row."""
    p_against: float | None = None
    """Holm-corrected p-value against the row named by `export --against`. Otherwise null."""
    higher_is_better: bool | None
    """Null for `removed` and for the metrics of prototypes, which are never ranked."""
    pooled: bool = False
    """Whether each seed has one value, computed over all its targets together."""
    curve: list[float] | None = None
    """The mean at evenly spaced shares of kept nodes, from 0 to 1, if the metric has a curve."""
    options: Resolved
    """Every option of the metric."""


class Row(Documented):
    """One explainer on one model, dataset and device, over the seeds that ended alike."""

    dataset: str
    model: str | None
    """A gated twin is MODEL+GATE. Null if no model was named and the dataset did not load."""
    explainer: str
    kind: Kind = "explainer"
    """The ground truth scored as an explanation, and model-level prototypes, are not ranked."""
    device: str
    status: Status
    reason: str | None
    """Why the status is not ok."""
    flags: list[str]
    table: str
    """Rows with the same value explain the same models on the same targets, and are ranked."""
    engine: str | None = None
    engine_reason: str | None = None
    seeds: list[int]
    targets: Count = 0
    model_accuracy: float | None = None
    """Test accuracy, as a mean over seeds. Null for regression, and for data without labels."""
    majority_accuracy: float | None = None
    """Test accuracy of always answering the majority class."""
    model_roc_auc: float | None = None
    """Test ROC-AUC, as a mean over seeds, where the classes are too uneven for accuracy."""
    features: str | None = None
    """What the model reads: "given" features, or one-hot "degree"s in their place."""
    metrics: dict[str, Summary]
    """A twin's rows also have `removed`: the share of its gates that are 0."""
    inapplicable: list[str] = Field(default_factory=list)
    """Metrics that were asked for and do not apply to this dataset or model."""
    constant_targets: Count = 0
    """Explanations, of seeds times targets, whose scores are all equal."""
    non_finite_targets: Count = 0
    """Explanations, of seeds times targets, with a score that is NaN or infinite."""
    seconds_per_target: float | None = None
    """Time for explaining, as a mean over seeds."""
    fit_seconds: float | None = None
    """Time for fitting the explainer, or for training the twin that it reads. Otherwise 0."""
    peak_bytes: Count | None = None
    """Most memory in use while explaining, above the loaded model and data."""
    dataset_options: Resolved
    model_options: Resolved | None = None
    gate_options: Resolved | None = None
    """Null unless the model is a gated twin."""
    explainer_options: Resolved
    target_ids: list[int] = Field(default_factory=list)
    target_names: list[str] | None = None
    """The targets' ids in a user's own files, in the order of `target_ids`."""
    notes: list[str] = Field(default_factory=list)
    """What reading the dataset left out or assumed."""
    data_hash: str | None = None
    weight_hashes: list[str] = Field(default_factory=list)
    """One for each seed."""

    @property
    def scores(self) -> dict[str, Summary]:
        """The metrics of the explanations: all but the one that describes the model."""
        return {name: summary for name, summary in self.metrics.items() if name != REMOVED}


class Leaderboard(Documented):
    """The results of every cell stored in a gnnxbench results folder."""

    schema_version: Literal[1] = SCHEMA_VERSION
    environment: Environment
    """That of the cell which finished last."""
    rows: list[Row]

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"


def json_schema() -> str:
    schema = Leaderboard.model_json_schema(mode="serialization")
    for name, added in _ADDED.items():
        record = schema["$defs"][name]
        record["required"] = [field for field in record["required"] if field not in added]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2)


if __name__ == "__main__":
    print(json_schema())
