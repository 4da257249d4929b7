"""The optimisation loop: Adam, with the weights chosen on validation data."""

from collections.abc import Callable
from copy import deepcopy

import torch
import torch.nn.functional as F

from gnnxbench.core.errors import InputError
from gnnxbench.models.base import Architecture
from gnnxbench.models.batches import Batch
from gnnxbench.models.network import Network

CHECKS = 100  # on validation data, at most, spread evenly over the epochs
QUICK_CHECKS = 5
QUICK_SHARE = 5  # a quick training has this many times fewer epochs
MAX_GRADIENT_NORM = 2.0
# A validation loss under which, with no mistakes left, further training is not worth its time.
SETTLED = 0.02


@torch.no_grad()
def evaluate(network: Network, batch: Batch) -> tuple[float, float]:
    """The accuracy and the loss."""
    logits = batch.logits(network.eval())
    correct = int((logits.argmax(dim=1) == batch.y).sum())
    return correct / len(batch.y), float(F.cross_entropy(logits, batch.y))


def fit(
    architecture: Architecture,
    build: Callable[[], Network],
    train: list[Batch],
    val: Batch,
    *,
    quick: bool,
) -> Network:
    """The network with the best validation accuracy, and among those the least loss."""
    epochs = -(-architecture.epochs // QUICK_SHARE) if quick else architecture.epochs
    interval = -(-epochs // (QUICK_CHECKS if quick else CHECKS))
    best, best_score = None, (0.0, -torch.inf)
    for _ in range(1 if quick else architecture.starts):
        network = build()
        optimizer = torch.optim.Adam(
            network.parameters(),
            lr=architecture.lr,
            weight_decay=architecture.weight_decay,
            fused=True,
        )
        for remaining in reversed(range(epochs)):
            _epoch(network, optimizer, train)
            if remaining % interval:
                continue
            accuracy, loss = evaluate(network, val)
            if loss < torch.inf and (accuracy, -loss) > best_score:
                best, best_score = deepcopy(network), (accuracy, -loss)
                if accuracy == 1 and loss < SETTLED:
                    return best
    if best is None:
        raise InputError("training gave no finite loss; lower `lr`, or check the features for NaN")
    return best


def _epoch(network: Network, optimizer: torch.optim.Optimizer, train: list[Batch]) -> None:
    network.train()
    for i in torch.randperm(len(train)).tolist():
        F.cross_entropy(train[i].logits(network), train[i].y).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
