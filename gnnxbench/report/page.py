"""`report.html`: one page that needs no other file and no network."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gnnxbench.harness.cell import Cell
from gnnxbench.harness.store import Store, write_atomically
from gnnxbench.report import wording
from gnnxbench.report.board import Board, stored
from gnnxbench.report.gallery import gallery
from gnnxbench.report.headings import by_table, headed, named
from gnnxbench.report.rows import tables
from gnnxbench.report.schema import Leaderboard
from gnnxbench.report.sections import Section, ranks

# What the page may have grown to, in bytes, after each kind of part. The frame is under 100 kB.
_BYTES = {"tables": 6_000_000, "setbacks": 6_300_000, "ranks": 7_500_000, "galleries": 9_500_000}
_GALLERIES, _OPEN_GALLERIES = 60, 4
_SCRIPTS = ("charts.js", "pictures.js", "controls.js")


def write(folder: Path, board: Board | None = None) -> Path:
    """Write the page of the results in `folder`. Its `board` saves the bootstrap, if at hand."""
    board = board or Board(Store(folder))
    cells = stored(board.store)
    path = folder / "report.html"
    write_atomically(path, render(board.summarize(cells), cells, board.store))
    return path


class _Room:
    """Admits parts of the page while they fit, and counts those that do not."""

    def __init__(self) -> None:
        self.used = 0
        self.left_out: Counter[str] = Counter()

    def admit(self, kind: str, part: Markup) -> Markup:
        size = len(part.encode())
        if self.used + size > _BYTES[kind]:
            self.left_out[kind] += 1
            return Markup()
        self.used += size
        return part


def render(leaderboard: Leaderboard, cells: Sequence[Cell], store: Store) -> str:
    parts: Any = _templates().get_template("parts.html").module
    room = _Room()
    sections = [Section(heading, rows) for heading, rows in headed(leaderboard.rows).items()]
    shown = {one: part for one in sections if (part := room.admit("tables", parts.results(one)))}
    setbacks = [
        room.admit("setbacks", parts.setback(rows[0], wording.notes(rows)))
        for rows in by_table(leaderboard.rows)
        if not named(rows)
    ]
    standings = [
        room.admit("ranks", parts.standings(one, hidden=position > 0))
        for position, one in enumerate(ranks(list(shown)))
    ]

    members = tables(cells)
    galleries: dict[Section, Markup] = {}
    for section in _by_turns(shown):
        if len(galleries) == _GALLERIES:
            room.left_out["galleries"] += 1
        elif exhibits := gallery(store, _first_seed(section, members[section.table])):
            part = parts.gallery(section, exhibits, len(shown) <= _OPEN_GALLERIES or not galleries)
            galleries[section] = room.admit("galleries", part)

    script = "\n".join(map(_asset, _SCRIPTS))
    rows = [row for section in sections for row in section.named.values()]
    page = _templates().get_template("page.html")
    return page.render(
        sections=[(part, galleries.get(section, "")) for section, part in shown.items()],
        standings=standings,
        setbacks=setbacks,
        left_out=room.left_out,
        counts={
            "explainer": len({row.explainer for row in rows if row.kind != "truth"}),
            "dataset": len({row.dataset for row in rows}),
            "table": len(sections),
            "seed": len({seed for row in rows for seed in row.seeds}),
        },
        statuses=Counter(cell.status for cell in cells),
        finished=cells[-1].finished,
        environment=leaderboard.environment,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _by_turns(sections: Iterable[Section]) -> list[Section]:
    """Every dataset's first table before any one's second, for when the room runs out."""
    seen: Counter[str] = Counter()
    turns = {}
    for section in sections:
        turns[section] = seen[section.heading.dataset]
        seen[section.heading.dataset] += 1
    return sorted(turns, key=turns.__getitem__)


def _first_seed(section: Section, cells: Sequence[Cell]) -> list[Cell]:
    """The finished cells of one trained model, in the order of their rows."""
    seed = section.first.seeds[0]
    own = {cell.explainer.spec: cell for cell in cells if cell.result and cell.seed == seed}
    specs = dict.fromkeys(row.explainer for row in section.named.values())
    return [own[spec] for spec in specs if spec in own]


def _asset(name: str) -> str:
    return (files("gnnxbench.report") / "templates" / name).read_text(encoding="utf-8")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("gnnxbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.globals.update(wording=wording)
    return templates
