"""`python -m bench.findings`: the ranking in docs/reference.md, from the reference leaderboard."""

import gzip
from collections import defaultdict
from pathlib import Path
from statistics import median

from gnnxbench.report.schema import Leaderboard, Row
from gnnxbench.report.standings import seconds, standings

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.json.gz"
METRICS = ("integrated_fidelity", "fidelity_plus", "auroc")


def reference() -> Leaderboard:
    return Leaderboard.model_validate_json(gzip.decompress(REFERENCE.read_bytes()))


def ranking(board: Leaderboard, fewest: int = 10) -> str:
    """The report's *beats*, in the tables of ungated models, for explainers in `fewest` of them."""
    tables: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in board.rows:
        if row.status == "ok" and row.kind == "explainer" and row.gate_options is None:
            tables[row.table][row.explainer] = row
    beats = [
        {one.explainer: one.beats for one in standings(metric, list(tables.values()))}
        for metric in METRICS
    ]
    names = " | ".join(f"`{metric}`" for metric in METRICS)
    lines = [f"| Explainer | Tables | {names} | ms |", "| --- |" + " --: |" * 5]
    for name in beats[0]:
        rows = [table[name] for table in tables.values() if name in table]
        if len(rows) >= fewest:
            shares = " | ".join(f"{of[name]:.0%}" for of in beats)
            time = 1e3 * median(seconds(row) or 0 for row in rows)
            lines.append(f"| `{name}` | {len(rows)} | {shares} | {time:.1f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(ranking(reference()))
