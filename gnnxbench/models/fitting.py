"""The optimisation loop: Adam, with the weights chosen on validation data."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from gnnxbench.core.errors import InputError
from gnnxbench.models.base import Architecture
from gnnxbench.models.batches import Batch, Whole
from gnnxbench.models.network import Parts

CHECKS = 100  # on validation data, at most, spread evenly over the epochs
QUICK_CHECKS = 5
QUICK_SHARE = 5  # a quick training has this many times fewer epochs
MAX_GRADIENT_NORM = 2.0
# A validation loss under which, with no mistakes left, further training is not worth its time.
SETTLED = 0.02
TOLERANCE = 0.01  # within which a share of removed gates meets `remove`
GATE_STEP = 0.02
BETAS = (0.5, 0.999)


class Outcome(NamedTuple):
    accuracy: float
    loss: float
    roc_auc: float | None


@dataclass(frozen=True)
class Objective:
    """Cross-entropy and accuracy, or with the `weights` of two classes, ROC-AUC."""

    weights: Tensor | None = None

    def loss(self, logits: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(logits, y, self.weights)

    @torch.no_grad()
    def evaluate(self, model: nn.Module, batches: list[Batch]) -> Outcome:
        logits = torch.cat([batch.logits(model.eval()) for batch in batches])
        y = torch.cat([batch.y for batch in batches])
        loss, roc_auc = self.loss(logits, y), None
        if self.weights is not None and loss.isfinite():
            roc_auc = float(roc_auc_score(y.cpu(), logits.diff().flatten().cpu()))
        return Outcome(int((logits.argmax(dim=1) == y).sum()) / len(y), float(loss), roc_auc)


class Trainer:
    """One model and its optimiser."""

    def __init__(
        self, architecture: Architecture, model: nn.Module, objective: Objective, train: list[Batch]
    ) -> None:
        self.model, self.objective, self.train = model, objective, train
        encoder, self.gate, network = Parts.of(model)
        self.own = [p for part in (encoder, network) if part is not None for p in part.parameters()]
        self.optimizer = torch.optim.Adam(
            self.own, lr=architecture.lr, weight_decay=architecture.weight_decay, fused=True
        )
        if self.gate is not None:
            x = train[0].whole.x if encoder is None else encoder(train[0].x).detach()
            size = (
                x.entries.values.abs().sum() / len(x)
                if not isinstance(x, Tensor)
                else x.abs().sum() / len(x)
            )
            self.optimizer.add_param_group(
                {
                    "params": self.gate.parameters(),
                    "lr": GATE_STEP / float(size),
                    "weight_decay": 0,
                    "betas": BETAS,
                }
            )

    def loss(self, batch: Batch) -> Tensor:
        loss = self.objective.loss(batch.logits(self.model), batch.y)
        return loss if self.gate is None else loss + self.gate.penalty()

    def epoch(self) -> None:
        self.model.train()
        for i in torch.randperm(len(self.train)).tolist():
            self.loss(self.train[i]).backward()
            torch.nn.utils.clip_grad_norm_(self.own, MAX_GRADIENT_NORM, foreach=True)
            self.optimizer.step()
            self.optimizer.zero_grad()


@torch.no_grad()
def final_gates(model: nn.Module, wholes: list[Whole]) -> Tensor:
    """The test-time gates of a twin, without those of self-loops."""
    encoder, gate, _ = Parts.of(model.eval())
    assert gate is not None
    found = []
    for x, edge_index in wholes:
        gates = gate(x if encoder is None else encoder(x), edge_index)
        found.append(gates[edge_index[0] != edge_index[1]] if gate.over == "edges" else gates)
    return torch.cat(found)


def fit(
    architecture: Architecture,
    build: Callable[[], nn.Module],
    objective: Objective,
    train: list[Batch],
    val: list[Batch],
    miss: Callable[[nn.Module], float],
    *,
    quick: bool,
) -> nn.Module:
    """The model with the best validation accuracy or ROC-AUC, and among those the least loss.

    Before either comes the least `miss`, which says how far a twin is from its `remove`.
    """
    epochs = -(-architecture.epochs // QUICK_SHARE) if quick else architecture.epochs
    interval = -(-epochs // (QUICK_CHECKS if quick else CHECKS))
    best, least_miss, best_score = None, torch.inf, (0.0, -torch.inf)
    for _ in range(1 if quick else architecture.starts):
        trainer = Trainer(architecture, build(), objective, train)
        for remaining in reversed(range(epochs)):
            trainer.epoch()
            if remaining % interval or (missed := miss(trainer.model)) > least_miss:
                continue
            accuracy, loss, roc_auc = objective.evaluate(trainer.model, val)
            score = accuracy if roc_auc is None else roc_auc, -loss
            if loss < torch.inf and (missed < least_miss or score > best_score):
                best, least_miss, best_score = deepcopy(trainer.model), missed, score
                if not missed and accuracy == 1 and loss < SETTLED:
                    return best
    if best is None:
        raise InputError("training gave no finite loss; lower `lr`, or check the features for NaN")
    return best
