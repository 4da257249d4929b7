"""Sort stored cells into tables of comparable work, and turn each table into rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from statistics import fmean
from typing import Any

from gnnxbench.harness.cell import BASELINE, Cell, Choice, Environment, Scores, Weights, name_in
from gnnxbench.report.ranking import BySeed, over_seeds, summarize
from gnnxbench.report.schema import REMOVED, Row, Summary

# A metric is saturated if random scores come this close to its best value.
SATURATION = 0.01
# A twin has reached its `remove` if it comes this close, as in Table 6 of Nauen (2021).
REACH = 0.02
# A sound method can score a field of two nodes evenly: gradients do, on a seventh of CiteSeer.
CONSTANT_SHARE = 0.25


def tables(cells: Iterable[Cell]) -> dict[str, list[Cell]]:
    """Cells by the name of their table. Within a table, a seed has one set of weights."""
    found = defaultdict(list)
    trainings: dict[tuple[str, int], list[str]] = defaultdict(list)
    for cell in cells:
        setting, training = cell.setting, 0
        if cell.weights:
            # The same recipe gives other weights on another machine, and that is another model.
            seen = trainings[setting, cell.seed]
            if cell.weights.hash not in seen:
                seen.append(cell.weights.hash)
            training = seen.index(cell.weights.hash)
        found[sha256(f"{setting}{training}".encode()).hexdigest()[:8]].append(cell)
    return dict(found)


def grouped(cells: Iterable[Cell]) -> list[list[Cell]]:
    """The cells of one table by their row, each row's in the order of their seeds."""
    alike = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.seed):
        ending = cell.status, cell.reason, cell.weights is None
        alike[cell.explainer.key, cell.kind, ending].append(cell)
    return list(alike.values())


def rows(
    table: str, cells: Sequence[Cell], environment: Environment, against: str | None = None
) -> list[Row]:
    """The rows of one table, best first by its first metric, tested `against` one explainer."""
    groups = grouped(cells)
    metrics: list[dict[str, Summary]] = [{} for _ in groups]
    flags = [_flags(group, environment) for group in groups]
    by_metric = columns(groups)
    for name, column in by_metric.items():
        rivals = [index for index in column if groups[index][0].kind == "explainer"]
        base = next((i for i in column if groups[i][0].explainer.spec == against), None)
        summaries = summarize(column, rivals, base)
        seeds = set().union(*(column[index] for index in rivals))
        saturated = any(
            name_in(groups[index][0].explainer.spec) == BASELINE
            and _saturates(summary, next(iter(column[index].values())))
            for index, summary in summaries.items()
        )
        for index, summary in summaries.items():
            metrics[index][name] = summary
            own = column[index].keys()
            flags[index]["fewer_seeds"] |= not own >= seeds or len(own) < len(groups[index])
            flags[index][f"saturated:{name}"] = saturated

    lead = next(iter(by_metric), "")
    found = [_row(table, *parts) for parts in zip(groups, metrics, flags, strict=True)]
    return sorted(
        found,
        key=lambda row: (
            row.status != "ok",
            row.kind != "explainer",
            row.kind == "prototypes",
            _rank(row, lead) or len(found),
        ),
    )


def _rank(row: Row, metric: str) -> int | None:
    return row.metrics[metric].rank if metric in row.metrics else None


def columns(groups: Sequence[Sequence[Cell]]) -> dict[str, Mapping[int, BySeed]]:
    """For each metric's name, the scores of the groups that have it, by position."""
    found: dict[str, dict[int, dict[int, Scores]]] = defaultdict(lambda: defaultdict(dict))
    metrics: dict[str, Choice] = {}
    for index, group in enumerate(groups):
        for cell in group:
            for scores in cell.result.scores if cell.result else ():
                metrics[scores.metric.key] = scores.metric
                found[scores.metric.key][index][cell.seed] = scores
    uses = Counter(metric.spec for metric in metrics.values())
    # One spec can resolve to different options in two runs. Those are different columns.
    return {
        f"{metric.spec} {metric.options}" if uses[metric.spec] > 1 else metric.spec: found[key]
        for key, metric in metrics.items()
    }


def _saturates(summary: Summary, metric: Scores) -> bool:
    if summary.mean is None or metric.best is None:
        return False
    return (metric.best - summary.mean) * (1 if metric.higher_is_better else -1) <= SATURATION


def _flags(group: Sequence[Cell], environment: Environment) -> dict[str, bool]:
    results = [cell.result for cell in group if cell.result]
    models = [cell.weights for cell in group if cell.weights]
    task = group[0].task
    explained = len(results) * len(task.target_ids) if task else 0
    level = task.gate_options["remove"] if task and task.gate_options else None
    constant = sum(result.constant_targets for result in results)
    return {
        "quick": any(cell.task and cell.task.quick for cell in group),
        "majority_class": any(map(_guesses, models)),
        "collapsed_gate": any(model.collapsed for model in models),
        "level_not_reached": isinstance(level, float)
        and any(abs(share - level) > REACH for share in _removed(models)),
        "constant_scores": constant > CONSTANT_SHARE * explained,
        "non_finite_scores": any(result.non_finite_targets for result in results),
        "other_environment": any(cell.result and cell.environment != environment for cell in group),
        "shared_machine": any(result.shared_machine for result in results),
        "fewer_seeds": False,
    }


def _guesses(model: Weights) -> bool:
    if model.roc_auc is not None:
        return model.roc_auc <= 0.5
    if model.accuracy is None or model.majority_accuracy is None:
        return False
    return model.accuracy <= model.majority_accuracy


def _removed(models: Sequence[Weights]) -> list[float]:
    return [model.removed for model in models if model.removed is not None]


def _row(
    table: str, group: Sequence[Cell], metrics: dict[str, Summary], flags: dict[str, bool]
) -> Row:
    first = group[0]
    known: dict[str, Any] = {}
    if first.task:
        known.update(first.task.model_dump(exclude={"quick"}), targets=len(first.task.target_ids))
    if models := [cell.weights for cell in group if cell.weights]:
        known.update(
            majority_accuracy=models[0].majority_accuracy,
            features=models[0].features,
            weight_hashes=[model.hash for model in models],
        )
    if accuracies := [model.accuracy for model in models if model.accuracy is not None]:
        known.update(model_accuracy=fmean(accuracies))
    if areas := [model.roc_auc for model in models if model.roc_auc is not None]:
        known.update(model_roc_auc=fmean(areas))
    if shares := _removed(models):
        metrics[REMOVED] = over_seeds(shares)
    if results := [cell.result for cell in group if cell.result]:
        # One seed that fell back to the module is enough to slow the row.
        slowest = next((result for result in results if result.engine != "fused"), results[0])
        known.update(
            engine=slowest.engine,
            engine_reason=slowest.engine_reason,
            inapplicable=results[0].inapplicable,
            constant_targets=sum(result.constant_targets for result in results),
            non_finite_targets=sum(result.non_finite_targets for result in results),
            fit_seconds=fmean(result.fit_seconds for result in results),
            peak_bytes=max(result.peak_bytes for result in results),
        )
        if first.kind == "explainer":
            seconds = fmean(result.seconds for result in results)
            known.update(seconds_per_target=seconds / known["targets"])
        for name in dict.fromkeys(name for result in results for name in result.overall):
            values = (result.overall.get(name) for result in results)
            metrics[name] = over_seeds([value for value in values if value is not None])
    return Row(
        dataset=first.dataset.spec,
        model=first.model,
        explainer=first.explainer.spec,
        kind=first.kind,
        device=first.device,
        status=first.status,
        reason=first.reason,
        flags=[flag for flag, raised in flags.items() if raised],
        table=table,
        seeds=[cell.seed for cell in group],
        metrics=metrics,
        dataset_options=first.dataset.options,
        explainer_options=first.explainer.options,
        **known,
    )
