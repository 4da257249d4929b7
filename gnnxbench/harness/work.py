"""The work of one cell: fit, explain and score, each timed or not as a board needs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any, NamedTuple
from weakref import WeakSet

from gnnxbench.core.explanations import Explanations
from gnnxbench.datasets.base import Dataset
from gnnxbench.explainers.base import Explainer
from gnnxbench.explainers.learned import Learned
from gnnxbench.harness import machine
from gnnxbench.harness.bound import Bound
from gnnxbench.harness.cell import Choice, Environment, Explained, Packed, Result, Scores, digest
from gnnxbench.harness.exhibits import exhibits
from gnnxbench.harness.jobs import Setback, attempt
from gnnxbench.harness.store import Exhibits
from gnnxbench.harness.subjects import Subject
from gnnxbench.harness.tensors import from_files, to_files
from gnnxbench.metrics.base import Metric, Rerun

# The explainers that have paid, in this process, for what only a first call costs.
_warm: set[tuple[str, str, str, str]] = set()
_indexed: WeakSet[Bound] = WeakSet()


class Outcome(NamedTuple):
    result: Result
    environment: Environment
    packed: Packed | None = None
    exhibits: Exhibits | None = None
    unscored: tuple[tuple[Choice, Setback], ...] = ()  # the metrics that raised


@dataclass(frozen=True, kw_only=True)
class Work:
    name: str
    explainer: Explainer | None  # None for the ground truth
    code: str | None  # of the model and the explainer
    metrics: list[tuple[Choice, Metric]]
    targets: list[int]
    seed: int
    device: str
    fit_seconds: float = 0.0  # spent before, on training the gates that it reads
    cost_limit: float | None = None
    stored: tuple[Result, Packed] | None = None  # what an earlier run explained
    with_exhibits: bool = False

    def __call__(self, dataset: Dataset, subject: Subject) -> Outcome | Setback:
        bound, explainer = subject.bound(dataset, self.device), self.explainer
        if explainer:
            explainer.check(bound.binding)
        if bound not in _indexed:  # or the first explainer would be timed with indexing the graph
            bound.predict(self.targets[:1])
            _indexed.add(bound)
        if explainer and explainer.model_level:
            return Outcome(self._prototypes(bound, dataset, subject), machine.environment())
        if self.stored:
            result, packed = self.stored[0], None
            found = from_files(self.stored[1], result)
            if explainer and any(isinstance(metric, Rerun) for _, metric in self.metrics):
                explainer = self._fitted(bound, explainer, dataset)[0]
        else:
            cost = explainer and explainer.cost(bound.binding, bound.binding.targets(self.targets))
            if cost and self.cost_limit and cost > self.cost_limit:
                return Setback("skipped", self._too_costly(cost))
            explainer, found, result = self._explain(bound, dataset, costly=cost is not None)
            packed = to_files(found)
            fields, scores = map(digest, packed)
            explained = Explained(task=found.task, fields=fields, scores=scores, code=self.code)
            result = result.model_copy(update={"explained": explained})
        score = partial(self._score, bound, found, explainer)
        setbacks: dict[str, Setback] = {}
        if isinstance(scored := attempt(score, self.metrics), Setback):
            # One metric's fault must cost neither the explanations nor the other metrics.
            tried = {one[0].key: attempt(score, [one]) for one in self.metrics}
            setbacks = {key: one for key, one in tried.items() if isinstance(one, Setback)}
            scored = score([one for one in self.metrics if one[0].key not in setbacks])
        unscored = []
        for choice, _ in self.metrics:
            if (setback := setbacks.get(choice.key)) and setback.status == "unsupported":
                scored["inapplicable"].append(choice.spec)
            elif setback:
                unscored.append((choice, setback))
        shown = exhibits(bound, found) if self.with_exhibits else None
        result = result.model_copy(update=scored)
        return Outcome(result, machine.environment(), packed, shown, tuple(unscored))

    def _too_costly(self, cost: float) -> str:
        return (
            f"it would compute about {cost:.0e} activations, and `all` stops at "
            f"{self.cost_limit:.0e}. To run it anyway, name it: --explainer {self.name}"
        )

    def _fitted(self, bound: Bound, explainer: Explainer, dataset: Dataset) -> tuple[Any, float]:
        if not isinstance(explainer, Learned) or explainer.weights is not None:
            return explainer, self.fit_seconds
        examples = dataset.train if explainer.model_level else dataset.candidates
        fit = partial(bound.fit, explainer, examples, seed=self.seed)
        fitted, cost = machine.measure(fit, self.device)
        return fitted, cost.seconds

    def _explain(
        self, bound: Bound, dataset: Dataset, costly: bool
    ) -> tuple[Explainer | None, Explanations, Result]:
        explainer, fit_seconds = None, 0.0
        explain: Callable[[list[int]], Explanations] = bound.truth
        if self.explainer:
            explainer, fit_seconds = self._fitted(bound, self.explainer, dataset)
            explain = partial(bound.explain, explainer, seed=self.seed)
        # A search takes so long that a first call's costs do not show.
        key = self.name, type(explainer).__qualname__, bound.engine, self.device
        if not costly and key not in _warm:
            explain(self.targets[:1])
            _warm.add(key)
        found, cost = machine.measure(partial(explain, self.targets), self.device)
        result = _unscored(
            bound,
            seconds=cost.seconds,
            fit_seconds=fit_seconds,
            peak_bytes=cost.peak_bytes,
            constant_targets=int(found.constant.sum()),
            non_finite_targets=int((~found.finite).sum()),
        )
        return explainer, found, result

    def _score(
        self,
        bound: Bound,
        found: Explanations,
        explainer: Explainer | None,
        metrics: list[tuple[Choice, Metric]],
    ) -> dict[str, Any]:
        applying = {
            choice.key: metric
            for choice, metric in metrics
            if (explainer or not isinstance(metric, Rerun)) and bound.applies(metric)
        }
        scores = []
        if applying:
            table, curves = bound.measure(found, applying, seed=self.seed, explainer=explainer)
            scores = [
                Scores(
                    metric=choice,
                    higher_is_better=metric.higher_is_better,
                    best=metric.best,
                    worst=metric.worst,
                    pooled=metric.pooled,
                    values=[one if isfinite(one) else None for one in table[choice.key].tolist()],
                    curve=_finite(curves.get(choice.key)),
                )
                for choice, metric in metrics
                if choice.key in applying
            ]
        left_out = [choice.spec for choice, _ in metrics if choice.key not in applying]
        return {"scores": scores, "inapplicable": left_out}

    def _prototypes(self, bound: Bound, dataset: Dataset, subject: Subject) -> Result:
        from gnnxbench.harness import prototypes  # it imports much of scikit-learn

        assert self.explainer
        fitted, seconds = self._fitted(bound, self.explainer, dataset)
        retrain = partial(subject.recipe.variant, dataset) if subject.recipe else None
        found, overall = prototypes.evaluate(fitted, bound, dataset, retrain, self.seed)
        return _unscored(bound, fit_seconds=seconds, prototypes=found, overall=overall)


def _unscored(bound: Bound, **measured: Any) -> Result:
    nothing = dict.fromkeys(("seconds", "peak_bytes", "constant_targets", "non_finite_targets"), 0)
    engine = {"engine": bound.engine, "engine_reason": bound.engine_reason}
    return Result.model_validate(nothing | engine | {"scores": [], "inapplicable": []} | measured)


def _finite(curve: list[float] | None) -> list[float] | None:
    return curve if curve and all(map(isfinite, curve)) else None
