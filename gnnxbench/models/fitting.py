"""The optimisation loop: Adam, with the weights chosen on validation data."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

from gnnxbench.core.errors import InputError
from gnnxbench.models.base import Architecture
from gnnxbench.models.batches import Batch, Whole
from gnnxbench.models.network import Parts
from gnnxbench.models.sparse import row_norm

CHECKS = 100  # on validation data, at most, spread evenly over the epochs
QUICK_CHECKS = 5
QUICK_SHARE = 5  # a quick training has this many times fewer epochs
MAX_GRADIENT_NORM = 2.0
# A validation loss under which, with no mistakes left, further training is not worth its time.
SETTLED = 0.02
CALIBRATION = 16  # training batches that give batch normalisation its test-time statistics

# For twins.
PATIENCE = 25  # checks in a row that meet `remove`, and improve neither the score nor the loss
# Where few kinds of edge exist, the initial weights decide which shares can be had. So a twin that
# misses by more than FAR starts anew.
ATTEMPTS, FAR = 3, 0.02
SETTLING = 50  # steps that the controller needs, which even a quick training takes
GATE_STEP = 0.12  # the first rate of W, times the mean L1 norm of the feature rows
GATE_RATE = 0.01  # the first rate of the gate's other weights
# Adam ignores the scale of λ, so the share swings by as much as a step moves it. Hence the rates
# fall to this fraction, and the momentum is short. Weight decay brings back saturated gates.
GATE_DECAY = 0.02
GATE_ADAM = {"betas": (0.5, 0.9), "weight_decay": 1e-5}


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
            from scipy.stats import mannwhitneyu  # The import is slow, and few datasets need it.

            active, inactive = (logits.diff()[y == label, 0].double().cpu() for label in (1, 0))
            wins = mannwhitneyu(active.numpy(), inactive.numpy()).statistic
            roc_auc = float(wins) / (len(active) * len(inactive))
        return Outcome(int((logits.argmax(dim=1) == y).sum()) / len(y), float(loss), roc_auc)


class Trainer:
    """One model and its optimiser, for a training of so many `epochs`."""

    def __init__(
        self,
        architecture: Architecture,
        model: nn.Module,
        objective: Objective,
        train: list[Batch],
        epochs: int,
    ) -> None:
        self.model, self.objective, self.train = model, objective, train
        encoder, self.gate, network = Parts.of(model)
        self.own_loss = partial(architecture.own_loss, network)
        self.own = [p for part in (encoder, network) if part is not None for p in part.parameters()]
        self.optimizer = torch.optim.Adam(
            self.own, lr=architecture.lr, weight_decay=architecture.weight_decay, fused=True
        )
        steps = epochs * len(train)
        cycles = architecture.schedule == "one_cycle"
        self.cycle = OneCycleLR(self.optimizer, architecture.lr, steps) if cycles else None
        self.norms = [each for each in network.head.modules() if isinstance(each, nn.BatchNorm1d)]
        if self.norms and min(len(batch.y) for batch in train) < 2:
            raise InputError(
                f"mlp={architecture.mlp} normalises over each batch, and one has a single item; "
                "raise batch_size, or set mlp=none"
            )
        self.decay, self.gate_optimizer = GATE_DECAY ** (1 / steps), None
        if self.gate is not None:
            # Adam moves each weight by about its rate, and so a logit by that times a row's norm.
            x = train[0].whole.x
            rate = GATE_STEP / (row_norm(x if encoder is None else encoder(x)) or 1.0)
            groups = [
                {"params": parameter, "lr": rate if name == "weight" else GATE_RATE, **GATE_ADAM}
                for name, parameter in self.gate.named_parameters()
            ]
            self.gate_optimizer = torch.optim.Adam(groups, fused=True)

    def loss(self, batch: Batch) -> Tensor:
        loss = self.objective.loss(batch.logits(self.model), batch.y) + self.own_loss()
        return loss if self.gate is None else loss + self.gate.penalty()

    def epoch(self) -> None:
        self.model.train()
        for i in torch.randperm(len(self.train)).tolist():
            self.loss(self.train[i]).backward()
            torch.nn.utils.clip_grad_norm_(self.own, MAX_GRADIENT_NORM, foreach=True)
            self.optimizer.step()
            self.optimizer.zero_grad()
            if self.cycle:
                self.cycle.step()
            if self.gate_optimizer:
                self.gate_optimizer.step()
                self.gate_optimizer.zero_grad()
                for group in self.gate_optimizer.param_groups:
                    group["lr"] *= self.decay

    @torch.no_grad()
    def calibrate(self) -> None:
        """Measure what batch normalisation meets at test time.

        Its running means trail the weights, and have seen sampled gates and dropout.
        """
        self.model.eval()
        for norm in self.norms:
            norm.reset_running_stats()
            norm.train().momentum = None  # an even mean over the batches
        for batch in self.train[:CALIBRATION] if self.norms else ():
            batch.logits(self.model)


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
    miss: Callable[[nn.Module], float] | None,
    *,
    quick: bool,
) -> nn.Module:
    """The model with the best validation accuracy or ROC-AUC, and among those the least loss.

    Before either comes the least `miss`, which says how far a twin is from its `remove`. With
    `keep=last`, only the last epoch of each start is looked at.
    """
    epochs, checks = architecture.epochs, CHECKS
    if quick and miss is None:
        epochs, checks = -(-epochs // QUICK_SHARE), QUICK_CHECKS
    elif quick:
        epochs = min(epochs, -(-max(epochs * len(train) // QUICK_SHARE, SETTLING) // len(train)))
    interval = epochs if architecture.keep == "last" else -(-epochs // checks)
    best, least_miss, best_score = None, torch.inf, (0.0, -torch.inf)
    for start in range(1 if quick else max(architecture.starts, ATTEMPTS)):
        if start >= architecture.starts and not FAR < least_miss < torch.inf:
            break
        trainer = Trainer(architecture, build(), objective, train, epochs)
        stale, least_loss = 0, torch.inf
        for remaining in reversed(range(epochs)):
            trainer.epoch()
            if remaining % interval or (missed := miss(trainer.model) if miss else 0) > least_miss:
                continue
            trainer.calibrate()
            accuracy, loss, roc_auc = objective.evaluate(trainer.model, val)
            score = accuracy if roc_auc is None else roc_auc, -loss
            if loss < torch.inf and (missed < least_miss or score > best_score):
                best, least_miss, best_score, stale = deepcopy(trainer.model), missed, score, 0
                if not missed and accuracy == 1 and loss < SETTLED:
                    return best
            elif trainer.gate is not None and not missed:
                stale = 0 if loss < least_loss else stale + 1
                if stale == PATIENCE:
                    break
            if not missed:
                least_loss = min(least_loss, loss)
    if best is None:
        raise InputError("training gave no finite loss; lower `lr`, or check the features for NaN")
    return best
