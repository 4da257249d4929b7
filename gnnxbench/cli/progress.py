"""A run as the terminal shows it: a progress bar, the results, and a last line."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from gnnxbench.cli.comparison import show
from gnnxbench.cli.config import Config
from gnnxbench.cli.console import FAILED, INTERRUPTED, console, note, say
from gnnxbench.cli.tables import LEGEND, render
from gnnxbench.datasets.files import Files
from gnnxbench.engine.head import Head
from gnnxbench.harness.cell import Cell
from gnnxbench.harness.jobs import Pool
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.runner import Done
from gnnxbench.report.benchmark import Watcher, benchmark, earlier_tables
from gnnxbench.report.schema import Row
from gnnxbench.studies.reproduction import Reproduction


class Display(Watcher):
    """Shows the progress of `plans`, and counts how their cells end."""

    def __init__(self, plans: Sequence[Plan], out: Path) -> None:
        self.leaderboard = out / "leaderboard.json"
        self.required = frozenset().union(*(plan.required for plan in plans))
        self.statuses: Counter[str] = Counter()
        self.resumed = 0
        self.cells: list[Cell] = []
        self.missing: dict[str, None] = {}
        self.setbacks: dict[str, None] = {}
        # The count of cells after each dataset.
        self._marks = list(accumulate(p.cells_per_dataset for p in plans for _ in p.datasets))
        errors = console(stderr=True)
        self.bar = Progress(
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=errors,
            expand=True,
            transient=True,
            disable=not errors.is_interactive,
            # Drawing shares the interpreter with the work that is being timed.
            refresh_per_second=1,
            # It would send the tables to standard error, wherever the user has sent them.
            redirect_stdout=False,
        )
        self._task = self.bar.add_task("", total=self._marks[-1])

    def started(self, step: str) -> None:
        self.bar.update(self._task, description=step, refresh=True)

    def cell_finished(self, done: Done) -> None:
        cell = done.cell
        self.cells.append(cell)
        self.statuses[cell.status] += 1
        self.resumed += done.resumed
        if cell.status == "skipped" and not cell.task and cell.dataset.spec in self.required:
            self.missing[cell.dataset.spec] = None
        for text in cell.task.notes if cell.task else ():
            note(text)
        if cell.reason:
            self.setbacks[f"{cell.dataset.spec}: {cell.status}: {cell.reason}"] = None
        self.bar.advance(self._task)

    def dataset_finished(self, rows: list[Row]) -> None:
        self.bar.update(self._task, completed=self._marks.pop(0))

    @contextmanager
    def running(self) -> Iterator[None]:
        self.bar.start()
        try:
            try:
                yield
            finally:
                self.bar.live.stop()
        except KeyboardInterrupt:
            say(f"Interrupted. The cells that finished are in {self.leaderboard}")
            raise typer.Exit(INTERRUPTED) from None

    def conclude(self) -> int:
        """Say how the cells ended, and return the exit status."""
        counts = ", ".join(f"{count} {status}" for status, count in self.statuses.items())
        resumed = f" ({self.resumed} resumed)" if self.resumed else ""
        say(f"Cells: {counts}{resumed}. Leaderboard: {self.leaderboard}")
        if self.missing:
            say(f"Error: the files of {', '.join(self.missing)} are missing")
        return FAILED if self.missing or self.statuses["failed"] else 0


class _WithTables(Display):
    def dataset_finished(self, rows: list[Row]) -> None:
        super().dataset_finished(rows)
        self.bar.live.stop()
        render(rows, console(), earlier_tables(rows, self.cells))
        self.bar.start()


def run_and_show(asked: Config, pool: Pool) -> int:
    """Do the run, and return the exit status."""
    files, out = Files.from_environment(asked.data_dir, asked.offline), asked.out.expanduser()
    plan = Plan.make(
        asked.datasets,
        asked.models,
        asked.explainers,
        asked.metrics,
        targets=asked.targets,
        seeds=asked.seeds,
        devices=asked.devices,
        quick=asked.quick,
        memory=asked.memory,
        head=Head.configure(asked.model_dump(include={"mode", "return_type", "column"})),
        gpu=pool.gpu,
    )
    display = _WithTables([plan], out)
    with display.running():
        benchmark(plan, files, out, display, pool)
    if display.statuses["ok"]:
        console().print(LEGEND, style="dim")
    say(f"Report: {out / 'report.html'}")
    return display.conclude()


def reproduce_and_show(reproduction: Reproduction, files: Files) -> int:
    """Run a study, and return the exit status."""
    display = Display(reproduction.plans, reproduction.out)
    with display.running():
        comparison = reproduction.run(files, display)
    show(comparison, reproduction.study.caption, console())
    if reproduction.quick:
        console().print("quick: short training and few targets, so not comparable", style="bold")
    for setback in display.setbacks:
        say(setback)
    say(f"Comparison: {reproduction.out / reproduction.name}*")
    return display.conclude()
