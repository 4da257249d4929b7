"""`python -m bench.search`: the search methods beside their peers and floors, from one run."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from enum import StrEnum
from functools import partial
from timeit import default_timer
from typing import Annotated

import torch
import typer
from torch import Tensor
from torch_geometric.nn import GCN

import gnnxbench
from bench import peers, search_peers
from bench.contests import Disagreement, Timing, same_scores, seconds
from bench.workloads import Workload, trained
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.engine import Probe
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.occlusion import Occlusion
from gnnxbench.explainers.pgm_explainer import PGMExplainer
from gnnxbench.explainers.shapley import Shapley
from gnnxbench.explainers.subgraphx import SubgraphX
from gnnxbench.explainers.zorro import Zorro
from gnnxbench.harness.machine import environment

Peer = Callable[[Workload, Probe], Tensor]


class Method(StrEnum):
    shapley = "shapley"
    occlusion = "occlusion"
    subgraphx = "subgraphx"
    zorro = "zorro"
    pgm_explainer = "pgm_explainer"


FLOORS = dict.fromkeys(Method, 30) | {Method.shapley: 150}
# How many targets a peer is timed on.
SAMPLES = dict.fromkeys(Method, 20) | {Method.shapley: 5, Method.subgraphx: 3, Method.zorro: 3}
# On larger fields the peers of the two searches take many minutes a target.
SEARCHED_NODES = range(10, 17)
FIDELITY, RIVALS = "fidelity_plus:k=10", ("gradients", "gnnexplainer")


def cora(files: Files) -> Workload:
    """GNNShap's setting."""
    dataset = DATASETS.create("cora").load(files)
    data = dataset.data
    model = trained(
        lambda: GCN(data.num_features, 16, 2, dataset.classes, dropout=0.5),
        (data.x, data.edge_index),
        data.y,
        dataset.train,
        epochs=200,
    )
    return Workload("Cora, GCN of 16", model, data, dataset.test.tolist(), hops=3)


def entrants(method: Method, work: Workload) -> tuple[Explainer, dict[str, Peer]]:
    """Ours at its defaults, and its peers. A few copies a pass fit the cache, and are fastest."""
    if method is Method.shapley:
        return Shapley(), _by_copies(partial(search_peers.shapley, options=Shapley()), 1024, 4)
    if method is Method.occlusion:
        return Occlusion(), _by_copies(search_peers.occlusion, 1, 4)
    if method is Method.pgm_explainer:
        ours = PGMExplainer()
        pool = ours.pool(_probes(work, work.targets[:1])[0]).rows
        return ours, {"PyG's": partial(search_peers.pgm_explainer, options=ours, pool=pool)}
    ours = SubgraphX() if method is Method.subgraphx else Zorro()
    return ours, {
        "PyG, stacked": partial(getattr(search_peers, method), options=ours, run=peers.stacked)
    }


def _by_copies(peer: Callable[..., Tensor], *counts: int) -> dict[str, Peer]:
    return {f"PyG, {count:,} a pass": partial(peer, copies=count) for count in counts}


def contest(
    work: Workload, ours: Explainer, rivals: dict[str, Peer], sample: list[int], calls: int
) -> Iterator[Timing]:
    """Seconds per target: ours on all targets, and each peer's on the sample."""
    call = partial(gnnxbench.explain, work.model, work.data, ours, work.targets, seed=0)
    kind = "edge_scores" if getattr(ours, "over", "nodes") == "edges" else "node_scores"
    answers = {item.target: getattr(item, kind) for item in call()}
    frozen = replace(work, model=deepcopy(work.model).requires_grad_(False))
    probes, own = _probes(work, sample), seconds(call, calls) / len(work.targets)
    for name, peer in rivals.items():
        start = default_timer()
        theirs = [peer(frozen, probe) for probe in probes]
        elapsed = default_timer() - start
        same_scores([answers[target] for target in sample], theirs)
        yield Timing(name, own, elapsed / len(sample))


def _probes(work: Workload, targets: list[int]) -> list[Probe]:
    binding = gnnxbench.bind(work.model, work.data).binding
    return [next(binding.probes(binding.targets(target), 0)) for target in targets]


def _lines(method: Method, work: Workload, sample: int, calls: int) -> Iterator[tuple[str, ...]]:
    bound, title = gnnxbench.bind(work.model, work.data), "first 100 test nodes"
    targets = work.targets[:100]
    if method in (Method.subgraphx, Method.zorro):
        fields = bound.explain("random", work.targets)
        targets = [item.target for item in fields if len(item.nodes) in SEARCHED_NODES][:sample]
        title = f"first {len(targets)} with {SEARCHED_NODES[0]} to {SEARCHED_NODES[-1]} field nodes"
    work, floor = replace(work, targets=targets), FLOORS[method]
    try:
        for timing in contest(work, *entrants(method, work), work.sample(sample), calls):
            ours, theirs = (f"{1e3 * s:,.2f} ms" for s in (timing.our_seconds, timing.peer_seconds))
            ratio = timing.peer_seconds / timing.our_seconds
            peer, met = f"{timing.peer}, on {sample}", "yes" if ratio >= floor else "NO"
            yield title, method, ours, peer, theirs, f"{ratio:,.1f}×", f"{floor}×", met
    except Disagreement as error:
        yield title, method, str(error), "", "", "", f"{floor}×", "NO"
    if method is Method.shapley:
        own, *others = (
            bound.score(bound.explain(spec, targets), FIDELITY)[FIDELITY].mean()
            for spec in (Shapley(), *RIVALS)
        )
        for name, other in zip(RIVALS, others, strict=True):
            met = "yes" if own > other else "NO"
            yield title, FIDELITY, f"{own:.3f}", name, f"{other:.3f}", "", "higher", met


def main(
    methods: Annotated[list[Method] | None, typer.Argument(help="All by default.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Targets that peers run on.")] = None,
    calls: Annotated[int, typer.Option(min=1, help="Our time is the median of these.")] = 3,
) -> None:
    """Print the table as Markdown. Exits 1 if a floor is missed or answers differ."""
    work, machine = cora(Files.from_environment()), environment()
    print(
        f"{work.title}. {machine.cpu}, {machine.threads} threads, torch {torch.__version__}. Times "
        f"are per target. Ours is the median of {calls} calls.\n"
    )
    header = ("Targets", "Method", "Ours", "Peer", "Peer's", "Ratio", "Floor", "Met")
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    missed = False
    for method in methods or Method:
        for line in _lines(method, work, sample or SAMPLES[method], calls):
            print(f"| {' | '.join(line)} |", flush=True)
            missed |= line[-1] == "NO"
    raise typer.Exit(int(missed))


if __name__ == "__main__":
    typer.run(main)
