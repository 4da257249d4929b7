"""`python -m bench.gpu`: the CUDA tests, then each target beside its peer, into one JSON file."""

import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import default_timer
from typing import Annotated, Any, NamedTuple
from xml.etree import ElementTree

import torch
import typer
from tabulate import tabulate
from torch_geometric.data import Data
from torch_geometric.nn import GCN as ShapleyGCN
from torch_geometric.utils import coalesce, to_torch_csr_tensor

from bench import contests, hard, search, search_peers
from bench.limits import propagate_bytes
from bench.networks import GCN
from bench.scaling import chung_lu
from bench.suite import operations
from bench.workloads import Workload, trained
from gnnx_kernels.propagate import Adjacency, propagate
from gnnxbench.explainers.shapley import Shapley
from gnnxbench.harness import machine

Call = Callable[[], object]

ROOT = Path(__file__).parents[1]
# For an H100. The first four are the peer's time over ours.
OVER_PYG, OVER_SPARSE, OVER_DISTRIBUTIONS, OVER_EXPLAINERS = 3, 2, 5, 1000
BANDWIDTH_SHARE, SHAPLEY_SECONDS = 0.6, 0.5
_COPIES = 1024  # of a subgraph in one pass of the Shapley peer, as GNNShap has it


@dataclass(frozen=True)
class Sizes:
    large: tuple[int, int] = 1_000_000, 10_000_000  # nodes and edges for `propagate`
    channels: tuple[int, ...] = 64, 256
    gates: int = 2**24
    copied_bytes: int = 2**30
    cora: tuple[int, int, int] = 2708, 10_556, 1433  # nodes, edges and features
    epochs: int = 30  # of the models that are explained
    targets: int = 1000
    sample: int = 20  # targets that peers are timed on
    shapley: tuple[int, int] = 100, 10_000  # targets and samples
    calls: int = 5


class Row(NamedTuple):
    work: str
    seconds: float  # ours
    peer: str
    peer_seconds: float
    figure: float
    unit: str
    target: float | None
    met: bool | None


def _ratio(work: str, timing: contests.Timing, target: float) -> Row:
    ratio = timing.peer_seconds / timing.our_seconds
    verdict = (target, ratio >= target) if timing.has_floor else (None, None)
    times = timing.our_seconds, timing.peer, timing.peer_seconds
    return Row(work, *times, ratio, "times as fast", *verdict)


def _seconds(call: Call, sizes: Sizes) -> float:
    """Of one warm call among several in a row, until the device has finished the last."""

    def several() -> None:
        for _ in range(sizes.calls):
            call()
        torch.cuda.synchronize()

    several()
    return contests.seconds(several, sizes.calls) / sizes.calls


def _race(name: str, ours: Call, peer: Call, sizes: Sizes) -> contests.Timing:
    return contests.Timing(name, _seconds(ours, sizes), _seconds(peer, sizes))


def sparse_kernel(sizes: Sizes) -> Iterator[Row]:
    """On uniformly random edges, where a cache helps least."""
    (nodes, edges), generator = sizes.large, torch.Generator().manual_seed(0)
    edge_index = coalesce(torch.randint(nodes, (2, edges), generator=generator).cuda())
    receiver, source = edge_index
    adjacency, weight = Adjacency(source, receiver, nodes, nodes), torch.rand_like(source.float())
    matrix = to_torch_csr_tensor(edge_index, weight, nodes, is_coalesced=True)
    block = torch.zeros(sizes.copied_bytes, dtype=torch.uint8, device="cuda")
    copying = _seconds(partial(torch.empty_like(block).copy_, block), sizes)
    for channels in sizes.channels:
        work = f"propagate, {len(source):,} edges, {channels} channels"
        ours, pyg = operations.propagate(edge_index, nodes, channels)
        torch.testing.assert_close(ours(), pyg(), rtol=1e-4, atol=1e-4)
        yield _ratio(f"{work}, forward and backward", _race("PyG", ours, pyg, sizes), OVER_PYG)

        x = torch.randn(nodes, channels, device="cuda")
        ours = partial(propagate, adjacency, x[:, None], weight[:, None])
        peer = partial(torch.sparse.mm, matrix, x)
        torch.testing.assert_close(ours()[:, 0], peer(), rtol=1e-4, atol=1e-4)
        timing = _race("torch.sparse, CSR", ours, peer, sizes)
        yield _ratio(f"{work}, forward", timing, OVER_SPARSE)

        # A copy both reads and writes.
        least = copying * propagate_bytes(adjacency, x, weight) / (2 * block.nbytes)
        share, times = least / timing.our_seconds, (timing.our_seconds, "copying as much", least)
        verdict = BANDWIDTH_SHARE, share >= BANDWIDTH_SHARE
        yield Row(f"{work}, forward", *times, share, "of memory bandwidth", *verdict)


def hard_kernel(sizes: Sizes) -> Iterator[Row]:
    for name in hard.PEERS:
        # Among millions of draws some are too close to 1 for a comparison in float32.
        hard.contest(name, min(sizes.gates, 2**14), "cuda")
        given = operations.hard_inputs(name, sizes.gates, "cuda")
        ours, peer = (partial(side, name, *given) for side in (operations.hard_step, hard.peer))
        timing = _race("torch.distributions", ours, peer, sizes)
        yield _ratio(f"{name}, {sizes.gates:,} edges", timing, OVER_DISTRIBUTIONS)


def _like_cora(sizes: Sizes, build: Callable[[int, int], torch.nn.Module], count: int) -> Workload:
    """Heavy-tailed degrees, 18 words a node, and seven classes that follow the words nearby."""
    nodes, edges, features = sizes.cora
    generator = torch.Generator().manual_seed(0)
    edge_index = coalesce(chung_lu(nodes, edges, 1).edge_index)
    words = torch.randint(features, (nodes, 18), generator=generator)
    x = torch.zeros(nodes, features).scatter_(1, words, 1.0)
    votes = x @ torch.randn(features, 7, generator=generator)
    y = votes.index_add(0, edge_index[1], votes[edge_index[0]]).argmax(1)
    # A node without edges has nothing to explain, and PyG refuses it.
    linked = edge_index[1].unique()
    targets = linked[torch.randperm(len(linked), generator=generator)[:count]].tolist()
    data = Data(x=x, edge_index=edge_index, y=y).cuda()
    inputs, every = (data.x, data.edge_index), torch.ones_like(data.y, dtype=torch.bool)
    model = trained(lambda: build(features, 7).cuda(), inputs, data.y, every, sizes.epochs)
    return Workload(f"{len(targets):,} nodes of a Cora-sized graph", model, data, targets, hops=3)


def _job(contest: Callable[..., Iterator[contests.Timing]], sizes: Sizes) -> Iterator[Row]:
    work = _like_cora(sizes, lambda width, classes: GCN(width, 300, 200, classes), sizes.targets)
    for timing in contest(work, work.sample(sizes.sample), sizes.calls):
        yield _ratio(f"{contest.__name__}, each of {work.title}", timing, OVER_EXPLAINERS)


def shapley(sizes: Sizes) -> Iterator[Row]:
    count, samples = sizes.shapley
    work = _like_cora(sizes, lambda width, classes: ShapleyGCN(width, 16, 2, classes), count)
    ours = Shapley(samples=samples)
    rivals = {"PyG, in batches": partial(search_peers.shapley, options=ours, copies=_COPIES)}
    sample = work.sample(max(1, sizes.sample // 4))
    next(search.contest(work, ours, rivals, sample[:1], 1))  # warms the peer up
    for timing in search.contest(work, ours, rivals, sample, sizes.calls):
        own, theirs = (len(work.targets) * s for s in (timing.our_seconds, timing.peer_seconds))
        verdict = SHAPLEY_SECONDS, own <= SHAPLEY_SECONDS
        title = f"shapley, {samples:,} samples, all {work.title}"
        yield Row(title, own, timing.peer, theirs, own, "seconds", *verdict)


PARTS: dict[str, Callable[[Sizes], Iterator[Row]]] = {
    "propagate": sparse_kernel,
    "hard": hard_kernel,
    "integrated_gradients": partial(_job, contests.integrated_gradients),
    "gnnexplainer": partial(_job, contests.gnnexplainer),
    "integrated_fidelity": partial(_job, contests.integrated_fidelity),
    "shapley": shapley,
}


def run_tests(*selection: str) -> dict[str, Any]:
    """pytest's exit status, how many tests passed, and the message of each that did not."""
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", f"--junitxml={report}", *selection],
            cwd=ROOT,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    failed = {
        f"{case.get('classname')}::{case.get('name')}": each.get("message")
        for case in cases
        for each in case
        if each.tag in ("failure", "error")
    }
    return {"status": done.returncode, "passed": sum(not len(c) for c in cases), "failed": failed}


def benchmark(results: dict[str, Any], sizes: Sizes, out: Path) -> list[Row]:
    """Add each part to `results` and write them, so that a part that fails loses no other."""
    rows: list[Row] = []
    results |= {"environment": machine.environment().model_dump(), "errors": {}, "seconds": {}}
    for name, part in PARTS.items():
        print(f"Timing {name}", flush=True)
        start = default_timer()
        try:
            for row in part(sizes):
                rows.append(row)
        except Exception as error:
            traceback.print_exc()
            results["errors"][name] = f"{type(error).__name__}: {error}"
        results["seconds"][name] = default_timer() - start
        results["rows"] = [row._asdict() for row in rows]
        out.write_text(json.dumps(results, indent=1) + "\n")
        torch.cuda.empty_cache()
    return rows


def main(out: Annotated[Path, typer.Option(dir_okay=False)] = Path("gpu-results.json")) -> None:
    """Exits 1 if a test fails, answers differ or a target is missed, and 2 without a GPU."""
    if not machine.has_gpu():
        print(
            f"This needs an NVIDIA GPU, but torch {torch.__version__} finds none. `make test` "
            "checks the CUDA paths without one; see docs/cuda.md.",
            file=sys.stderr,
        )
        raise typer.Exit(2)
    # Most of the tests' time is Triton's compiler, which runs on the CPU.
    tests = run_tests("-k", "cuda or gpu", "--numprocesses=auto", "--maxprocesses=12")
    results: dict[str, Any] = {"tests": tests}
    rows = benchmark(results, Sizes(), out)
    print(tabulate(rows, Row._fields, "github", floatfmt=".4g"), f"Written to {out}", sep="\n\n")
    missed = any(row.met is False for row in rows)
    raise typer.Exit(int(bool(tests["status"] or results["errors"] or missed)))


if __name__ == "__main__":
    typer.run(main)
