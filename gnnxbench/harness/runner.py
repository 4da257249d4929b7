"""Run the cells of one dataset. Whatever goes wrong becomes a cell that says so."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import isfinite
from traceback import format_exception
from typing import Any

from gnnxbench.core.errors import InputError, Unsupported
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.explainers.base import Explainer
from gnnxbench.harness import machine
from gnnxbench.harness.bound import Bound
from gnnxbench.harness.cell import Cell, Result, Scores, Task, Weights
from gnnxbench.harness.plan import ALL, Named, Plan
from gnnxbench.metrics.base import Metric
from gnnxbench.models import MODELS
from gnnxbench.models.base import Architecture
from gnnxbench.models.training import Trained, train

# A `Cell` with the fields that are known so far.
Draft = Callable[..., Cell]


class Runner:
    def __init__(self, plan: Plan, files: Files, announce: Callable[[str], None]) -> None:
        self.plan, self.files, self.announce = plan, files, announce
        self.environment = machine.environment()

    def cells(self, source: Named[Source]) -> Iterator[Cell]:
        """Each cell of `source`, as it finishes."""
        plan = self.plan
        draft = partial(Cell, dataset=source.choice, environment=self.environment)
        self.announce(f"{source.spec}: loading")
        try:
            dataset = source.value.load(self.files)
            models, metrics = plan.models(dataset), plan.metrics(dataset)
            targets = plan.targets(dataset)
        except Exception as error:
            names = (None if spec == ALL else MODELS.describe(spec) for spec in plan.model_specs)
            for name, seed in product(dict.fromkeys(names), plan.seeds):
                yield from self._stopped(partial(draft, model=name, seed=seed), plan.devices, error)
            return

        for model, seed in product(models, plan.seeds):
            task = Task(
                data_hash=dataset.digest,
                target_ids=targets,
                model_options=model.choice.options,
                quick=plan.quick,
            )
            seeded = partial(draft, model=model.spec, seed=seed, task=task)
            where = f"{source.spec}, {model.spec}" + (f", seed {seed}" if plan.seeds[1:] else "")
            self.announce(f"{where}: training")
            try:
                trained = self._train(model.value, dataset, seed)
                seeded = partial(seeded, weights=_weights(trained))
            except Exception as error:
                yield from self._stopped(seeded, plan.devices, error)
                continue

            for device in plan.devices:
                try:
                    bound = Bound(trained.module.to(device), trained.data)
                except Exception as error:
                    yield from self._stopped(seeded, [device], error)
                    continue
                for explainer in plan.explainers:
                    self.announce(f"{where}: {explainer.spec}")
                    try:
                        result = _result(bound, explainer.value, metrics, targets, seed, device)
                        outcome = {"status": "ok", "result": result}
                    except Exception as error:
                        outcome = _setback(error)
                    yield seeded(explainer=explainer.choice, device=device, **outcome)

    def _train(self, architecture: Architecture, dataset: Dataset, seed: int) -> Trained:
        # Once for all devices, so that they explain the same weights.
        return train(
            architecture,
            dataset.data,
            train=dataset.train,
            val=dataset.val,
            test=dataset.test,
            classes=dataset.classes,
            digest=dataset.digest,
            seed=seed,
            cache=self.files.cache,
            quick=self.plan.quick,
            device="cuda" if "cuda" in self.plan.devices else "cpu",
        )

    def _stopped(self, draft: Draft, devices: Sequence[str], error: Exception) -> Iterator[Cell]:
        outcome = _setback(error)
        for device, explainer in product(devices, self.plan.explainers):
            yield draft(explainer=explainer.choice, device=device, **outcome)


def _weights(trained: Trained) -> Weights:
    return Weights(
        hash=trained.digest,
        accuracy=trained.accuracy,
        majority_accuracy=trained.majority,
        features=trained.features,
    )


def _setback(error: Exception) -> dict[str, Any]:
    if isinstance(error, Missing):
        return {"status": "skipped", "reason": str(error)}
    if isinstance(error, Unsupported):
        return {"status": "unsupported", "reason": str(error)}
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return {"status": "failed", "reason": reason, "traceback": "".join(format_exception(error))}


def _result(
    bound: Bound,
    explainer: Explainer,
    metrics: Sequence[Named[Metric]],
    targets: list[int],
    seed: int,
    device: str,
) -> Result:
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
