"""Run the cells of one dataset. Whatever goes wrong becomes a cell that says so."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import isfinite
from traceback import format_exception
from typing import Any, NamedTuple

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.explainers.base import Explainer
from gnnxbench.harness import machine
from gnnxbench.harness.bound import Bound
from gnnxbench.harness.cell import Cell, Result, Scores, Task, Weights
from gnnxbench.harness.code import code_hash
from gnnxbench.harness.plan import ALL, Lineup, Named, Plan
from gnnxbench.harness.store import Store
from gnnxbench.metrics.base import Metric
from gnnxbench.models import MODELS
from gnnxbench.models.base import Architecture
from gnnxbench.models.gating import Gating
from gnnxbench.models.training import Trained, train

# A `Cell` with the fields that are known so far.
Draft = Callable[..., Cell]


class Done(NamedTuple):
    cell: Cell
    resumed: bool = False  # an earlier run did the work


class _Sitting(NamedTuple):
    """One model, or one twin, with all that its explainers share."""

    model: Named[Architecture]
    lineup: Lineup
    targets: list[int]
    metrics: list[Named[Metric]]
    seed: int


class Runner:
    def __init__(
        self, plan: Plan, files: Files, store: Store, announce: Callable[[str], None]
    ) -> None:
        self.plan, self.files, self.store, self.announce = plan, files, store, announce
        self.environment = machine.environment()

    def cells(self, source: Named[Source]) -> Iterator[Done]:
        """Each cell of `source`, once it is in the store."""
        for done in self._cells(source):
            if not done.resumed:
                self.store.put(done.cell)
            yield done

    def _cells(self, source: Named[Source]) -> Iterator[Done]:
        plan = self.plan
        draft = partial(Cell, dataset=source.choice, environment=self.environment)
        self.announce(f"{source.spec}: loading")
        try:
            dataset = source.value.load(self.files)
            models = plan.models(dataset)
            sizes = {
                twin: (plan.targets(dataset, twin=twin), plan.metrics(dataset, twin=twin))
                for twin in (False, True)
            }
        except Exception as error:
            for (name, explainers), seed in product(self._unloaded(), plan.seeds):
                stopped = partial(draft, model=name, seed=seed)
                yield from _stopped(stopped, explainers, plan.devices, error)
            return

        for model, lineup, seed in product(models, plan.lineups, plan.seeds):
            sitting = _Sitting(model, lineup, *sizes[lineup.gate is not None], seed)
            name = lineup.name(model.spec)
            task = Task(
                data_hash=dataset.digest,
                target_ids=sitting.targets,
                model_options=model.choice.options,
                gate_options=lineup.gate.choice.options if lineup.gate else None,
                quick=plan.quick,
            )
            where = f"{source.spec}, {name}" + (f", seed {seed}" if plan.seeds[1:] else "")
            seeded = partial(draft, model=name, seed=seed, task=task)
            yield from self._sit(sitting, dataset, seeded, where)

    def _unloaded(self) -> Iterator[tuple[str | None, list[Named[Explainer]]]]:
        """The models, with their explainers, that can be named without the dataset."""
        plan = self.plan
        names = (None if spec == ALL else MODELS.describe(spec) for spec in plan.model_specs)
        for name in dict.fromkeys(names):
            if name is None:
                yield None, plan.explainers
            else:
                yield from ((lineup.name(name), lineup.explainers) for lineup in plan.lineups)

    def _sit(self, sitting: _Sitting, dataset: Dataset, draft: Draft, where: str) -> Iterator[Done]:
        explainers = sitting.lineup.explainers
        self.announce(f"{where}: training")
        try:
            trained = self._train(sitting, dataset)
            draft = partial(draft, weights=_weights(trained))
        except Exception as error:
            yield from _stopped(draft, explainers, self.plan.devices, error)
            return

        for device in self.plan.devices:
            due = []
            for explainer in explainers:
                code = {
                    metric.choice.key: code_hash(sitting.model.value, explainer.value, metric.value)
                    for metric in sitting.metrics
                }
                attempt = partial(draft, explainer=explainer.choice, device=device, code=code)
                settled = (
                    self.store.settled(attempt(status="skipped")) if all(code.values()) else []
                )
                if stored := next(
                    (one for one in settled if code.items() <= one.code.items()), None
                ):
                    self.store.overtake(stored)
                    yield Done(stored, resumed=True)
                else:
                    due.append((explainer, attempt))
            if not due:
                continue
            try:
                bound = Bound(trained.module.to(device), trained.data)
            except Exception as error:
                yield from (Done(attempt(**_setback(error))) for _, attempt in due)
                continue
            for explainer, attempt in due:
                self.announce(f"{where}: {explainer.spec}")
                fit_seconds = trained.seconds if isinstance(explainer.value, Gating) else 0.0
                try:
                    result = _result(bound, explainer.value, sitting, device, fit_seconds)
                    outcome = {"status": "ok", "result": result}
                except Exception as error:
                    outcome = _setback(error)
                yield Done(attempt(**outcome))

    def _train(self, sitting: _Sitting, dataset: Dataset) -> Trained:
        # Once for all devices, so that they explain the same weights.
        gate = sitting.lineup.gate
        return train(
            sitting.model.value,
            dataset.data,
            train=dataset.train,
            val=dataset.val,
            test=dataset.test,
            classes=dataset.classes,
            imbalanced=dataset.imbalanced,
            digest=dataset.digest,
            seed=sitting.seed,
            cache=self.files.cache,
            quick=self.plan.quick,
            device="cuda" if "cuda" in self.plan.devices else "cpu",
            gating=gate.value if gate else None,
        )


def _stopped(
    draft: Draft, explainers: Sequence[Named[Explainer]], devices: Sequence[str], error: Exception
) -> Iterator[Done]:
    outcome = _setback(error)
    for device, explainer in product(devices, explainers):
        yield Done(draft(explainer=explainer.choice, device=device, **outcome))


def _weights(trained: Trained) -> Weights:
    return Weights(
        hash=trained.digest,
        accuracy=trained.accuracy,
        majority_accuracy=trained.majority,
        roc_auc=trained.roc_auc,
        features=trained.features,
        removed=trained.removed,
        collapsed=trained.collapsed,
    )


def _setback(error: Exception) -> dict[str, Any]:
    if isinstance(error, Missing):
        return {"status": "skipped", "reason": str(error)}
    if isinstance(error, Unsupported):
        return {"status": "unsupported", "reason": str(error)}
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return {"status": "failed", "reason": reason, "traceback": "".join(format_exception(error))}


def _result(
    bound: Bound, explainer: Explainer, sitting: _Sitting, device: str, fit_seconds: float
) -> Result:
    targets, metrics, seed = sitting.targets, sitting.metrics, sitting.seed
    # What is paid only once, by whichever explainer comes first, is paid here, untimed.
    bound.explain(explainer, targets[:1], seed=seed)
    found, cost = machine.measure(lambda: bound.explain(explainer, targets, seed=seed), device)

    applying = {metric.choice.key: metric for metric in metrics if bound.applies(metric.value)}
    columns = {key: metric.value for key, metric in applying.items()}
    table = bound.score(found, columns, seed=seed) if columns else {}
    return Result(
        engine=bound.engine,
        engine_reason=bound.engine_reason,
        seconds=cost.seconds,
        fit_seconds=fit_seconds,
        peak_bytes=cost.peak_bytes,
        constant_targets=int(found.constant.sum()),
        non_finite_targets=int((~found.finite).sum()),
        scores=[
            Scores(
                metric=metric.choice,
                higher_is_better=metric.value.higher_is_better,
                best=metric.value.best,
                values=[value if isfinite(value) else None for value in table[key].tolist()],
            )
            for key, metric in applying.items()
        ],
        inapplicable=[metric.spec for metric in metrics if metric not in applying.values()],
    )
