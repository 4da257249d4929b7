"""The harness's own time, beside its floors: `python -m bench.harness`.

A run of 1,000 small cells is compared with a plain loop that binds the same models, and explains
and scores the same targets. The difference has the hashing, storing, bootstrap and report in it.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated

import psutil
import typer

DATASETS = ["karate", *(f"tree_cycles:seed={seed}" for seed in range(4))]
MODELS = ["gcn:epochs=2,starts=1", "sage:epochs=2,starts=1"]
# With `random`, and `truth` on four of the datasets, these are 19.8 cells for each model and seed.
EXPLAINERS = ["gradients", "grad_input", *(f"integrated_gradients:steps={n}" for n in range(2, 18))]
METRICS = ["fidelity_plus", "sparsity", "auroc"]
TARGETS = 20


def _processor_seconds() -> float:
    return sum(psutil.Process().cpu_times()[:4])


def _command(*arguments: str) -> None:
    command = [sys.executable, "-m", "gnnxbench", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _run_arguments(seeds: int, out: Path) -> list[str]:
    axes = {"dataset": DATASETS, "model": MODELS, "explainer": EXPLAINERS, "metric": METRICS}
    named = [f"--{axis}={spec}" for axis, specs in axes.items() for spec in specs]
    return [
        "run",
        *named,
        f"--targets={TARGETS}",
        f"--seeds={seeds}",
        "--device=cpu",
        f"--out={out}",
    ]


def _plain_loop(seeds: int) -> Callable[[], None]:
    """With the models trained, and so in the cache for the runs."""
    from gnnxbench import bind
    from gnnxbench.datasets.files import Files
    from gnnxbench.harness.plan import Plan
    from gnnxbench.harness.subjects import Recipe

    plan = Plan.make(DATASETS, MODELS, EXPLAINERS, METRICS, targets=TARGETS)
    files, sittings = Files.from_environment(), []
    for source in plan.datasets:
        dataset = source.value.load(files)
        for model in plan.models(dataset):
            for seed in range(seeds):
                about = {"digest": dataset.digest, "seed": seed, "cache": files.cache}
                recipe = Recipe(
                    architecture=model.value, gating=None, quick=False, device="cpu", **about
                )
                recipe.store(dataset)
                sittings.append((recipe.load(dataset), plan.targets(dataset), seed))

    def loop() -> None:
        for trained, targets, seed in sittings:
            bound = bind(trained.module, trained.data)
            metrics = [metric for metric in METRICS if bound.applies(metric)]
            found = [bound.explain(one.value, targets, seed=seed) for one in plan.explainers]
            for one in found + ([bound.truth(targets)] if bound.binding.truth else []):
                bound.score(one, metrics, seed=seed)

    return loop


def main(
    seeds: Annotated[int, typer.Option(help="Each is 198 cells.")] = 6,
    cpu: Annotated[bool, typer.Option(help="Processor time, for a machine that is busy.")] = False,
) -> None:
    import gnnxbench

    clock = _processor_seconds if cpu else perf_counter

    def timed(work: Callable[[], object]) -> float:
        start = clock()
        work()
        return clock() - start

    def show(what: str, value: float, floor: float, unit: str) -> None:
        print(f"{what:<44}{value:8.2f} {unit:<3} {'under' if value < floor else 'OVER'} {floor:g}")

    for line in ("--help", "list explainers"):
        show(line, min(timed(partial(_command, *line.split())) for _ in range(3)), 0.5, "s")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["GNNXBENCH_CACHE"] = str(folder / "cache")
        plain = timed(_plain_loop(seeds))
        axes = DATASETS, MODELS, EXPLAINERS, METRICS
        run = partial(gnnxbench.run, *axes, targets=TARGETS, seeds=seeds, devices="cpu")
        here = timed(partial(run, out=folder / "here"))
        cells = len(list(folder.glob("here/cells/*.json")))
        show(f"Added to each of {cells} cells", (here - plain) / cells * 1e3, 20, "ms")
        apart = timed(partial(run, out=folder / "apart", jobs=1))
        show("The same in a worker, with its start", (apart - plain) / cells * 1e3, 20, "ms")
        resume = partial(_command, *_run_arguments(seeds, folder / "here"))
        before = {path: path.read_bytes() for path in folder.glob("here/cells/*.json")}
        show("gnnxbench run, resuming them all", timed(resume), 10, "s")
        if any(path.read_bytes() != content for path, content in before.items()):
            raise SystemExit("some cells ran again, so that was not the time to resume")
        show("gnnxbench report", timed(partial(_command, "report", str(folder / "here"))), 10, "s")


if __name__ == "__main__":
    typer.run(main)
