"""Table 7's model on movie reviews: ours against batched plain PyG at its best chunk size."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.utils import to_torch_csr_tensor

import gnnxbench
from bench import contests, peers
from bench.calls import IG, IG_STEPS
from bench.contests import Peer, Timing
from bench.workloads import Subgraph, Workload
from gnnxbench.datasets import DATASETS
from gnnxbench.datasets.files import Files
from gnnxbench.models import MODELS
from gnnxbench.models.training import train

FLOORS = {"integrated_gradients": 1.4, "integrated_fidelity": 2}
DOCUMENTS, SAMPLES, SIZES = 40, 5, 32  # the last two as a run on the reviews has them
FIDELITY = f"integrated_fidelity:samples={SAMPLES},steps={SIZES}"
CHUNKS = (1, 2, 4, 8, 16, 32)  # variants of a review in one pass of a peer
TRIALS = 2  # reviews on which the peers' chunk sizes are tried

Run = Callable[[nn.Module, Subgraph, Tensor], Tensor]


def reviews(files: Files, spec: str = "movies_linear") -> Workload:
    """The dataset's published model, and reviews of all lengths from its test split."""
    dataset = DATASETS.create(spec).load(files)
    given = {name: getattr(dataset, name) for name in ("train", "val", "test", "classes", "digest")}
    architecture = MODELS.create(dataset.model, dataset.model_options[dataset.model])
    trained = train(
        architecture, dataset.data, **given, vectors=dataset.vectors, seed=0, cache=files.cache
    )
    graphs = [dataset.data[position] for position in dataset.test.tolist()]
    title = "Movie reviews, GraphConv of 300 and 200"
    every = Workload(title, trained.module, graphs, list(range(len(graphs))))
    return replace(every, targets=every.sample(DOCUMENTS))


def integrated_gradients(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    call = partial(gnnxbench.explain, work.model, work.data, IG, targets=sample, seed=0)
    found = call()
    answers = [item.node_scores for item in found]
    ours = contests.seconds(call, calls) / len(sample)
    yield _race(work, found, answers, contests.same_scores, gradients, ours)


def integrated_fidelity(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    found = gnnxbench.explain(work.model, work.data, IG, targets=sample, seed=0)
    call = partial(gnnxbench.score, work.model, work.data, found, [FIDELITY], seed=0)
    answers = list(torch.tensor(call()[FIDELITY].to_numpy()))
    ours = contests.seconds(call, calls) / len(sample)
    yield _race(work, found, answers, contests.same_mean, _fidelity, ours)


def _race(
    work: Workload,
    found: Sequence[Any],
    answers: list[Tensor],
    check: contests.Check,
    peer: Callable[..., list[Tensor]],
    ours: float,
) -> Timing:
    """The peer in its fastest form. Its words are looked up before its time starts."""
    work, items = embedded(work), list(found)
    forms: dict[str, Peer] = {
        f"PyG, {run.__name__}, chunks of {chunk}": partial(peer, run=run, chunk=chunk)
        for run, chunk in product(RUNS, CHUNKS)
    }
    typical = sorted(items, key=lambda item: len(item.nodes))[len(items) // 2 :][:TRIALS]
    best = min(forms, key=lambda name: contests.seconds(partial(forms[name], work, typical), 1))
    theirs: list[Tensor] = []
    seconds = contests.seconds(lambda: theirs.extend(forms[best](work, items)), 1)
    check(answers, theirs)
    return Timing(best, ours, seconds / len(items))


def embedded(work: Workload) -> Workload:
    graphs = [Data(work.model.encoder(graph.x), graph.edge_index) for graph in work.data]
    return replace(work, model=work.model.model, data=graphs)


def sparse_union(model: nn.Module, graph: Subgraph, x: Tensor) -> Tensor:
    """`peers.union` on a CSR adjacency, with which PyG forms no message for each edge."""
    return model(x.flatten(0, 1), *_copies(graph.edge_index, *x.shape[:2]))


@lru_cache(2)
def _copies(edge_index: Tensor, variants: int, size: int) -> tuple[Tensor, Tensor]:
    copy = torch.arange(variants)
    edges = (edge_index[:, None] + copy[:, None] * size).flatten(1)
    return to_torch_csr_tensor(edges.flip(0), size=variants * size), copy.repeat_interleave(size)


RUNS = (peers.stacked, peers.union, sparse_union)


def gradients(work: Workload, items: Sequence[Any], run: Run, chunk: int) -> list[Tensor]:
    """Node scores by integrated gradients, `chunk` steps at a time."""
    model, answers = deepcopy(work.model).requires_grad_(False), []
    factors = (torch.arange(IG_STEPS)[:, None, None] + 0.5) / IG_STEPS
    for item in items:
        graph = work.subgraph(item.target)
        total = torch.zeros_like(graph.x)
        for some in factors.split(chunk):
            x = (some * graph.x).requires_grad_()
            total += torch.autograd.grad(run(model, graph, x)[:, item.predicted].sum(), x)[0].sum(0)
        answers.append((total * graph.x / IG_STEPS).norm(dim=1))
    return answers


def _fidelity(work: Workload, items: Sequence[Any], run: Run, chunk: int) -> list[Tensor]:
    return peers.fidelity(work, items, SAMPLES, SIZES, run, chunk)
