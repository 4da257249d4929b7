"""One model on one dataset, with the explainers that a published table compares on it."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

import pandas as pd
from pydantic import PositiveInt

from gnnxbench.harness.plan import Plan
from gnnxbench.report.schema import Row
from gnnxbench.studies.base import Study


class Experiment(NamedTuple):
    title: str  # the dataset's, as published
    dataset: str
    model: str
    explainers: Mapping[str, str]  # specs, by their published names
    metrics: Sequence[str]
    targets: int | None = None  # at most; None for the dataset's own number

    @property
    def architecture(self) -> str:
        return self.model.partition(":")[0]

    def rows(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        """Each method with its row. Where only some seeds ended well, that is theirs."""
        own = [row for row in rows if (row.dataset, row.model) == (self.dataset, self.model)]
        for method, spec in self.explainers.items():
            found = (row for row in own if row.explainer == spec)
            yield method, min(found, key=lambda row: row.status != "ok")


@dataclass(frozen=True, kw_only=True)
class TableStudy(Study):
    seeds: PositiveInt = 1

    @abstractmethod
    def experiments(self) -> Iterator[Experiment]: ...

    def plans(self, quick: bool) -> list[Plan]:
        return [
            Plan.make(
                one.dataset,
                one.model,
                list(one.explainers.values()),
                one.metrics,
                targets=None if quick else one.targets,
                seeds=1 if quick else self.seeds,
                devices="auto",
                quick=quick,
            )
            for one in self.experiments()
        ]


def mean(row: Row, metric: str) -> float:
    summary = row.metrics.get(metric)
    return nan if summary is None else number(summary.mean)


def number(value: Any) -> float:
    return nan if value is None else value


def leaders(values: pd.DataFrame, by: list[str]) -> Iterator[tuple[Any, str]]:
    """For each group that has a value of ours, its key and its best method."""
    for key, part in values.dropna(subset="ours").groupby(by, sort=False):
        yield key, part["method"].iloc[part["ours"].argmax()]
