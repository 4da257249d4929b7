"""Our public call against its peers: first the answers, then the time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from timeit import default_timer, repeat
from typing import Any, NamedTuple

import torch
from torch import Tensor

import gnnxbench
from bench import peers
from bench.calls import EPOCHS, FIDELITY, GNNEXPLAINER, IG, IG_STEPS, SAMPLES, SIZES
from bench.workloads import Workload

Peer = Callable[[Workload, Sequence[Any]], list[Tensor]]
Check = Callable[[list[Tensor], list[Tensor]], None]


class Disagreement(Exception):
    """Our answers differ from a peer's, so that a ratio of times would mean nothing."""


class Timing(NamedTuple):
    peer: str
    our_seconds: float
    peer_seconds: float
    has_floor: bool = True


def seconds(call: Callable[[], object], calls: int) -> float:
    """The median time of `calls` calls, with the garbage collector on, as users have it."""
    return median(repeat(call, "gc.enable()", number=1, repeat=calls))


def integrated_gradients(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    found, ours = _explain(work, IG, calls)
    answers = {item.target: item.node_scores for item in found}
    time = partial(_time_peer, work, found, sample, answers, same_scores)
    yield Timing("Captum through PyG", ours, time(partial(peers.captum, steps=IG_STEPS)))
    stacked = time(partial(peers.captum_stacked, steps=IG_STEPS))
    yield Timing("Captum, all steps in one batch", ours, stacked, has_floor=False)


def gnnexplainer(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    found, ours = _explain(work, GNNEXPLAINER, calls)
    answers = {item.target: item.edge_scores for item in found}
    starts = gnnxbench.explain(work.model, work.data, "gnnexplainer:epochs=0", sample, seed=0)
    peer = partial(peers.gnnexplainer, epochs=EPOCHS)
    yield Timing("PyG", ours, _time_peer(work, starts, sample, answers, same_masks, peer))


def integrated_fidelity(work: Workload, sample: list[int], calls: int) -> Iterator[Timing]:
    found = gnnxbench.explain(work.model, work.data, IG, targets=work.targets, seed=0)
    call = partial(gnnxbench.score, work.model, work.data, found, [FIDELITY], seed=0)
    answers = {target: torch.tensor(value) for target, value in call()[FIDELITY].items()}
    ours = seconds(call, calls) / len(work.targets)
    time = partial(_time_peer, work, found, sample, answers, same_mean)
    times = {
        f"PyG, {run.__name__}": time(partial(peers.fidelity, samples=SAMPLES, steps=SIZES, run=run))
        for run in (peers.loop, peers.stacked, peers.union)
    }
    fastest = min(times, key=times.__getitem__)
    yield Timing(fastest, ours, times[fastest])


def same_scores(ours: list[Tensor], theirs: list[Tensor]) -> None:
    gap = (torch.cat(ours) - torch.cat(theirs)).abs().max()
    if not gap <= 1e-4:
        raise Disagreement(f"node scores differ by up to {gap:.1e}")


def same_masks(ours: list[Tensor], theirs: list[Tensor]) -> None:
    gap = (torch.cat(ours) - torch.cat(theirs)).abs().max()
    if not gap <= 1e-3:
        raise Disagreement(f"edge masks differ by up to {gap:.1e}")


def same_mean(ours: list[Tensor], theirs: list[Tensor]) -> None:
    """The two sides draw different noise, so allow four standard errors of the paired mean."""
    gaps = torch.stack(ours) - torch.stack(theirs)
    error = gaps.std() / len(gaps) ** 0.5
    if not gaps.mean().abs() <= 4 * error + 1e-6:
        raise Disagreement(f"mean fidelity differs by {gaps.mean():.4f} ± {error:.4f}")


def _explain(work: Workload, spec: str, calls: int) -> tuple[Sequence[Any], float]:
    call = partial(gnnxbench.explain, work.model, work.data, spec, targets=work.targets, seed=0)
    return call(), seconds(call, calls) / len(work.targets)


def _time_peer(
    work: Workload,
    given: Sequence[Any],
    sample: list[int],
    answers: dict[int, Tensor],
    check: Check,
    peer: Peer,
) -> float:
    """Seconds per target. A check on part of the sample comes first, and warms the peer up."""
    by_target = {item.target: item for item in given}

    def run(targets: list[int]) -> float:
        items = [by_target[target] for target in targets]
        start = default_timer()
        theirs = [each.cpu() for each in peer(work, items)]  # as ours are
        elapsed = default_timer() - start
        check([answers[target] for target in targets], theirs)
        return elapsed / len(targets)

    run(sample[:: max(1, len(sample) // 10)])
    return run(sample)
