"""What `compare` found, in the terminal."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean

import pandas as pd
from rich.console import Console

from gnnxbench.report.changes import Changes, Place
from gnnxbench.report.wording import counted

_EXAMPLES = 3


def show(found: Changes, console: Console) -> None:
    def section(title: str, lines: Sequence[str]) -> None:
        if lines:
            console.print(title, style="bold")
            # Unwrapped: a line broken in two would put figures under the wrong heading.
            console.print("\n".join(f"  {line}" for line in lines), soft_wrap=True, end="\n\n")

    differences = [f"{how}: {_some(places)}" for how, places in found.differences.items()]
    section("The runs did different work", differences)
    section("Scores that changed beyond noise", _shifts(found))
    section("Results lost", [f"{place}: {what}" for place, what in found.losses])
    section("Time ratios, second run over first", _ratios(found))
    slower = (timing for timing in found.timings if timing.slower)
    section("Slower", [f"{timing.place}: {timing.ratio:.2f}x" for timing in slower])
    verdict = counted(found.regressions, "regression") if found.regressions else "No regression"
    if found.compared or found.regressions:
        console.print(f"{verdict}. {counted(found.compared, 'score')} compared.")


def _some(places: Sequence[Place]) -> str:
    more = f"; and {len(places) - _EXAMPLES} more" if len(places) > _EXAMPLES else ""
    return "; ".join(map(str, places[:_EXAMPLES])) + more


def _lines(records: list[dict[str, object]]) -> list[str]:
    return pd.DataFrame(records).to_string(index=False).splitlines() if records else []


def _shifts(found: Changes) -> list[str]:
    lines = _lines(
        [
            {
                "table": shift.place.table,
                "explainer": shift.place.explainer,
                "metric": shift.metric,
                "first": f"{shift.before:z.3f}",
                "second": f"{shift.after:z.3f}",
                "change": f"{shift.after - shift.before:+.3f}",
                "p": "<0.001" if shift.p_value < 0.001 else f"{shift.p_value:.3f}",
                "verdict": shift.verdict,
            }
            for shift in sorted(found.shifts, key=lambda shift: shift.verdict, reverse=True)
        ]
    )
    if any(shift.verdict == "unsure" for shift in found.shifts):
        lines.append("unsure: the weights differ, and it may be luck in training. Use more --seeds")
    return lines


def _ratios(found: Changes) -> list[str]:
    ratios = defaultdict(list)
    for timing in found.timings:
        ratios[timing.place.explainer].append(timing.ratio)
    return _lines(
        [
            {
                "explainer": explainer,
                "ratio": f"{geometric_mean(own):.2f}x",
                "lowest": f"{min(own):.2f}x",
                "highest": f"{max(own):.2f}x",
                "tables": len(own),
            }
            for explainer, own in ratios.items()
        ]
    )
