"""Cells with chosen scores, for testing what is done with results."""

from gnnxbench.harness.cell import Cell, Choice, Environment, Result, Scores, Task, Weights

ENVIRONMENT = Environment(
    gnnxbench="0.1.0",
    python="3.11",
    torch="2.13",
    torch_geometric="2.8",
    cpu="a",
    gpu=None,
    threads=2,
)


def scores(values, name="auroc", higher_is_better=True, best=1.0, **options):
    return Scores(
        metric=Choice(spec=name, options=options),
        higher_is_better=higher_is_better,
        best=best,
        values=list(values),
    )


def task(count=3, **changes):
    fields = {"data_hash": "d", "target_ids": range(count), "model_options": {}, "quick": False}
    return Task(**fields | changes)


def weights(hash="w", accuracy=0.9, **more):
    return Weights(hash=hash, accuracy=accuracy, majority_accuracy=0.5, features="given", **more)


def finished(explainer, *metrics, measured=None, **changes):
    """A cell with status ok. `measured` changes its result, and `changes` the cell itself."""
    metrics = metrics or [scores([0.1, 0.5, 0.9])]
    result = {
        "engine": "fused",
        "engine_reason": None,
        "seconds": 0.3,
        "peak_bytes": 1000,
        "constant_targets": 0,
        "non_finite_targets": 0,
        "scores": metrics,
        "inapplicable": [],
    }
    fields = {
        "status": "ok",
        "task": task(len(metrics[0].values)),
        "weights": weights(f"w{changes.get('seed', 0)}"),
        "result": Result(**result | (measured or {})),
    }
    return _cell(explainer, fields | changes)


def stopped(explainer, status, reason="it broke", **changes):
    return _cell(explainer, {"status": status, "reason": reason} | changes)


def _cell(explainer, changes):
    fields = {
        "dataset": Choice(spec="cora", options={}),
        "model": "gcn",
        "explainer": Choice(spec=explainer, options={}),
        "device": "cpu",
        "seed": 0,
        "environment": ENVIRONMENT,
    }
    return Cell(**fields | changes)
