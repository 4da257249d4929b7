"""From a plan to its cells. Whatever goes wrong becomes a cell that says so."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple
from uuid import uuid4

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.datasets.own import for_training
from gnnxbench.datasets.own.names import listed
from gnnxbench.engine.reading import TRUTH as TRUTH_KEYS
from gnnxbench.harness import machine
from gnnxbench.harness.axes import ALL, Named, label
from gnnxbench.harness.cell import TRUTH, Cell, Choice, Task, Weights
from gnnxbench.harness.code import code_hash, fingerprint
from gnnxbench.harness.jobs import Finished, Job, Parcel, Pool, Refusal, Setback, attempt
from gnnxbench.harness.own import MODEL, OwnModel
from gnnxbench.harness.plan import Lineup, Model, Plan
from gnnxbench.harness.schedule import Ended, Step, drive
from gnnxbench.harness.store import Store, write_atomically
from gnnxbench.harness.subjects import Examined, Recipe, Subject, examine, weights_of
from gnnxbench.harness.work import Work
from gnnxbench.metrics.base import Metric
from gnnxbench.models.gating import Gating
from gnnxbench.models.training import Untrained

# A `Cell` with the fields that are known so far.
Draft = Callable[..., Cell]
# An explainer, or without one the ground truth.
Entrant = Named[Any]


class Done(NamedTuple):
    cell: Cell
    resumed: bool = False  # an earlier run did the work


Events = Iterator[Done | Step]


@dataclass(frozen=True)
class _Table:
    """One model, or one twin, with all that its seeds share."""

    where: str
    draft: Draft
    dataset: Parcel[Dataset]
    model: Named[Model]
    lineup: Lineup
    entrants: list[Entrant]
    metrics: list[Named[Metric]]
    task: Task | None = None  # on a user's data, it waits for the model's predictions


class _Ready(NamedTuple):
    subject: Parcel[Subject]
    weights: Weights
    seconds: float = 0.0  # that training took


class Runner:
    def __init__(
        self, plan: Plan, files: Files, store: Store, pool: Pool, announce: Callable[[str], None]
    ) -> None:
        self.plan, self.files, self.store = plan, files, store
        self.pool, self.announce = pool, announce
        # Models are trained once for all devices, so that those explain the same weights.
        self.device = "cuda" if "cuda" in plan.devices else "cpu"
        self._budget = {"memory": plan.memory} if plan.memory else {}
        self._exhibited: set[str] = set()

    def run(self) -> Iterator[Done | Named[Source]]:
        """Each cell once it is in the store, and each dataset once all its cells are."""
        sources = self.plan.datasets
        for event in drive([self._dataset(one) for one in sources], self.pool, self.announce):
            yield sources[event.chain] if isinstance(event, Ended) else event

    def _dataset(self, source: Named[Source]) -> Events:
        plan = self.plan
        draft = partial(Cell, dataset=source.choice, environment=machine.environment())
        self.announce(f"{source.spec}: loading")
        try:
            dataset = source.value.load(self.files)
            models = plan.models(dataset)
            metrics = {twin: plan.metrics(dataset, twin=twin) for twin in (False, True)}
            truth = [Named(TRUTH, None)] * _has_truth(dataset)
        except Exception as error:
            missing = isinstance(error, Missing)
            # Rows under a mistyped path or column would stay on the board for good.
            mistaken = isinstance(error, InputError) and not (missing or source.value.by_default)
            if mistaken and len(plan.datasets) == 1:
                raise
            setback = Setback("skipped", str(error)) if missing else Setback.of(error)
            for name, entrants in self._unloaded():
                yield from self._stopped(partial(draft, model=name), entrants, plan.seeds, setback)
            return
        parcel = Parcel(dataset)
        # Users' data is converted for our models. Theirs get it as it is.
        for_ours = cache(lambda: attempt(lambda: Parcel(for_training(dataset))))
        for model in models:
            read = parcel if isinstance(model.value, OwnModel) or not dataset.own else for_ours()
            for lineup in plan.lineups_of(model):
                name = lineup.name(model.spec)
                if isinstance(read, Setback):
                    stopped = partial(draft, model=name)
                    yield from self._stopped(stopped, lineup.explainers, plan.seeds, read)
                    continue
                shared = partial(draft, model=name), read, model, lineup
                rows = lineup.explainers + truth, metrics[lineup.gate is not None]
                yield from self._table(_Table(f"{source.spec}, {name}", *shared, *rows))

    def _unloaded(self) -> Iterator[tuple[str | None, Sequence[Entrant]]]:
        """The models, with their explainers, that can be named without the dataset."""
        plan = self.plan
        for name, spec in {label(MODEL, spec): spec for spec in plan.model_specs}.items():
            if name == ALL:
                yield None, plan.explainers
            else:
                yield from ((one.name(name), one.explainers) for one in plan.lineups_of(spec))

    def _table(self, table: _Table) -> Events:
        dataset, model, seeds = table.dataset.value, table.model.value, self.plan.seeds
        if isinstance(model, OwnModel):
            subject = Subject(model.module, options=model.recorded | self._budget)
            yield from self._examine(table, Parcel(subject))
        elif dataset.own:
            # The first seed's predictions choose the targets of all.
            yield from self._train(table, seeds, lambda ready: self._examine(table, ready.subject))
        else:
            yield from self._seeds(self._with_task(table, None))

    def _examine(self, table: _Table, subject: Parcel[Subject]) -> Events:
        plan, model = self.plan, table.model.value

        def examined(finished: Finished) -> Events:
            found: Examined | Setback = finished.value
            if isinstance(found, Setback):
                alone = len(plan.datasets) == len(plan.model_specs) == 1
                if isinstance(found, Refusal) and isinstance(model, OwnModel) and alone:
                    raise InputError(". Note that ".join([found.reason, *_assumed(table)]))
                yield from self._stop(table, plan.seeds, found)
                return
            known = self._with_task(table, found.predicted if table.dataset.value.own else None)
            if not isinstance(model, OwnModel):
                yield from self._seeds(known)
                return
            # Less its file, in which any edit would then start another table.
            identity = fingerprint(model.module, files=False) or fingerprint(
                dict(model.module.state_dict())
            )
            facts = {key: value for key, value in found._asdict().items() if key != "predicted"}
            ready = _Ready(subject, Weights(hash=identity or "", features="given", **facts))
            for seed in plan.seeds:
                yield from self._sit(known, seed, ready)

        job = Job(partial(examine, device=self.device), (table.dataset, subject))
        yield Step(f"{table.where}: predicting", job, examined)

    def _with_task(self, table: _Table, predicted: list[int] | None) -> _Table:
        dataset, gate = table.dataset.value, table.lineup.gate
        targets = self.plan.targets(dataset, twin=gate is not None, predicted=predicted)
        task = Task(
            data_hash=dataset.digest,
            target_ids=targets,
            model_options=table.model.choice.options,
            gate_options=gate.choice.options if gate else None,
            quick=self.plan.quick,
            target_names=[dataset.ids[target] for target in targets] if dataset.ids else None,
            notes=[*dataset.notes, *_assumed(table)],
        )
        return replace(table, task=task)

    def _seeds(self, table: _Table) -> Events:
        for seed in self.plan.seeds:
            yield from self._train(table, [seed], partial(self._sit, table, seed))

    def _train(
        self, table: _Table, seeds: Sequence[int], then: Callable[[_Ready], Events]
    ) -> Events:
        """Go on with the model of the first of `seeds`. If there is none, they all stop."""
        dataset, model, gate = table.dataset.value, table.model, table.lineup.gate
        assert not isinstance(model.value, OwnModel)
        ours = type(model.value).__module__.startswith("gnnxbench.")
        recipe = Recipe(
            architecture=model.value,
            gating=gate.value if gate else None,
            digest=dataset.digest + ("" if ours else model.fingerprint or _THIS_PROCESS),
            seed=seeds[0],
            quick=self.plan.quick,
            device=self.device,
            cache=self.files.cache,
        )
        sent = replace(recipe, cache=None) if self.pool.remote else recipe

        def load() -> _Ready | None:
            try:
                trained = recipe.load(dataset)
            except Untrained:
                return None
            data = None if trained.data is dataset.data else trained.data
            subject = Subject(trained.module, data, self._budget, sent)
            return _Ready(Parcel(subject), weights_of(trained), trained.seconds)

        def go_on(ready: _Ready | Setback | None) -> Events:
            if isinstance(ready, _Ready):
                return then(ready)
            lost = Setback("failed", f"the trained model is gone from {self.files.cache}")
            return self._stop(table, seeds, ready or lost)

        def trained(finished: Finished) -> Events:
            if isinstance(finished.value, Setback):
                return go_on(finished.value)
            for name, content in finished.value.items():
                (self.files.cache / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self.files.cache / name, content)
            return go_on(attempt(load))

        if ready := attempt(load):
            yield from go_on(ready)
        else:
            job = Job(sent.store, (table.dataset,), limited=False)
            yield Step(f"{self._where(table, seeds[0])}: training", job, trained)

    def _sit(self, table: _Table, seed: int, ready: _Ready) -> Events:
        draft = partial(table.draft, task=table.task, seed=seed, weights=ready.weights)
        for device, entrant in product(self.plan.devices, table.entrants):
            parts = table.model.fingerprint, entrant.fingerprint
            code = {one.choice.key: code_hash(*parts, one.fingerprint) for one in table.metrics}
            cell = partial(draft, **_named(entrant), device=device, code=code)
            yield self._cell(table, ready, entrant, cell)

    def _cell(self, table: _Table, ready: _Ready, entrant: Entrant, draft: Draft) -> Done | Step:
        store, asked = self.store, draft(status="skipped")
        code = code_hash(table.model.fingerprint, entrant.fingerprint)
        due, before, packed = table.metrics, None, None
        for cell in store.settled(asked):
            lacking = [one for one in table.metrics if not _covers(cell, asked, one.choice)]
            if not lacking:
                store.overtake(cell)
                return Done(cell, resumed=True)
            explained = cell.result and cell.result.explained
            if code and explained and explained.code == code and (packed := store.packed(cell)):
                due, before = lacking, cell

        assert table.task
        if (setting := asked.setting) not in self._exhibited and store.exhibits(asked):
            self._exhibited.add(setting)
        work = Work(
            name=entrant.spec,
            explainer=entrant.value,
            code=code,
            metrics=[(one.choice, one.value) for one in due],
            targets=table.task.target_ids,
            seed=asked.seed,
            device=asked.device,
            fit_seconds=ready.seconds if isinstance(entrant.value, Gating) else 0.0,
            cost_limit=self.plan.cost_limit(entrant),
            stored=(before.result, packed) if before and before.result and packed else None,
            with_exhibits=setting not in self._exhibited,
        )

        def finish(finished: Finished) -> Events:
            if isinstance(finished.value, Setback):
                yield Done(store.put(draft(**finished.value._asdict())))
                return
            result, environment, files, exhibits, unscored = finished.value
            if before:  # its timings stay, and so does where they were taken
                environment = before.environment
            else:
                result = result.model_copy(update={"shared_machine": finished.shared_machine})
            failed = {metric.key for metric, _ in unscored}
            covered = {key: one for key, one in asked.code.items() if key not in failed}
            cell = draft(status="ok", result=result, environment=environment, code=covered)
            cell = store.put(cell, files, exhibits)
            if unscored:
                reason = "; ".join(f"the metric {one.spec}: {why.reason}" for one, why in unscored)
                trace = unscored[0][1].traceback
                cell = store.put(draft(status="failed", reason=reason, traceback=trace))
            yield Done(cell)

        job = Job(work, (table.dataset, ready.subject))
        return Step(f"{self._where(table, asked.seed)}: {entrant.spec}", job, finish)

    def _where(self, table: _Table, seed: int) -> str:
        return table.where + (f", seed {seed}" if self.plan.seeds[1:] else "")

    def _stop(self, table: _Table, seeds: Sequence[int], setback: Setback) -> Events:
        draft = partial(table.draft, task=table.task)
        return self._stopped(draft, table.lineup.explainers, seeds, setback)

    def _stopped(
        self, draft: Draft, entrants: Sequence[Entrant], seeds: Sequence[int], setback: Setback
    ) -> Events:
        for seed, device, entrant in product(seeds, self.plan.devices, entrants):
            cell = draft(**_named(entrant), seed=seed, device=device, **setback._asdict())
            yield Done(self.store.put(cell))


# Stands for code that has no hash, so that no other process takes its weights from the cache.
_THIS_PROCESS = uuid4().hex


def _assumed(table: _Table) -> list[str]:
    """A user's model was trained on columns and classes in an order that a table does not tell."""
    dataset, model = table.dataset.value, table.model.value
    if not (isinstance(model, OwnModel) and dataset.own):
        return []
    features, classes = dataset.feature_names, dataset.class_names or []
    parts = [f"the features {listed(features)}"] if features else []
    if model.head.mode != "regression" and classes != list(map(str, range(len(classes)))):
        parts.append(f"the classes {listed(classes)}")
    return [f"your model is taken to have {' and '.join(parts)}, in that order"] if parts else []


def _has_truth(dataset: Dataset) -> bool:
    graphs = dataset.data if isinstance(dataset.data, list) else [dataset.data]
    keys = [key for key in TRUTH_KEYS if key != "token_mask"]  # tokens are no part of a graph
    return any(key in graph for graph in graphs for key in keys)


def _named(entrant: Entrant) -> dict[str, Any]:
    if entrant.value is None:
        return {"explainer": Choice(spec=entrant.spec, options={}), "kind": "truth"}
    kind = "prototypes" if entrant.value.model_level else "explainer"
    return {"explainer": entrant.choice, "kind": kind}


def _covers(stored: Cell, asked: Cell, metric: Choice) -> bool:
    code = asked.code[metric.key]
    return code is not None and stored.code.get(metric.key) == code
