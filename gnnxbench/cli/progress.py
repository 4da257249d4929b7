"""A run as the terminal shows it: a progress bar, each dataset's tables, and a last line."""

from collections import Counter
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from gnnxbench.cli.console import FAILED, INTERRUPTED, console, say
from gnnxbench.cli.tables import LEGEND, render
from gnnxbench.datasets.files import Files
from gnnxbench.harness.cell import Cell
from gnnxbench.harness.plan import Plan
from gnnxbench.report.benchmark import Watcher, benchmark
from gnnxbench.report.schema import Row


class Display(Watcher):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.statuses: Counter[str] = Counter()
        self.missing: dict[str, None] = {}
        self._datasets_done = 0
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
        self._task = self.bar.add_task("", total=len(plan.datasets) * plan.cells_per_dataset)

    def started(self, step: str) -> None:
        self.bar.update(self._task, description=step, refresh=True)

    def cell_finished(self, cell: Cell) -> None:
        self.statuses[cell.status] += 1
        if cell.status == "skipped" and cell.dataset.spec in self.plan.required:
            self.missing[cell.dataset.spec] = None
        self.bar.advance(self._task)

    def dataset_finished(self, rows: list[Row]) -> None:
        self._datasets_done += 1
        self.bar.update(self._task, completed=self._datasets_done * self.plan.cells_per_dataset)
        self.bar.live.stop()
        render(rows, console())
        self.bar.start()


def run_and_show(plan: Plan, files: Files, out: Path) -> int:
    """Run `plan`, and return the exit status."""
    display = Display(plan)
    display.bar.start()
    try:
        try:
            benchmark(plan, files, out, display)
        finally:
            display.bar.live.stop()
    except KeyboardInterrupt:
        say(f"Interrupted. The cells that finished are in {out / 'leaderboard.json'}")
        return INTERRUPTED

    if display.statuses["ok"]:
        console().print(LEGEND, style="dim")
    counts = ", ".join(f"{count} {status}" for status, count in display.statuses.items())
    say(f"Cells: {counts}. Leaderboard: {out / 'leaderboard.json'}")
    if display.missing:
        say(f"Error: the files of {', '.join(display.missing)} are missing")
    return FAILED if display.missing or display.statuses["failed"] else 0
