"""Which of a folder's cells, stored over many runs, belong on its board."""

from collections.abc import Iterable

from gnnxbench.harness.cell import Cell, Choice, Record


def current(stored: Iterable[Cell]) -> list[Cell]:
    """Oldest first."""
    cells = sorted(stored, key=lambda cell: cell.finished)
    return _without_overtaken(_of_the_last_editions(_upgraded(cells)))


def merged(stored: Cell, cell: Cell) -> Cell:
    """`cell` with the other metrics of `stored`, unless those judged other explanations."""
    before, after = stored.result, cell.result
    if not (before and after):
        return cell
    old, new = before.explained, after.explained
    if old and new and old.scores != new.scores and (new.code is None or new.code != old.code):
        return cell
    scores = {one.metric.key: one for one in before.scores + after.scores}
    scored = {one.metric.spec for one in scores.values()}
    left_out = [spec for spec in before.inapplicable + after.inapplicable if spec not in scored]
    both = {"scores": list(scores.values()), "inapplicable": list(dict.fromkeys(left_out))}
    result = after.model_copy(update=both)
    return cell.model_copy(update={"result": result, "code": stored.code | cell.code})


def _without_overtaken(cells: list[Cell]) -> list[Cell]:
    """Less the setbacks whose work was attempted again."""
    attempted: set[tuple[str, ...]] = set()
    kept = []
    for cell in reversed(cells):
        work = cell.work
        if cell.result or work not in attempted:
            kept.append(cell)
        attempted.update(work[: stage + 1] for stage in range(len(work)))
    return kept[::-1]


def _of_the_last_editions(cells: list[Cell]) -> list[Cell]:
    """Less what a user's code did before it was edited: a mean must not mix two methods."""
    own = [(cell, one) for cell in cells for one in _choices(cell) if one.edition and cell.result]
    last = {(cell.setting, choice.key): choice.edition for cell, choice in own}

    def stale(cell: Cell, choice: Choice) -> bool:
        return bool(choice.edition) and choice.edition != last[cell.setting, choice.key]

    kept = []
    for cell in cells:
        if cell.result and stale(cell, cell.explainer):
            continue
        if cell.result and any(stale(cell, one.metric) for one in cell.result.scores):
            scores = [one for one in cell.result.scores if not stale(cell, one.metric)]
            result = cell.result.model_copy(update={"scores": scores})
            cell = cell.model_copy(update={"result": result})
        kept.append(cell)
    return kept


def _choices(cell: Cell) -> list[Choice]:
    metrics = [one.metric for one in cell.result.scores] if cell.result else []
    return [cell.dataset, cell.explainer, *metrics]


def _upgraded(cells: list[Cell]) -> list[Cell]:
    """Options were added since format 1. A spec that only gained some is still the same spec."""
    if len({cell.format_version for cell in cells}) < 2:
        return cells
    newer = {one.key: one for cell in cells if cell.format_version > 1 for one in _choices(cell)}

    def today(old: Choice) -> Choice:
        same = (one for one in newer.values() if one.spec == old.spec)
        return next((one for one in same if old.options.items() <= one.options.items()), old)

    by_work: dict[tuple[str, ...], Cell] = {}
    for cell in cells:
        if cell.format_version == 1:
            changes: dict[str, Record] = {"dataset": today(cell.dataset)}
            changes["explainer"] = today(cell.explainer)
            if result := cell.result:
                scores = [s.model_copy(update={"metric": today(s.metric)}) for s in result.scores]
                changes["result"] = result.model_copy(update={"scores": scores})
            cell = cell.model_copy(update=changes)
        before = by_work.pop((cell.status, *cell.work), None)
        by_work[cell.status, *cell.work] = merged(before, cell) if before else cell
    return list(by_work.values())
