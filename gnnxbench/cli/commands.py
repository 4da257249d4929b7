"""The commands and their options."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

import gnnxbench
from gnnxbench.cli import results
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


def _specs(flag: str, default: str) -> Any:
    return typer.Option(flag, metavar="SPEC", help=f"Repeatable. Default: {default}.")


def _head(flag: str, values: str) -> Any:
    return typer.Option(flag, help=f"What your own model returns: {values}.")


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
        int | None,
        typer.Option(metavar="N", help="Each seed retrains and explains again. Default: 1."),
    ] = None,
    devices: Annotated[
        list[str] | None,
        typer.Option(
            "--device", metavar="auto|cpu|cuda", help="Repeatable. Default: every device present."
        ),
    ] = None,
    quick: Quick = False,
    data_dir: DataDir = None,
    offline: Offline = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results folder. Default: results.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="These options as a file. Those given here win."),
    ] = None,
    mode: Annotated[str | None, _head("--mode", "as PyG's mode, such as regression")] = None,
    return_type: Annotated[str | None, _head("--return-type", "raw, probs or log_probs")] = None,
    column: Annotated[int | None, _head("--column", "which of several tasks")] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="For a cell's intermediate results. Default: 512MiB."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            envvar="GNNXBENCH_JOBS",
            help="Worker processes; 0 is none. Default: 1.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask cluster.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="A cell that takes longer fails.")
    ] = None,
) -> None:
    """Train models, explain them, and rank the explainers.

    A SPEC is name or name:key=value,key=value; `gnnxbench list` shows the names, and the name
    `all` combines with others. Your own is file.py:name or package.module:name, with its options
    after a second colon. The leaderboard covers every cell stored in the results folder,
    and a cell that is stored there is not run again.

    \b
    gnnxbench run --all --quick
    gnnxbench run --dataset ba_shapes --explainer gnnexplainer:epochs=50 --seeds 3
    gnnxbench run --explainer all --explainer mine.py:Mine:lr=0.1 --seeds 5 --jobs 4
    """
    # `--all` spells out what an axis that is left out means already.
    given = dict(locals())
    with plain_errors():
        from gnnxbench.cli.config import Config
        from gnnxbench.harness.pools import Workers

        asked = Config.read(config).overridden(given)
        jobs = 1 if asked.jobs is None else asked.jobs
        workers = Workers(jobs=jobs, scheduler=asked.scheduler, timeout=asked.timeout)
        # Before torch is imported, so that the workers import it meanwhile.
        with workers.open(early=not asked.may_be_done) as pool:
            from gnnxbench.cli.progress import run_and_show

            status = run_and_show(asked, pool)
    raise typer.Exit(status)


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


for _command in (results.export, results.report, results.compare):
    app.command()(_command)
