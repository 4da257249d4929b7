"""The reference leaderboard opens, covers the catalogue, and says what the manual says."""

import re

import pytest

from bench import findings

ROOT = findings.REFERENCE.parents[1]


@pytest.fixture(scope="module")
def board():
    return findings.reference()


def test_no_cell_failed_or_was_shrunk(board):
    assert {row.status for row in board.rows} == {"ok", "unsupported", "skipped"}
    ran = [row for row in board.rows if row.status == "ok" and row.kind == "explainer"]
    assert min(row.targets for row in ran) >= 20
    assert not any("quick" in row.flags for row in ran)
    sizes = (row.metrics.get("integrated_fidelity") for row in ran)
    assert min(one.options["samples"] * one.options["steps"] for one in sizes if one) >= 80


def test_the_manual_has_its_ranking(board):
    table = findings.ranking(board)
    assert table in (ROOT / "docs" / "reference.md").read_text()
    quoted = re.findall(r"^\| `\w+` \| \d+ \|.*", (ROOT / "README.md").read_text(), re.M)
    assert quoted
    assert set(quoted) <= set(table.splitlines())
