"""Tables to take away: explainers by datasets, in CSV, Markdown and LaTeX."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from gnnxbench.core.errors import InputError
from gnnxbench.report import escaping
from gnnxbench.report.headings import Heading, headed, named
from gnnxbench.report.schema import Leaderboard, Row
from gnnxbench.report.standings import standings

# These concern the times, which the tables do not show.
_TIMING_FLAGS = {"other_environment", "shared_machine"}


class Style(NamedTuple):
    """How a format writes text, and the parts of a figure."""

    text: Callable[[str], str]
    number: str
    spread: str
    bold: str
    dagger: str
    p_value: str
    missing: str
    plus_minus: str


_STYLES = {
    "markdown": Style(escaping.markdown, "{}", "{} ± {}", "**{}**", "†", " (p {})", "–", "±"),
    "latex": Style(
        escaping.latex,
        "${}$",
        r"{} \pm {}",
        r"\mathbf{{{}}}",
        r"$^\dagger$",
        r" ($p {}$)",
        "--",
        r"$\pm$",
    ),
}


class Grid(NamedTuple):
    """One metric: for each table, the rows that have it, by explainer."""

    metric: str
    tables: dict[Heading, dict[str, Row]]

    @property
    def explainers(self) -> list[str]:
        """Best first, over all the tables."""
        return [one.explainer for one in standings(self.metric, list(self.tables.values()))]

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables.values() for row in table.values()]


def grids(board: Leaderboard, *, removed: bool) -> list[Grid]:
    tables = {heading: named(rows) for heading, rows in headed(board.rows).items()}
    names = (name for row in board.rows for name in (row.metrics if removed else row.scores))
    found = []
    for metric in dict.fromkeys(names):
        having = {
            heading: {name: row for name, row in table.items() if metric in row.metrics}
            for heading, table in tables.items()
        }
        found.append(Grid(metric, {heading: table for heading, table in having.items() if table}))
    if not found:
        raise InputError("these results have no scores: no cell has run to its end")
    return found


def summary(found: Sequence[Grid], form: str, against: str | None = None) -> str:
    if form == "csv":
        return plain(_numbers(found, against), form)
    return "\n".join(_typeset(grid, form, against) for grid in found)


def plain(frame: pd.DataFrame, form: str) -> str:
    """A frame of names and numbers, as it is."""
    if form == "json":
        return frame.to_json(orient="records", double_precision=15) + "\n"
    escape = escaping.spreadsheet if form == "csv" else _STYLES[form].text
    frame = frame.copy()
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = frame[column].map({text: escape(text) for text in frame[column].unique()})
    frame = frame.rename(columns=escape)
    if form == "csv":
        return frame.to_csv(index=False, lineterminator="\n")
    style = _STYLES[form]
    for column in frame.select_dtypes("floating"):
        shown = frame[column].map(lambda x: style.number.format(f"{x:z.6g}"), na_action="ignore")
        frame[column] = shown.astype(object).fillna(style.missing)
    if form == "markdown":
        return frame.to_markdown(index=False, disable_numparse=True) + "\n"
    return frame.to_latex(index=False, longtable=True)


def _numbers(found: Sequence[Grid], against: str | None) -> pd.DataFrame:
    """One frame for all metrics. A deviation has its own column, so that every figure is one."""
    parts = {"mean": "mean", "deviation": "deviation"} | ({"p_against": "p"} if against else {})
    headings = sorted({heading for grid in found for heading in grid.tables})
    figures = [f"{heading} {suffix}" for heading in headings for suffix in parts.values()]
    records = [
        {"metric": grid.metric, "explainer": explainer}
        | {
            f"{heading} {suffix}": getattr(table[explainer].metrics[grid.metric], part)
            for heading, table in grid.tables.items()
            if explainer in table
            for part, suffix in parts.items()
        }
        for grid in found
        for explainer in grid.explainers
    ]
    frame = pd.DataFrame(records, columns=["metric", "explainer", *figures])
    return frame.astype(dict.fromkeys(figures, float))


def _typeset(grid: Grid, form: str, against: str | None) -> str:
    style, tables = _STYLES[form], grid.tables.values()
    lines = [
        [style.text(name), *(_cell(table.get(name), grid.metric, style) for table in tables)]
        for name in grid.explainers
    ]
    accuracies = [_accuracy(list(table.values()), style) for table in tables]
    lines.append(["model accuracy", *accuracies])
    caption = _caption(grid, style, against)
    if form == "markdown":
        names = ["explainer", *(style.text(str(heading)) for heading in grid.tables)]
        table = pd.DataFrame(lines, columns=names).to_markdown(
            index=False, disable_numparse=True, colalign=["left"] + ["right"] * len(tables)
        )
        return f"### {style.text(grid.metric)}\n\n{table}\n\n{caption}\n"
    header = [("", "explainer"), *(tuple(map(style.text, heading)) for heading in grid.tables)]
    text = pd.DataFrame(lines, columns=pd.MultiIndex.from_tuples(header)).to_latex(
        index=False,
        column_format="l" + "c" * len(tables),
        multicolumn_format="c",
        caption=f"{style.text(grid.metric)}. {caption}",
    )
    above, _, below = text.rpartition("\nmodel accuracy &")
    table = f"{above}\n\\midrule\nmodel accuracy &{below}"
    return table.replace("\\begin{table}\n", "\\begin{table}\n\\centering\n", 1)


def _cell(row: Row | None, metric: str, style: Style) -> str:
    if row is None or (one := row.metrics[metric]).mean is None:
        return style.missing
    text = f"{one.mean:z.3f}"
    if one.deviation is not None:
        text = style.spread.format(text, f"{one.deviation:.3f}")
    text = style.number.format(style.bold.format(text) if one.tied else text)
    if _flags(row, metric):
        text += style.dagger
    if (p := one.p_against) is not None:
        text += style.p_value.format("< 0.001" if p < 0.001 else f"= {p:.3f}")
    return text


def _accuracy(rows: Sequence[Row], style: Style) -> str:
    accuracy = max(rows, key=lambda row: len(row.seeds)).model_accuracy
    return style.missing if accuracy is None else style.number.format(f"{accuracy:.3f}")


def _flags(row: Row, metric: str) -> list[str]:
    """Those that bear on this metric."""
    own = ("saturated" if flag == f"saturated:{metric}" else flag for flag in row.flags)
    return [flag for flag in own if flag not in _TIMING_FLAGS and ":" not in flag]


def _caption(grid: Grid, style: Style, against: str | None) -> str:
    summaries = [row.metrics[grid.metric] for row in grid.rows]
    fewest, *_, most = sorted(len(row.seeds) for row in grid.rows * 2)
    seeds = str(most) if fewest == most else f"{fewest} to {most}"
    spread = f"Mean {style.plus_minus} standard deviation over {seeds} seeds."
    sentences = [spread if most > 1 else "One seed."]
    if (higher := summaries[0].higher_is_better) is not None:
        sentences.append(f"{'Higher' if higher else 'Lower'} is better.")
        sentences.append("Bold: best, or tied with the best (paired bootstrap, Holm-corrected).")
    if any(row.kind == "truth" for row in grid.rows):
        sentences.append("The row truth is the ground truth, and is not ranked.")
    if against and any(one.p_against is not None for one in summaries):
        sentences.append(f"The p-values are against {style.text(against)}, by the same test.")
    if flags := dict.fromkeys(flag for row in grid.rows for flag in _flags(row, grid.metric)):
        sentences.append(f"{style.dagger} Flagged: {style.text(', '.join(flags))}.")
    return " ".join(sentences)
