"""Carry out plans: store each cell as it finishes, and keep the leaderboard current."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gnnxbench.datasets.files import Files
from gnnxbench.harness import machine
from gnnxbench.harness.cell import Cell
from gnnxbench.harness.jobs import Pool
from gnnxbench.harness.plan import Plan
from gnnxbench.harness.pools import Here
from gnnxbench.harness.runner import Done, Runner
from gnnxbench.harness.store import Damaged, Store
from gnnxbench.report import page
from gnnxbench.report.board import Board
from gnnxbench.report.schema import Leaderboard, Row


class Watcher:
    """Is told of a run's progress. This one stays silent."""

    def started(self, step: str) -> None: ...

    def cell_finished(self, done: Done) -> None: ...

    def dataset_finished(self, rows: list[Row]) -> None: ...


def benchmark(
    plan: Plan, files: Files, out: Path, watcher: Watcher, pool: Pool | None = None
) -> Leaderboard:
    """Run `plan` into the folder `out`, and return the board of all that is stored there.

    Its own tables come first, so that the first row is never that of an earlier model.
    """
    board = Board(Store(out))
    leaderboard, cells = _carry_out([plan], files, board, watcher, pool)
    with board.store.lock:
        page.write(out, board)
    earlier = earlier_tables(leaderboard.rows, cells)
    rows = sorted(leaderboard.rows, key=lambda row: row.table in earlier)
    return leaderboard.model_copy(update={"rows": rows})


def earlier_tables(rows: Sequence[Row], cells: Sequence[Cell]) -> set[str]:
    """The tables among `rows` that none of a run's `cells` belongs to."""
    ran = {
        (
            (cell.dataset.spec, cell.model, cell.device),
            cell.task and (cell.task.data_hash, *cell.task.target_ids),
            cell.weights.hash if cell.weights else "",
        )
        for cell in cells
    }

    def has_run(row: Row) -> bool:
        names = row.dataset, row.model, row.device
        task = (row.data_hash, *row.target_ids) if row.data_hash else None
        return any((names, task, weights) in ran for weights in row.weight_hashes or [""])

    return {row.table for row in rows} - {row.table for row in rows if has_run(row)}


def carry_out(
    plans: Sequence[Plan], files: Files, out: Path, watcher: Watcher, pool: Pool | None = None
) -> tuple[Leaderboard, list[Cell]]:
    """The board of all that is stored in `out` once `plans` have run, and their own cells."""
    return _carry_out(plans, files, Board(Store(out)), watcher, pool)


def _carry_out(
    plans: Sequence[Plan], files: Files, board: Board, watcher: Watcher, pool: Pool | None
) -> tuple[Leaderboard, list[Cell]]:
    store, cells = board.store, []
    try:
        board.check()
    except Damaged:
        for path in store.set_aside():
            warnings.warn(f"a damaged cell was set aside as {path}, to be run again", stacklevel=1)
    store.create()

    def write() -> Leaderboard:
        with store.lock:  # of two runs, the one that writes last has seen the cells of both
            return board.write(machine.environment())

    try:
        for plan in plans:
            for event in Runner(plan, files, store, pool or Here(), watcher.started).run():
                if isinstance(event, Done):
                    cells.append(event.cell)
                    watcher.cell_finished(event)
                else:
                    leaderboard = write()
                    rows = [row for row in leaderboard.rows if row.dataset == event.spec]
                    watcher.dataset_finished(rows)
    except BaseException:
        with suppress(OSError):  # the disk may be full
            write()
        raise
    return leaderboard, cells
