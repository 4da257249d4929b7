"""The commands that read results: `export`, `report` and `compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from gnnxbench.cli.console import FAILED, console, plain_errors
from gnnxbench.core.errors import InputError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]


class Format(StrEnum):
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


def _only(flag: str) -> Any:
    return typer.Option(flag, metavar="SPEC", help="Only this one. Repeatable.")


def export(
    folder: Folder,
    form: Annotated[Format, typer.Option("--format", help="The output format.")] = Format.json,
    metrics: Annotated[list[str] | None, _only("--metric")] = None,
    datasets: Annotated[list[str] | None, _only("--dataset")] = None,
    models: Annotated[list[str] | None, _only("--model")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Add p-values against this explainer.")
    ] = None,
    per_target: Annotated[
        bool, typer.Option("--per-target", help="The score of every target and seed.")
    ] = False,
) -> None:
    """Print the leaderboard, or tables of explainers by datasets.

    \b
    gnnxbench export results --format latex --metric fidelity_plus --against gnnexplainer
    gnnxbench export results --format csv --per-target > scores.csv
    """
    with plain_errors():
        if per_target and against:
            raise InputError("--against tests means, so leave out either it or --per-target")
        from gnnxbench.report.export import grids, plain, summary
        from gnnxbench.report.selection import Selection

        chosen = Selection(folder, datasets or (), models or (), metrics or ())
        if per_target:
            text = plain(chosen.per_target(), form)
        elif form == Format.json:
            text = chosen.board(against).to_json()
        else:
            text = summary(grids(chosen.board(against), removed=bool(metrics)), form, against)
        # As bytes, so that it is UTF-8 whatever the terminal's encoding.
        typer.echo(text.encode(), nl=False)


def report(folder: Folder) -> None:
    """Write DIR/report.html: tables, charts and explanations in one page."""
    with plain_errors():
        from gnnxbench.report.page import write

        print(write(folder))


def compare(
    before: Annotated[Path, typer.Argument(metavar="DIR_A", help="The earlier results.")],
    after: Annotated[Path, typer.Argument(metavar="DIR_B", help="The later results.")],
    tolerance: Annotated[
        float, typer.Option(min=0, metavar="X", help="Smaller changes of a mean are ignored.")
    ] = 0.001,
    slowdown: Annotated[
        float, typer.Option(min=1, metavar="RATIO", help="A larger time ratio is a regression.")
    ] = 3.0,
) -> None:
    """Show how scores and times changed between two runs. Exits 1 on a regression."""
    with plain_errors():
        from gnnxbench.cli.changes import show
        from gnnxbench.harness.store import Store
        from gnnxbench.report.board import stored
        from gnnxbench.report.changes import changes

        found = changes(stored(Store(before)), stored(Store(after)), tolerance, slowdown)
        show(found, console())
        if found.regressions:
            raise typer.Exit(FAILED)
        if not found.compared:
            raise InputError(
                f"{before} and {after} did different work, and have no score to compare. "
                "Give both runs the same command"
            )
