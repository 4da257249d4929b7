"""`python -m bench.wide`: each method that has a peer, on the built-in models and datasets.

Nothing was tuned on these inputs. Weights are random, since time does not depend on them.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from statistics import geometric_mean
from timeit import default_timer
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer

import gnnxbench
from bench.contests import seconds
from bench.wide_peers import RIVALS, Rival
from bench.workloads import Workload
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.models import MODELS

TARGETS = 100
EACH_FLOOR, MEAN_FLOOR, SINGLE_SPARE = 2, 30, 0.002
# Sparse and dense features, hubs, directed graphs, and small and large graphs to classify.
SOURCES = ["citeseer", "mutagenicity", "pubmed", "ba_community", "proteins", "texas", "tree_grid"]
WIDTHS = ["16", "128-128", "32-32-32", "256-64", "24-24-24-24"]


class Line(NamedTuple):
    work: str
    method: str
    ours: float  # seconds a target, of all targets in one call
    peer: float
    single: float  # seconds for one target on a bound model, as a mean over the peer's sample
    gap: float  # between the answers, as a share of the largest


def workloads(files: Files, models: list[str], each: int) -> Iterator[Workload]:
    """Each model meets `each` datasets; datasets and widths take turns."""
    sources, widths = cycle(SOURCES), cycle(WIDTHS)
    for name in (name for name in models for _ in range(each)):
        source, spec = next(sources), f"{name}:widths={next(widths)}"
        try:
            dataset = DATASETS.create(source).load(files)
        except Missing:
            continue
        graphs, architecture = isinstance(dataset.data, list), MODELS.create(spec)
        torch.manual_seed(0)
        first = dataset.data[0] if graphs else dataset.data
        if not graphs and (first.x == first.x[0]).all():  # equal features leave only ties
            first.x = torch.randn_like(first.x)
        model = architecture.build(first.num_features, dataset.classes, graphs=graphs).eval()
        count = len(dataset.data) if graphs else first.num_nodes
        targets = np.random.default_rng(0).permutation(count)[:TARGETS].tolist()
        hops = len(architecture.layer_widths) + (name in ("gcn", "sgc"))
        if (
            name == "graphnets" and not graphs
        ):  # its global state makes the graph the only exact cut
            continue
        yield Workload(f"{source}, {spec}", model, dataset.data, targets, None if graphs else hops)


def race(work: Workload, name: str, rival: Rival, sample: list[int]) -> Line:
    bound = gnnxbench.bind(work.model, work.data)
    given = bound.explain(rival.given, work.targets)
    if rival.kind == "value":
        call = partial(gnnxbench.score, work.model, work.data, given, rival.spec)
        answers = list(torch.tensor(call().to_numpy()))
        alone = [partial(bound.score, bound.explain(rival.given, [t]), rival.spec) for t in sample]
    else:
        call = partial(gnnxbench.explain, work.model, work.data, rival.spec, work.targets)
        start = default_timer()
        answers = [getattr(item, rival.kind) for item in call()]
        alone = [partial(bound.explain, rival.spec, [target]) for target in sample]
    ours = default_timer() - start if rival.kind != "value" else 0
    ours = ours if ours > 0.5 else seconds(call, 3)
    places = [work.targets.index(target) for target in sample]
    items = [given[place] for place in places]
    rival.peer(work, items[:1])
    start = default_timer()
    theirs = rival.peer(work, items)
    peer, gap = (default_timer() - start) / len(sample), 0.0
    if rival.compared:
        expected, found = torch.cat(theirs), torch.cat([answers[place] for place in places])
        # A rounding error can flip one ReLU, and Adam then carries that entry far away.
        gaps = (found - expected).nan_to_num().abs().double()
        gap = float(gaps.quantile(0.95) / expected.nan_to_num().abs().max().clamp_min(0.01))
    alone[0]()
    single = sum(seconds(each, 1) for each in alone) / len(sample)
    return Line(work.title, name, ours / len(work.targets), peer, single, gap)


def main(
    models: Annotated[list[str] | None, typer.Argument(help="All by default.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="All by default.")] = None,
    each: Annotated[int, typer.Option(min=1, help="Datasets for each model.")] = 2,
    sample: Annotated[int, typer.Option(min=1, help="Targets that peers are timed on.")] = 5,
) -> None:
    """Print the ratios as Markdown. Exits 1 if a floor is missed or answers differ."""
    warnings.simplefilter("ignore")
    print("| Work | Method | Ours | Peer | Ratio | One target | Met |\n|" + " --- |" * 7)
    ratios, missed = [], False
    for work in workloads(Files.from_environment(), models or list(MODELS), each):
        some = work.sample(sample)
        for name in method or RIVALS:
            try:
                line = race(work, name, RIVALS[name], some)
            except gnnxbench.Unsupported:
                continue
            ratios.append(line.peer / line.ours)
            faults = {
                "slow": ratios[-1] < EACH_FLOOR,
                "slow alone": line.single > line.peer + SINGLE_SPARE,
                f"differs by {line.gap:.0e}": line.gap > 1e-3,
            }
            verdict = ", ".join(fault for fault, found in faults.items() if found)
            ours, peer, single = (f"{1e3 * s:,.2f} ms" for s in line[2:5])
            cells = line.work, name, ours, peer, f"{ratios[-1]:,.1f}×", single, verdict or "yes"
            print(f"| {' | '.join(cells)} |", flush=True)
            missed |= bool(verdict)
    mean = geometric_mean(ratios)
    print(f"\nGeometric mean of {len(ratios)} ratios: {mean:.1f}× (floor {MEAN_FLOOR}×)")
    raise typer.Exit(int(missed or mean < MEAN_FLOOR))


if __name__ == "__main__":
    typer.run(main)
