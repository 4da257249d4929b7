import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    with torch.random.fork_rng():
        yield


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs(path):
    board = runpy.run_path(str(path), run_name="__main__")["board"]
    assert set(board["status"]) == {"ok"}
    assert board["fidelity_plus"].notna().all()
    assert Path("results", path.stem, "report.html").exists()


def test_the_python_of_the_page_on_ones_own_work_runs():
    scope = {"__name__": __name__}
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "own.md").read_text(), re.S)
    exec("\n".join(blocks), scope)
    assert set(scope["board"]["status"]) == {"ok"}
    assert scope["found"].finite.all()
