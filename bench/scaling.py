"""`python -m bench.scaling`: how time and memory grow with targets, samples and the graph."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import torch
import typer
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCN, GraphSAGE

import gnnxbench
from bench.calls import FIDELITY, GNNEXPLAINER, IG
from bench.contests import seconds
from bench.networks import GraphClassifier
from gnnxbench.harness.machine import measure

Line = tuple[str, float, float, str]  # what, its value, its limit, their unit
GIB = 2**30
BUDGET = GIB / 2


def chung_lu(nodes: int, edges: int, features: int = 64) -> Data:
    """Undirected, with degrees that follow a power law of exponent 3. `edges` counts both ways."""
    generator = torch.Generator().manual_seed(nodes)
    # Node i has weight (i + 1)^(-1/2), whose inverse distribution function is a square.
    ends = (torch.rand(2, edges // 2, generator=generator).double().square() * nodes).long()
    ends = ends[:, ends[0] != ends[1]]
    x = torch.randn(nodes, features, generator=generator)
    return Data(x=x, edge_index=torch.cat([ends, ends.flip(0)], 1))


def _model(kind: type, layers: int) -> nn.Module:
    torch.manual_seed(0)
    return kind(64, 64, layers, 8).eval()


def _targets(data: Data, count: int) -> torch.Tensor:
    return torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(0))[:count]


def _jobs(model: nn.Module, data: object, targets: object, factor: int = 1) -> dict[str, Callable]:
    """On a bound model, each after one call. `factor` multiplies the samples."""
    bound = gnnxbench.bind(model, data)
    found = bound.explain("gradients", targets)
    jobs = {
        "integrated_gradients": partial(
            bound.explain, f"integrated_gradients:steps={10 * factor}", targets
        ),
        "gnnexplainer": partial(bound.explain, f"gnnexplainer:epochs={10 * factor}", targets),
        "integrated_fidelity": partial(
            bound.score, found, f"integrated_fidelity:samples={2 * factor},steps=10"
        ),
    }
    for job in jobs.values():
        job()
    return jobs


def _growth(
    what: str, limit: float, small: dict[str, Callable], large: dict[str, Callable]
) -> Iterator[Line]:
    for name, job in small.items():
        yield f"{what}, {name}", seconds(large[name], 3) / seconds(job, 3), limit, "×"


def tenfold() -> Iterator[Line]:
    model, data = _model(GCN, 2), chung_lu(20_000, 100_000)
    # The same targets ten times over, so that their fields are ten times as large.
    targets = _targets(data, 200)
    small = _jobs(model, data, targets)
    yield from _growth("Ten times the targets", 12, small, _jobs(model, data, targets.repeat(10)))
    yield from _growth("Ten times the samples", 12, small, _jobs(model, data, targets, 10))
    pooled = GraphClassifier(64, 64, 64, 2).eval()
    graphs = [chung_lu(20 + k % 30, 100) for k in range(1000)]
    yield from _growth(
        "Ten times the graphs", 12, *(_jobs(pooled, g, None) for g in (graphs[:100], graphs))
    )


def unconnected() -> Iterator[Line]:
    model, data = _model(GCN, 2), chung_lu(20_000, 100_000)
    more = Data(x=torch.cat([data.x, torch.randn(10**6, 64)]), edge_index=data.edge_index)
    jobs = (_jobs(model, each, _targets(data, 200)) for each in (data, more))
    yield from _growth("A million unconnected nodes more", 1.5, *jobs)


def million() -> Iterator[Line]:
    data = chung_lu(10**6, 10**7)
    held = (data.x.nbytes + data.edge_index.nbytes) / GIB

    def both(model: nn.Module, count: int) -> None:
        found = gnnxbench.explain(model, data, IG, _targets(data, count))
        gnnxbench.score(model, data, found, FIDELITY)

    title = "A million nodes, GCN of two layers, IG and fidelity of 1,000 targets"
    cost = measure(partial(both, _model(GCN, 2), 1000), "cpu")[1]
    yield title, cost.seconds, 30, "s"
    yield f"{title}, with the graph", held + cost.peak_bytes / GIB, 6, "GiB"
    bound = gnnxbench.bind(_model(GraphSAGE, 3), data)
    bound.predict([0])  # indexes the graph, which comes on top of the budget
    targets, title = _targets(data, 100), "The same, GraphSAGE of three layers, 100 targets"
    found = bound.explain("random", targets)
    for name, job in {
        "IG": partial(bound.explain, IG, targets),
        "GNNExplainer": partial(bound.explain, GNNEXPLAINER, targets),
        "fidelity": partial(bound.score, found, FIDELITY),
    }.items():
        cost = measure(job, "cpu")[1]
        yield f"{title}, {name} in {cost.seconds:.1f} s", cost.peak_bytes / GIB, BUDGET / GIB, "GiB"


PARTS = {part.__name__: part for part in (tenfold, unconnected, million)}


def main(parts: Annotated[list[str] | None, typer.Argument(help=", ".join(PARTS))] = None) -> None:
    """Print the table as Markdown. Exits 1 if a limit is passed."""
    print("| Work | Measured | Limit | Met |\n|" + " --- |" * 4)
    missed = False
    for part in parts or PARTS:
        for what, value, limit, unit in PARTS[part]():
            met = "yes" if value <= limit else "NO"
            print(f"| {what} | {value:.2f} {unit} | {limit:g} {unit} | {met} |", flush=True)
            missed |= value > limit
    raise typer.Exit(int(missed))


if __name__ == "__main__":
    typer.run(main)
