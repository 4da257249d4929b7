"""What the terminal and the page say about a table, beside its figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gnnxbench.report.schema import REMOVED, Row

FLAGS = {
    "quick": "Run with --quick: a first look, not a result to report",
    "majority_class": "The model is no better than the majority class",
    "collapsed_gate": "All of the model's gates are equal, so they rank nothing",
    "level_not_reached": "The gates remove another share of the edges than was asked for",
    "constant_scores": "Over a quarter of the explanations give their whole field one score",
    "non_finite_scores": "Some explanations have a NaN or infinite score, and are left out",
    "saturated": "Random scores come within 0.01 of this metric's best value",
    "fewer_seeds": "Lacks seeds that other rows have, and is not ranked against them",
    "other_environment": "Timed with another machine, thread count or version than the latest cell",
    "shared_machine": "Other cells ran on the same machine while this one was timed",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f}"


def facts(row: Row) -> list[str]:
    """About the model and the work, which all rows of a table share."""
    found = []
    if row.model_accuracy is not None:
        found.append(f"accuracy {row.model_accuracy:.3f}")
    if row.model_roc_auc is not None:
        found.append(f"ROC-AUC {row.model_roc_auc:.3f}")
    if REMOVED in row.metrics:
        found.append(f"removed {row.metrics[REMOVED].mean:.3f}")
    if row.status == "ok":
        found += [counted(row.targets, "target"), counted(len(row.seeds), "seed")]
        found += [f"{row.engine} engine"]
    return found


def notes(rows: Sequence[Row], *, flags: bool = True) -> Iterator[str]:
    """Each remark once, with the explainers that it concerns, unless it concerns them all."""
    concerned: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        remarks = [*(_flags(row) if flags else ()), *_caveats(row)]
        for remark in remarks if row.status == "ok" else [f"{row.status}: {row.reason}"]:
            concerned[remark].append(row)
    scored = [row for row in rows if row.status == "ok"]
    everyone = rows, scored, [row for row in scored if row.kind != "prototypes"]
    for remark, some in concerned.items():
        who = ", ".join(row.explainer for row in some)
        yield remark if some in everyone else f"{who}: {remark}"


def _flags(row: Row) -> Iterator[str]:
    total = row.targets * len(row.seeds)
    affected = {
        "constant_scores": row.constant_targets,
        "non_finite_scores": row.non_finite_targets,
    }
    for flag in row.flags:
        yield f"flag {flag}" + (f" ({affected[flag]} of {total})" if flag in affected else "")


def _caveats(row: Row) -> Iterator[str]:
    yield from (f"data: {note}" for note in row.notes)
    if row.kind == "prototypes":
        figures = (
            f"{name} {'-' if one.mean is None else format(one.mean, 'z.3f')}"
            for name, one in row.scores.items()
        )
        yield ", ".join(["model-level prototypes", *figures])
        return
    total = row.targets * len(row.seeds)
    if partial := [f"{name} {one.count}" for name, one in row.scores.items() if one.count < total]:
        yield f"defined values, of {total}: {', '.join(partial)}"
    if row.inapplicable:
        yield f"does not apply: {', '.join(row.inapplicable)}"
    if row.engine == "module":
        yield f"module engine: {row.engine_reason}"
