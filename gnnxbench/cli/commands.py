"""The commands and their options."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

import gnnxbench
from gnnxbench.cli.console import FAILED, console, plain_errors, say
from gnnxbench.core.registry import Registry
from gnnxbench.datasets import DATASETS
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS
from gnnxbench.models import MODELS
from gnnxbench.studies import STUDIES

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

REGISTRIES: dict[str, Registry[Any]] = {
    "datasets": DATASETS,
    "models": MODELS,
    "explainers": EXPLAINERS,
    "metrics": METRICS,
    "studies": STUDIES,
}


class Kind(StrEnum):
    datasets = "datasets"
    models = "models"
    explainers = "explainers"
    metrics = "metrics"
    studies = "studies"


class Format(StrEnum):
    json = "json"


def _specs(flag: str, default: str) -> Any:
    return typer.Option(flag, metavar="SPEC", help=f"Repeatable. Default: {default}.")


DataDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Raw dataset files, only read. Default: $GNNXBENCH_DATA."),
]
Quick = Annotated[
    bool, typer.Option("--quick", help="Fewer targets, samples and epochs: a first look.")
]
Offline = Annotated[
    bool, typer.Option("--offline", help="Download nothing; skip datasets that need it.")
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gnnxbench {gnnxbench.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Benchmark explainers for graph neural networks.

    Start with: gnnxbench run --all --quick
    """


@app.command()
def run(
    everything: Annotated[
        bool,
        typer.Option("--all", help="Every explainer on every dataset. Naming an axis narrows it."),
    ] = False,
    datasets: Annotated[list[str] | None, _specs("--dataset", "all")] = None,
    models: Annotated[
        list[str] | None, _specs("--model", "each dataset's published model, and gat")
    ] = None,
    explainers: Annotated[
        list[str] | None, _specs("--explainer", "all. random always runs")
    ] = None,
    metrics: Annotated[list[str] | None, _specs("--metric", "all that apply")] = None,
    targets: Annotated[
        int | None,
        typer.Option(metavar="N", help="Nodes or graphs to explain. Default: set by the dataset."),
    ] = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", help="Each seed retrains and explains again.")
    ] = 1,
    devices: Annotated[
        list[str] | None,
        typer.Option(
            "--device", metavar="auto|cpu|cuda", help="Repeatable. Default: every device present."
        ),
    ] = None,
    quick: Quick = False,
    data_dir: DataDir = None,
    offline: Offline = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("results"),
) -> None:
    """Train models, explain them, and rank the explainers.

    A SPEC is name or name:key=value,key=value; `gnnxbench list` shows the names, and the name
    `all` combines with others. The leaderboard covers every cell stored in the results folder,
    and a cell that is stored there is not run again.

    \b
    gnnxbench run --all --quick
    gnnxbench run --dataset ba_shapes --explainer gnnexplainer:epochs=50 --seeds 3
    """
    # `--all` spells out what an axis that is left out means already.
    with plain_errors():
        from gnnxbench.cli.progress import run_and_show
        from gnnxbench.datasets.files import Files
        from gnnxbench.harness.plan import Plan

        plan = Plan.make(
            datasets,
            models,
            explainers,
            metrics,
            targets=targets,
            seeds=seeds,
            devices=devices,
            quick=quick,
        )
        raise typer.Exit(run_and_show(plan, Files.from_environment(data_dir, offline), out))


@app.command()
def reproduce(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A spec; see `list studies`.")],
    quick: Quick = False,
    data_dir: DataDir = None,
    offline: Offline = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results folder. Default: results/STUDY.")
    ] = None,
) -> None:
    """Rerun a published experiment, and print each published value beside ours.

    A run that was interrupted goes on where it stopped.

    \b
    gnnxbench reproduce gradient_fidelity --quick
    gnnxbench reproduce kedge_fidelity:dataset=cora,seeds=3
    """
    with plain_errors():
        from gnnxbench.cli.progress import reproduce_and_show
        from gnnxbench.datasets.files import Files
        from gnnxbench.studies.reproduction import Reproduction

        ready = Reproduction(study, quick, out)
        raise typer.Exit(reproduce_and_show(ready, Files.from_environment(data_dir, offline)))


@app.command("list")
def list_(
    kind: Annotated[Kind, typer.Argument(metavar="KIND")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the names that a spec can start with."""
    entries = REGISTRIES[kind].entries
    if as_json:
        listing = [{"name": name, "summary": entry.summary} for name, entry in entries.items()]
        print(json.dumps(listing, indent=2))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    for name, entry in entries.items():
        table.add_row(name, entry.summary)
    console().print(table)


@app.command()
def download(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET", help="Specs, or all.")],
    data_dir: DataDir = None,
) -> None:
    """Fetch datasets' raw files into the cache, whatever their size."""
    with plain_errors():
        from gnnxbench.datasets.files import Files, Missing
        from gnnxbench.harness.plan import sources

        files, missing = Files.from_environment(data_dir), False
        for source in sources(datasets):
            try:
                source.value.download(files)
                print(f"{source.spec}: ready")
            except Missing as error:
                say(f"{source.spec}: {error}")
                missing = True
    if missing:
        raise typer.Exit(FAILED)


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    form: Annotated[Format, typer.Option("--format", help="The output format.")] = Format.json,
) -> None:
    """Print the leaderboard of a results folder to standard output."""
    with plain_errors():
        from gnnxbench.harness.store import Store
        from gnnxbench.report.board import Board

        typer.echo(Board(Store(folder)).read().to_json().encode(), nl=False)
