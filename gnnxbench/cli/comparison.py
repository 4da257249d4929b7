"""A study's comparison in the terminal: a table for each setting, then the findings."""

from math import isnan

import pandas as pd
from rich.console import Console
from rich.text import Text

from gnnxbench.studies.base import Comparison


def show(comparison: Comparison, caption: str, console: Console) -> None:
    console.print(Text(caption), end="\n\n")
    for setting, part in comparison.values.groupby("setting", sort=False):
        console.print(Text(str(setting), style="bold"))
        # Unwrapped: a line broken in two would put figures under the wrong heading.
        console.print(Text(_table(part)), soft_wrap=True, end="\n\n")
    for finding in comparison.findings:
        console.print(Text.assemble(("published: ", "bold"), finding.published))
        console.print(Text.assemble(("ours: ", "bold"), finding.ours), end="\n\n")


def _table(part: pd.DataFrame) -> str:
    ends = zip(part["low"], part["high"], strict=True)
    intervals = ["-" if isnan(low) else f"{low:z.2f}..{high:z.2f}" for low, high in ends]
    shown = part.assign(low=intervals).drop(columns=["setting", "high", "note"])
    header, *lines = (
        shown.rename(columns={"low": "95% interval"})
        .to_string(index=False, na_rep="-", float_format="{:z.3f}".format)
        .splitlines()
    )
    noted = (f"{line}  {note}".rstrip() for line, note in zip(lines, part["note"], strict=True))
    return "\n".join([header, *noted])
