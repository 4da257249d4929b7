"""The part of a results folder that `export` was asked for, as a board or target by target."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gnnxbench.core.errors import InputError
from gnnxbench.core.specs import unknown
from gnnxbench.harness.cell import Scores
from gnnxbench.harness.store import Store
from gnnxbench.report.board import stored
from gnnxbench.report.rows import columns, grouped, rows, tables
from gnnxbench.report.schema import Leaderboard, Row

_KEYS = ["dataset", "model", "device", "table", "explainer", "seed", "target", "target_name"]


def choose(kind: str, asked: Sequence[str], known: Iterable[str]) -> list[str]:
    """The specs among `known` that are `asked` for. A bare name stands for its specs."""
    specs = list(dict.fromkeys(known))
    chosen = []
    for spec in asked:
        longer = [one for one in specs if one.startswith((f"{spec}:", f"{spec} "))]
        alike = [spec] if spec in specs else longer
        if not alike:
            raise unknown(f"{kind} in these results:", spec, specs)
        chosen += alike
    return list(dict.fromkeys(chosen)) or specs


class Selection:
    """Whole tables are chosen, so ranks and ties stay those of the leaderboard."""

    def __init__(
        self,
        folder: Path,
        datasets: Sequence[str] = (),
        models: Sequence[str] = (),
        metrics: Sequence[str] = (),
    ) -> None:
        cells = stored(Store(folder))
        self.environment, self.metrics = cells[-1].environment, metrics
        self.tables = tables(cells)
        for kind, asked in {"dataset": datasets, "model": models}.items():
            specs = {
                name: first.dataset.spec if kind == "dataset" else first.model or ""
                for name, (first, *_) in self.tables.items()
            }
            if asked:
                kept = choose(kind, asked, filter(None, specs.values()))
                self.tables = {name: t for name, t in self.tables.items() if specs[name] in kept}

    def board(self, against: str | None = None) -> Leaderboard:
        if against is not None:
            cells = (cell for table in self.tables.values() for cell in table if cell.result)
            specs = choose("explainer", [against], (cell.explainer.spec for cell in cells))
            if len(specs) > 1:
                raise InputError(f"--against {against} could be {' or '.join(specs)}. Name one")
            against = specs[0]
        found = [
            row
            for name, members in self.tables.items()
            for row in rows(name, members, self.environment, against)
        ]
        if self.metrics:
            kept = choose("metric", self.metrics, (name for row in found for name in row.metrics))
            found = [_narrowed(row, kept) for row in found]
        found.sort(key=lambda row: row.dataset)
        return Leaderboard(environment=self.environment, rows=found)

    def per_target(self) -> pd.DataFrame:
        """A line for each explainer, seed and target, and a column for each metric."""
        parts = []
        for name, members in self.tables.items():
            groups = grouped(members)
            by_metric = columns(groups)
            for index, group in enumerate(groups):
                for cell in group:
                    values = {
                        metric: _shown(column[index][cell.seed])
                        for metric, column in by_metric.items()
                        if cell.seed in column.get(index, {})
                    }
                    if values and cell.task:
                        where = cell.dataset.spec, cell.model, cell.device, name
                        targets = cell.task.target_ids, cell.task.target_names or ""
                        keys = *where, cell.explainer.spec, cell.seed, *targets
                        # A user's metric may be called `target`, and must not replace the ids.
                        scores = {m + "_score" * (m in _KEYS): v for m, v in values.items()}
                        parts.append(pd.DataFrame(dict(zip(_KEYS, keys, strict=True)) | scores))
        if not parts:
            raise InputError("these results have no scores: no cell has run to its end")
        frame = pd.concat(parts, ignore_index=True)
        kept = choose("metric", self.metrics, frame.columns[len(_KEYS) :])
        listed = _KEYS if (frame["target_name"] != "").any() else _KEYS[:-1]
        return frame[listed + kept].sort_values("dataset", kind="stable", ignore_index=True)


def _narrowed(row: Row, metrics: Sequence[str]) -> Row:
    kept = {name: row.metrics[name] for name in metrics if name in row.metrics}
    return row.model_copy(update={"metrics": kept})


def _shown(scores: Scores) -> np.ndarray:
    values = np.array(scores.values, dtype=np.float64)
    if scores.pooled and not np.isnan(values).all():
        # One target's share of a pooled value means nothing alone.
        values[:] = np.nanmean(values)
    return values
