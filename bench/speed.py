"""`python -m bench.speed`: our time beside the peers' and the floors, from one run."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache, partial
from typing import Annotated, NamedTuple

import torch
import typer

from bench import attention, contests, fresh, hard, kedge, text, workloads
from bench.suite import operations
from bench.workloads import Workload
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.harness.machine import environment


class Row(StrEnum):
    cora = "cora"
    ba_shapes = "ba_shapes"
    cora_gat = "cora_gat"
    cora_gat_1000 = "cora_gat_1000"
    unfused = "unfused"
    mutag_32 = "mutag_32"
    mutag_300 = "mutag_300"
    movies = "movies"
    large_gatt = "large_gatt"
    propagate = "propagate"
    hard = "hard"
    kedge = "kedge"
    memory = "memory"
    first_call = "first_call"


Contest = Callable[[Workload, list[int], int], Iterator[contests.Timing]]


class Entry(NamedTuple):
    load: Callable[[Files], Workload]
    floors: dict[Contest, float]  # the least ratio of the peer's time to ours
    sample: int = 100  # targets that peers are timed on
    calls: int | None = None  # where one of ours takes many seconds


IG, MASKS, FIDELITY = (
    contests.integrated_gradients,
    contests.gnnexplainer,
    contests.integrated_fidelity,
)
CONTESTS = {
    Row.cora: Entry(workloads.cora, {IG: 500, MASKS: 500, FIDELITY: 500}),
    Row.ba_shapes: Entry(
        workloads.ba_shapes, {MASKS: 100, attention.gatt: 30, attention.pgexplainer: 30}
    ),
    Row.cora_gat: Entry(attention.cora, {attention.deltas: 100}),
    Row.cora_gat_1000: Entry(partial(attention.cora, targets=1000), {attention.deltas: 100}),
    Row.unfused: Entry(workloads.unfused, {IG: 2, MASKS: 2}, 30, 1),
    Row.mutag_32: Entry(partial(workloads.mutag, first=32, second=32), {IG: 30, MASKS: 30}),
    Row.mutag_300: Entry(
        partial(workloads.mutag, first=300, second=200), {IG: 6, MASKS: 6, FIDELITY: 2}
    ),
    Row.movies: Entry(
        text.reviews, {getattr(text, name): floor for name, floor in text.FLOORS.items()}, 20
    ),
}
PROPAGATE_FLOOR, MEMORY_MIB, FIRST_CALL_SECONDS = 5, 1024, 15
HARD_FLOOR, KEDGE_FLOORS = 3, {"cora": 8, "pubmed": 20}
LARGE_GATT_SECONDS, LARGE_GATT_MIB = 5, 4096
HEADER = ("Work", "Method", "Ours", "Peer", "Peer's time", "Ratio", "Floor", "Met")
Line = tuple[str, ...]


def _ratio(work: str, method: str, timing: contests.Timing, floor: float) -> Line:
    ours, theirs = (f"{1e3 * s:,.3f} ms" for s in (timing.our_seconds, timing.peer_seconds))
    ratio = timing.peer_seconds / timing.our_seconds
    verdict = (f"{floor}×", "yes" if ratio >= floor else "NO") if timing.has_floor else ("", "")
    return work, method, ours, timing.peer, theirs, f"{ratio:,.1f}×", *verdict


def _limit(work: Workload, method: str, value: float, limit: int, unit: str) -> Line:
    verdict = (f"under {limit:,} {unit}", "yes" if value < limit else "NO")
    return _title(work), method, f"{value:,.1f} {unit}", "", "", "", *verdict


def _title(work: Workload) -> str:
    return f"{work.title}, {len(work.targets):,} targets"


def _propagate(files: Files, calls: int) -> Iterator[Line]:
    data = DATASETS.create("pubmed").load(files).data
    for channels in (16, 64, 300):
        ours, pyg = operations.propagate(data.edge_index, data.num_nodes, channels)
        torch.testing.assert_close(ours(), pyg(), rtol=1e-4, atol=1e-4)
        work, timing = f"PubMed, {channels} channels", _race("PyG", ours, pyg, calls)
        yield _ratio(work, "propagate, forward and backward", timing, PROPAGATE_FLOOR)


def _hard(files: Files, calls: int) -> Iterator[Line]:
    for name, ours, peer in hard.contests():
        timing = _race("torch.distributions", ours, peer, calls)
        yield _ratio(f"{hard.EDGES:,} edges, {name}", "sample, L0, backward", timing, HARD_FLOOR)


def _kedge(files: Files, calls: int) -> Iterator[Line]:
    for name, floor in KEDGE_FLOORS.items():
        timing = _race("PyG, literal", *kedge.contest(name, files), calls)
        yield _ratio(f"{name}, GCN of 300 and 200", "KEdge training epoch", timing, floor)


def _race(
    name: str, ours: Callable[[], object], peer: Callable[[], object], calls: int
) -> contests.Timing:
    return contests.Timing(name, *(contests.seconds(call, 5 * calls) for call in (ours, peer)))


def _large_gatt(files: Files, calls: int) -> Iterator[Line]:
    work = attention.arxiv_sized()
    yield _limit(work, "gatt", attention.gatt_seconds(work, calls), LARGE_GATT_SECONDS, "s")
    peak = fresh.in_new_process(attention.gatt_peak_bytes, work.model, work.data, work.targets)
    yield _limit(work, "gatt, peak memory", peak / 2**20, LARGE_GATT_MIB, "MiB")


PER_CALL = {
    Row.large_gatt: _large_gatt,
    Row.propagate: _propagate,
    Row.hard: _hard,
    Row.kedge: _kedge,
}


def main(
    rows: Annotated[list[Row] | None, typer.Argument(help="All by default.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="All by default.")] = None,
    sample: Annotated[int, typer.Option(min=10, help="The most targets to time a peer on.")] = 100,
    calls: Annotated[int, typer.Option(min=1, help="Our time is the median of these.")] = 5,
) -> None:
    """Print the floors table as Markdown. Exits 1 if a floor is missed or answers differ."""
    files = Files.from_environment()
    load = cache(lambda row: CONTESTS[row].load(files))

    def lines(row: Row) -> Iterator[Line]:
        if row in PER_CALL:
            yield from PER_CALL[row](files, calls)
            return
        work = load(row if row in CONTESTS else Row.cora)
        arguments = (work.model, work.data, work.targets)
        if row is Row.memory:
            peak = fresh.in_new_process(fresh.peak_memory, *arguments) / 2**20
            yield _limit(work, "peak memory above the model", peak, MEMORY_MIB, "MiB")
        elif row is Row.first_call:
            first = fresh.in_new_process(fresh.first_call, *arguments)
            yield _limit(work, "first explain in a new process", first, FIRST_CALL_SECONDS, "s")
        else:
            some = work.sample(min(sample, CONTESTS[row].sample))
            for contest, floor in CONTESTS[row].floors.items():
                if (name := contest.__name__) in (method or [name]):
                    try:
                        for timing in contest(work, some, CONTESTS[row].calls or calls):
                            yield _ratio(_title(work), name, timing, floor)
                    except contests.Disagreement as error:
                        yield _title(work), name, str(error), "", "", "", f"{floor}×", "NO"

    machine = environment()
    print(
        f"{machine.cpu}, {machine.threads} threads, torch {machine.torch}, PyG "
        f"{machine.torch_geometric}. Times are per target, or else per call. Ours is the "
        f"median of {calls} calls; peers run on up to {sample} targets.\n"
    )
    _print(HEADER)
    _print(("---",) * len(HEADER))
    missed = False
    for row in rows or Row:
        try:
            for line in lines(row):
                _print(line)
                missed |= line[-1] == "NO"
        except Missing as error:
            _print((row, f"skipped: {error}", *[""] * (len(HEADER) - 2)))
    raise typer.Exit(int(missed))


def _print(line: Line) -> None:
    print(f"| {' | '.join(line)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
