"""The leaderboard of a results folder."""

from gnnxbench.core.errors import InputError
from gnnxbench.harness.cell import Cell, Environment
from gnnxbench.harness.store import Store, refuse_newer, write_atomically
from gnnxbench.report.rows import rows, tables
from gnnxbench.report.schema import SCHEMA_VERSION, Leaderboard, Row


def stored(store: Store) -> list[Cell]:
    """The cells of a folder that must have some."""
    if cells := store.cells():
        return cells
    raise InputError(
        f"no results in {store.folder}: it has no cells/*.json. "
        "Name the folder that `gnnxbench run --out` wrote"
    )


class Board:
    """Follows a store, and bootstraps a table again only when its cells have changed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.path = store.folder / "leaderboard.json"
        self._tables: dict[str, tuple[tuple[list[Cell], Environment], list[Row]]] = {}

    def check(self) -> None:
        """Raise if the folder holds anything that a later `write` could not read or would lose."""
        if self.path.is_file():
            refuse_newer(self.path, self.path.read_bytes(), "schema_version", SCHEMA_VERSION)
        self.store.cells()

    def read(self, environment: Environment | None = None) -> Leaderboard:
        """The board of all stored cells. With none, an empty one in `environment`, if given."""
        if environment is None:
            return self.summarize(stored(self.store))
        cells = self.store.cells()
        return self.summarize(cells) if cells else Leaderboard(environment=environment, rows=[])

    def summarize(self, cells: list[Cell]) -> Leaderboard:
        """The board of `cells`, which are the store's."""
        environment, found = cells[-1].environment, []
        for name, members in tables(cells).items():
            inputs = members, environment
            if name not in self._tables or self._tables[name][0] != inputs:
                self._tables[name] = inputs, rows(name, *inputs)
            found += self._tables[name][1]
        return Leaderboard(environment=environment, rows=sorted(found, key=lambda row: row.dataset))

    def write(self, environment: Environment) -> Leaderboard:
        board = self.read(environment)
        write_atomically(self.path, board.to_json())
        return board
