import re
from pathlib import Path

import pytest

import gnnxbench
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.metrics import METRICS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "bench" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/engine.md",
        "docs/kedge.md",
        "docs/learned.md",
        "docs/own-data.md",
    ],
)
def test_examples_run(page):
    scope = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)), scope)
    assert isinstance(scope["found"], gnnxbench.Explanations)
    assert scope["found"].finite.all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("registry", [EXPLAINERS, METRICS], ids=lambda registry: registry.kind)
def test_every_method_is_in_the_manual(registry):
    text = (ROOT / "docs" / f"{registry.kind}s.md").read_text()
    assert [name for name in registry if f"`{name}`" not in text] == []
