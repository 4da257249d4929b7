"""Carry out plans: store each cell as it finishes, and keep the leaderboard current."""

from collections.abc import Sequence
from pathlib import Path

from gnnxbench.datasets.files import Files
from gnnxbench.harness import machine
from gnnxbench.harness.cell import Cell
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.runner import Done, Runner
from gnnxbench.harness.store import Store
from gnnxbench.report.board import Board
from gnnxbench.report.schema import Leaderboard, Row


class Watcher:
    """Is told of a run's progress. This one stays silent."""

    def started(self, step: str) -> None: ...

    def cell_finished(self, done: Done) -> None: ...

    def dataset_finished(self, rows: list[Row]) -> None: ...


def benchmark(plan: Plan, files: Files, out: Path, watcher: Watcher) -> Leaderboard:
    """Run `plan` into the folder `out`, and return the board of all that is stored there."""
    return carry_out([plan], files, out, watcher)[0]


def carry_out(
    plans: Sequence[Plan], files: Files, out: Path, watcher: Watcher
) -> tuple[Leaderboard, list[Cell]]:
    """The board of all that is stored in `out` once `plans` have run, and their own cells."""
    store = Store(out)
    board = Board(store)
    board.check()
    store.create()
    environment, cells = machine.environment(), []
    try:
        for plan in plans:
            runner = Runner(plan, files, store, watcher.started)
            for source in plan.datasets:
                for done in runner.cells(source):
                    cells.append(done.cell)
                    watcher.cell_finished(done)
                leaderboard = board.write(environment)
                watcher.dataset_finished(
                    [row for row in leaderboard.rows if row.dataset == source.spec]
                )
    except BaseException:
        board.write(environment)
        raise
    return leaderboard, cells
