"""Run a study, and put its comparison beside the leaderboard."""

from pathlib import Path

import pandas as pd

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.files import Files
from gnnxbench.harness.store import Store, write_atomically
from gnnxbench.report.benchmark import Watcher, carry_out
from gnnxbench.report.rows import rows, tables
from gnnxbench.studies import STUDIES
from gnnxbench.studies.base import Comparison, Finding, Study


class Reproduction:
    """A study that is ready to run. Making one checks every spec, before any work."""

    def __init__(self, study: str | Study, quick: bool, out: Path | None) -> None:
        self.study = STUDIES.create(study)
        if not isinstance(self.study, Study):
            raise InputError(f"{study!r} is no study. Known: {', '.join(STUDIES)}")
        self.name = STUDIES.describe(self.study).partition(":")[0]
        self.quick, self.out = quick, out or Path("results", self.name)
        self.plans = self.study.plans(quick)

    def run(self, files: Files, watcher: Watcher) -> Comparison:
        leaderboard, cells = carry_out(self.plans, files, self.out, watcher)
        # The folder may hold other work, and two plans may share a cell.
        own = {cell.work: cell for cell in cells}.values()
        found = [
            row
            for name, members in tables(own).items()
            for row in rows(name, members, leaderboard.environment)
        ]
        comparison = self.study.compare(found, self.quick)
        comparison.figures.update(self.study.pictures(list(own), Store(self.out), files))
        findings = pd.DataFrame(comparison.findings, columns=Finding._fields)
        for suffix, frame in {"": comparison.values, "_findings": findings}.items():
            text = frame.to_csv(index=False, lineterminator="\n")
            write_atomically(self.out / f"{self.name}{suffix}.csv", text)
        for name, figure in comparison.figures.items():
            figure.savefig(self.out / f"{name}.png", dpi=100)
        return comparison


def reproduce(
    study: str | Study,
    *,
    quick: bool = False,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    offline: bool = False,
) -> Comparison:
    """Run a published experiment, and return each published value beside ours.

    The arguments are those of `gnnxbench reproduce`. `out` is by default `results/STUDY`. It gets
    the cells and the leaderboard as from `gnnxbench.run`, and the comparison as CSV and PNG files.
    Cells that it holds already are not run again.
    """
    ready = Reproduction(study, quick, None if out is None else Path(out).expanduser())
    files = Files.from_environment(None if data_dir is None else Path(data_dir), offline)
    return ready.run(files, Watcher())
