"""Carry out a plan: store each cell as it finishes, and keep the leaderboard current."""

from pathlib import Path

from gnnxbench.datasets.files import Files
from gnnxbench.harness.cell import Cell
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.runner import Runner
from gnnxbench.harness.store import Store
from gnnxbench.report.board import Board
from gnnxbench.report.schema import Leaderboard, Row


class Watcher:
    """Is told of a run's progress. This one stays silent."""

    def started(self, step: str) -> None: ...

    def cell_finished(self, cell: Cell) -> None: ...

    def dataset_finished(self, rows: list[Row]) -> None: ...


def benchmark(plan: Plan, files: Files, out: Path, watcher: Watcher) -> Leaderboard:
    """Run `plan` into the folder `out`, and return the board of all that is stored there."""
    store = Store(out)
    board = Board(store)
    board.check()
    store.create()
    runner = Runner(plan, files, watcher.started)
    try:
        for source in plan.datasets:
            for cell in runner.cells(source):
                store.put(cell)
                watcher.cell_finished(cell)
            leaderboard = board.write(runner.environment)
            watcher.dataset_finished(
                [row for row in leaderboard.rows if row.dataset == source.spec]
            )
    except BaseException:
        board.write(runner.environment)
        raise
    return leaderboard
