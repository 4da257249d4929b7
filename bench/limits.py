"""`python -m bench.limits`: each kernel's share of this machine's memory or matrix limit.

A kernel cannot beat the time to move its bytes, nor that to do its products. Its share is the
longer of the two over its own time.
"""

from collections.abc import Callable, Iterator
from functools import partial
from timeit import repeat
from typing import Annotated, NamedTuple

import torch
import typer
from torch import Tensor

from bench.suite.operations import hard_inputs, hard_step
from gnnx_kernels.linear import linear
from gnnx_kernels.perturb import perturb
from gnnx_kernels.propagate import Adjacency, edge_softmax, propagate, sampled_dot

Call = Callable[[], object]


class Case(NamedTuple):
    kernel: str
    work: str
    call: Call
    moved: int  # bytes that it must read and write
    products: int = 0  # multiply-adds


def fastest(call: Call) -> float:
    call()
    return min(repeat(call, number=1, repeat=9))


def bandwidth(scale: float) -> float:
    """Bytes a second, far beyond the cache: the better of reading, and of reading and writing."""
    block = torch.ones(int(2**28 * scale))
    copying = fastest(partial(torch.empty_like(block).copy_, block))
    return block.nbytes / min(fastest(block.sum), copying / 2)


def matrix_rate(scale: float) -> float:
    """Multiply-adds a second in float32, on large squares: the better of MKL and oneDNN."""
    square = torch.randn(2 * [int(3072 * scale ** (1 / 3))])
    both = (partial(multiply, square, square) for multiply in (torch.mm, linear))
    return len(square) ** 3 / min(map(fastest, both))


def propagate_bytes(adjacency: Adjacency, x: Tensor, weight: Tensor) -> int:
    """Each edge reads its sender's row, and each receiver writes its own."""
    rows = (adjacency.edges + adjacency.receivers) * x[0].nbytes
    return rows + adjacency.source.nbytes + weight.nbytes + adjacency.ptr.nbytes


def cases(scale: float) -> Iterator[Case]:
    """Edges are uniformly random, from far more rows than the cache holds."""
    torch.manual_seed(0)
    senders, receivers, edges = (int(count * scale) for count in (1e6, 25_000, 1e6))
    ends = torch.randint(senders, (edges,)), torch.randint(receivers, (edges,)).sort().values
    adjacency, weight = Adjacency(*ends, senders, receivers), torch.rand(edges, 1)
    for channels in (64, 256):
        x, a = (torch.randn(rows, 1, channels) for rows in (senders, receivers))
        work, moved = f"{edges:,} edges, {channels} channels", propagate_bytes(adjacency, x, weight)
        sizes = moved, edges * channels
        yield Case("propagate", work, partial(propagate, adjacency, x, weight), *sizes)
        yield Case("sampled_dot", work, partial(sampled_dot, adjacency, a, x), *sizes)
        choice = torch.randint(senders, (senders, 1))
        call = partial(perturb, x[:, 0], choice, adjacency, weight)
        yield Case("perturb", work, call, moved + choice.nbytes, edges * channels)

    logits = torch.randn(edges, 8)
    call = partial(edge_softmax, adjacency, logits)
    yield Case("edge_softmax", f"{edges:,} edges, 8 heads", call, 2 * logits.nbytes)

    for law in ("hard_kuma", "hard_normal"):
        given = hard_inputs(law, edges)
        # It reads both parameters and a gradient, and writes a sample and two gradients.
        work, moved = f"{edges:,} edges, {law}, with gradients", 6 * given[0].nbytes
        yield Case("hard.sample", work, partial(hard_step, law, *given), moved)

    for inputs, outputs in ((300, 200), (64, 64)):
        x, matrix = torch.randn(receivers, inputs), torch.randn(outputs, inputs)
        work, moved = f"{receivers:,} rows, {inputs} to {outputs}", 4 * len(x) * (inputs + outputs)
        yield Case("linear", work, partial(linear, x, matrix), moved, x.numel() * outputs)


def main(
    scale: Annotated[float, typer.Option(min=0.001, help="Multiplies every size.")] = 1,
) -> None:
    """Print the shares as Markdown."""
    moving, multiplying = bandwidth(scale), matrix_rate(scale)
    print(f"Limits: {moving / 1e9:.0f} GB/s, and {2 * multiplying / 1e9:.0f} GFLOP/s.\n")
    print("| Kernel | Work | Time | Limit | Share |\n| --- | --- | --: | --- | --: |")
    for case in cases(scale):
        floors = {"memory": case.moved / moving, "matrix": case.products / multiplying}
        limit, time = max(floors, key=floors.__getitem__), fastest(case.call)
        share = floors[limit] / time
        print(f"| `{case.kernel}` | {case.work} | {1e3 * time:.1f} ms | {limit} | {share:.0%} |")


if __name__ == "__main__":
    typer.run(main)
