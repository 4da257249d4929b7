import json
from pathlib import Path

import jsonschema
import pytest

import gnnxbench
from gnnxbench.harness.store import Store
from gnnxbench.report.board import Board
from gnnxbench.report.schema import Leaderboard, json_schema

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/leaderboard.schema.json").read_text())
# Written by version 0.1.0. Never regenerate it: users have folders like it.
STORED = Path(__file__).parent / "stored_v1"


def test_the_published_schema_is_current():
    hint = "python -m gnnxbench.report.schema > docs/leaderboard.schema.json"
    assert json.loads(json_schema()) == PUBLISHED, hint


def test_a_real_run_validates(tmp_path, monkeypatch):
    monkeypatch.delenv("GNNXBENCH_DATA", raising=False)
    gnnxbench.run(["karate", "cora"], explainers=["gradients", "cam"], quick=True, out=tmp_path)
    board = json.loads((tmp_path / "leaderboard.json").read_text(), parse_constant=pytest.fail)
    jsonschema.validate(board, PUBLISHED)
    assert {row["status"] for row in board["rows"]} == {"ok", "unsupported", "skipped"}
    assert all((row["status"] == "ok") == (row["reason"] is None) for row in board["rows"])

    del board["rows"][0]["flags"]
    with pytest.raises(jsonschema.ValidationError, match="flags"):
        jsonschema.validate(board, PUBLISHED)


def test_a_stored_run_of_version_1_still_opens():
    then = Leaderboard.model_validate_json((STORED / "leaderboard.json").read_bytes())
    jsonschema.validate(json.loads((STORED / "leaderboard.json").read_text()), PUBLISHED)
    now = Board(Store(STORED)).read()
    assert now.environment == then.environment
    for new, old in zip(now.rows, then.rows, strict=True):
        assert new.model_dump(exclude={"metrics"}) == old.model_dump(exclude={"metrics"})
        assert new.metrics.keys() == old.metrics.keys()
        for name, summary in old.metrics.items():
            assert new.metrics[name].mean == pytest.approx(summary.mean)
            assert (new.metrics[name].count, new.metrics[name].rank) == (
                summary.count,
                summary.rank,
            )
