"""The leaderboard as a DataFrame."""

import pandas as pd

from gnnxbench.report.schema import Leaderboard, Row

_NAMES = ["dataset", "model", "explainer", "device", "status"]
_PARTS = {
    "mean": "",
    "low": "_low",
    "high": "_high",
    "deviation": "_deviation",
    "count": "_count",
    "rank": "_rank",
    "tied": "_tied",
}


def to_frame(board: Leaderboard) -> pd.DataFrame:
    """One line for each row. A metric's mean is under its name, the rest under `name_low` etc."""
    metrics = dict.fromkeys(name for row in board.rows for name in row.metrics)
    scores = [name + suffix for suffix in _PARTS.values() for name in metrics]
    others = [field for field in Row.model_fields if field not in {*_NAMES, "metrics"}]
    records = [
        row.model_dump(exclude={"metrics"})
        | {
            name + suffix: value
            for name, summary in row.metrics.items()
            for part, suffix in _PARTS.items()
            if (value := getattr(summary, part)) is not None
        }
        for row in board.rows
    ]
    frame = pd.DataFrame(records, columns=_NAMES + scores + others)
    # Rows without a metric would turn these into floats and objects.
    nullable = {"_count": "Int64", "_rank": "Int64", "_tied": "boolean"}
    return frame.astype({name + end: kind for name in metrics for end, kind in nullable.items()})
