"""Time, peak memory and quality of every registered explainer and metric."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from asv_runner.benchmarks.mark import SkipNotImplemented
from torch import nn

from gnnxbench import Gated, Unsupported, bind
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS

from .catalogue import NAMES, gates, learns, reruns, searches
from .measuring import DEVICES, Measured, require, tracked
from .tasks import FEATURES, MODELS, TASKS, Task

SEARCH_TARGETS = {"nodes": 8, "graphs": 1}

QUALITY = "1 - score"  # lower is better, as asv takes it
VALUE = "mean score"  # of fixed explanations, so that no direction is better


def _accepting(method: Any, task: Task) -> Any:
    """The first model that passes the method's `check`, bound."""
    for kind in MODELS:
        model = task.model(kind)
        bound = bind(_gated(method, task, model) if gates(method) else model, task.data)
        try:
            method.check(bound.binding)
        except Unsupported as error:
            refusal = str(error)
        else:
            return bound
    raise SkipNotImplemented(refusal)


def _gated(explainer: Any, task: Task, model: nn.Module) -> nn.Module:
    """A gate that has learned which inputs a frozen model can spare."""
    torch.manual_seed(0)
    gate = type(explainer)(maskedness=0.5).build(FEATURES).to(task.device)
    gated = Gated(gate, model.requires_grad_(False)).train()
    optimizer = torch.optim.Adam(gate.parameters(), lr=0.03)
    for _ in range(10):
        optimizer.zero_grad()
        (task.loss(gated) + gate.penalty()).backward()
        optimizer.step()
    return gated.eval()


def _explainer(name: str) -> Any:
    require(name, EXPLAINERS)
    return EXPLAINERS.create(name)


def _mean(bound: Any, found: Any, metric: Any) -> float:
    # Scores that are not finite get no value, which must not pass for a better mean.
    if not found.finite.all():
        raise ValueError("some explanations are not finite")
    return float(bound.score(found, [metric]).iloc[:, 0].mean())


class Bind(Measured):
    """Tracing and indexing, and then one explainer on each of the two engines."""

    param_names = ("engine", "task", "device")
    params = (["fused", "module"], TASKS, DEVICES)

    def prepare(self, engine: str, kind: str, device: str) -> Callable[[], Any]:
        task = Task(kind, device)
        model, targets = task.model("plain"), task.items
        return lambda: bind(model, task.data, fuse=engine == "fused").explain("gradients", targets)


class Explain(Measured):
    """A learned explainer is fitted beforehand."""

    param_names = ("explainer", "task", "device")
    params = (NAMES["explainers"], TASKS, DEVICES)

    def prepare(self, name: str, kind: str, device: str) -> Callable[[], Any]:
        explainer, task = _explainer(name), Task(kind, device)
        self.bound = _accepting(explainer, task)
        targets = task.items[: SEARCH_TARGETS[kind]] if searches(explainer) else task.items
        if learns(explainer):
            explainer = self.bound.fit(explainer, task.items)
        return partial(self.bound.explain, explainer, targets)

    @tracked(QUALITY)
    def track_fidelity(self, *params: str) -> float:
        return 1 - _mean(self.bound, self.call(), "integrated_fidelity:samples=16,steps=8")

    @tracked(QUALITY)
    def track_auroc(self, *params: str) -> float:
        return 1 - _mean(self.bound, self.call(), "auroc")


class Fit(Measured):
    """For the explainers that read gates, this is the training of the gate."""

    param_names = ("explainer", "task", "device")
    params = (NAMES["fitted"], TASKS, DEVICES)

    def prepare(self, name: str, kind: str, device: str) -> Callable[[], Any]:
        explainer, task = _explainer(name), Task(kind, device)
        if gates(explainer):
            return partial(_gated, explainer, task, task.model("plain"))
        return partial(_accepting(explainer, task).fit, explainer, task.items)


class Prototypes(Fit):
    """Model-level explainers, whose fit is their result."""

    params = (NAMES["model_level"], TASKS, DEVICES)

    @tracked(QUALITY)
    def track_probability(self, *params: str) -> float:
        return 1 - float(torch.tensor([each.probability for each in self.call().prototypes]).mean())


class Score(Measured):
    param_names = ("metric", "task", "device")
    params = (NAMES["metrics"], TASKS, DEVICES)

    def prepare(self, name: str, kind: str, device: str) -> Callable[[], Any]:
        require(name, METRICS)
        metric, task = METRICS.create(name), Task(kind, device)
        bound, targets = _accepting(metric, task), task.items
        if reruns(metric):
            found = bound.explain("gradients", targets)
        else:  # The truth with noise, which no change of an explainer moves.
            true = task.joined.node_mask.cpu()
            scores = true + 2 * torch.rand(len(true), generator=torch.Generator().manual_seed(0))
            rows = (scores.expand if kind == "nodes" else scores.view)(len(targets), -1)
            found = bound.from_scores(targets, node_scores=rows)
        return partial(_mean, bound, found, metric)

    @tracked(VALUE)
    def track_value(self, *params: str) -> float:
        return self.call()
