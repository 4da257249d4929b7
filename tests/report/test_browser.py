"""The page in real Chromium, opened from its file."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from gnnxbench.report.page import write
from tests.harness.cells import finished, scores, stopped, task, weights
from tests.report.folders import ODD, changed, explanations, folder_of, named, put_explained

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]

# name: auroc, loss, seconds
ROWS = {
    "slow": (0.9, 0.4, 30),
    "fast": (0.7, 0.1, 0.03),
    ODD: (0.6, 0.3, 3),
    "random": (0.5, 0.9, 0.003),
}
PATH = [(0, 1), (1, 2)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    for name, (auroc, loss, seconds) in ROWS.items():
        curved = changed(scores([auroc] * 9), curve=np.linspace(auroc, 1, 11).tolist())
        both = curved, scores([loss] * 9, "loss", higher_is_better=False, best=0)
        cell = finished(name, *both, measured={"seconds": seconds})
        found = explanations(PATH, [auroc, loss], [0, 1, 2])
        put_explained(folder, cell, found, atoms=[6, 8, 17])
        words = finished(name, scores([auroc] * 3, ODD), dataset=named(ODD), model=ODD)
        put_explained(
            folder, words, found, text="<b>bad</b> &amp; <img/src=x>", token_node=[0, 1, 2]
        )
    prototype = {"label": 1, "probability": 0.9, "graph": 4, "nodes": [9, 3], "ends": [(3, 9)]}
    measured = {"scores": [], "prototypes": [prototype], "overall": {"density": 0.25}}
    folder_of(
        folder,
        finished("truth", scores([1] * 9), kind="truth"),
        finished("page", scores([0] * 9), kind="prototypes", measured=measured),
        stopped("broken", "failed", ODD, task=task(9), weights=weights("w0")),
    )
    return write(folder)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def page(tab, path):
    """Every test also checks that nothing else is requested, and that nothing goes wrong."""
    events = []
    listeners = {
        "request": lambda request: events.append(request.url),
        "pageerror": lambda error: events.append(error),
        "console": lambda message: events.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.goto(path.as_uri())
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert events == [path.as_uri()]


@pytest.fixture
def cora(page):
    return page.locator(".results:has([data-dataset=cora])")


def names(within, selector="tr[data-name]:visible"):
    return within.locator(selector).evaluate_all("all => all.map(one => one.dataset.name)")


def test_a_table_has_its_scores_its_ties_and_its_model(cora):
    assert "accuracy 0.900" in cora.inner_text()
    assert cora.locator("tr[data-name=fast] td").first.inner_text().split() == [
        "0.700",
        "0.700…0.700",
    ]
    assert names(cora, "tr:has(.tied)") == ["slow", "fast"]
    assert cora.locator(".overall tbody").inner_text().split() == ["page", "0.250", "0.00"]


def test_headings_sort_by_keyboard(page, cora):
    assert names(cora) == ["slow", "fast", ODD, "random", "truth"]
    cora.get_by_role("button", name="loss").focus()
    page.keyboard.press("Enter")
    assert names(cora) == ["fast", ODD, "slow", "random", "truth"]
    page.keyboard.press("Space")
    assert names(cora) == ["random", "slow", ODD, "fast", "truth"]
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert names(cora) == ["random", "fast", ODD, "slow", "truth"]
    assert cora.locator("th[aria-sort=ascending]").inner_text() == "ms per target"


def test_the_metric_chooses_the_ranks_and_the_front(page, cora):
    for metric, front in [("auroc", {"slow", "fast", "random"}), ("loss", {"fast", "random"})]:
        page.get_by_label("Metric").select_option(metric)
        assert set(names(cora, ".point.front")) == front
        order = sorted(ROWS, key=lambda name: ROWS[name][1] if metric == "loss" else -ROWS[name][0])
        assert names(page.locator("#ranks")) == order
        circles = {
            name: point.locator("circle").bounding_box()
            for name, point in zip(names(cora, ".point"), cora.locator(".point").all(), strict=True)
        }
        assert sorted(circles, key=lambda name: circles[name]["y"]) == order
        assert sorted(circles, key=lambda name: circles[name]["x"]) == [
            "random",
            "fast",
            ODD,
            "slow",
        ]


def test_filters_narrow_tables_charts_and_pictures(page, cora):
    page.get_by_label("Dataset").select_option("cora")
    assert page.locator("section:visible").count() == 1
    cora.locator(".gallery").evaluate("details => details.open = true")
    page.get_by_label("Explainers").fill("FAS")
    for part in (
        "tr[data-name]:visible",
        ".point",
        ".curves g:has(.curve)",
        ".exhibit figure:visible",
    ):
        assert sorted(names(cora, part)) == ["fast", "random"]
    page.get_by_label("Model").select_option(ODD)
    assert page.get_by_text("No table has").is_visible()


def test_molecules_and_prototypes_are_drawn(page, cora):
    figure = cora.locator("figure[data-name=slow]")
    assert figure.locator("text").all_text_contents() == ["C", "O", "Cl"]
    assert figure.locator("line").count() == 2
    cora.get_by_label("molecule 0").focus()
    page.keyboard.press("ArrowRight")
    shown = cora.locator(".exhibit:visible")
    assert shown.locator("figcaption").inner_text() == "class 1: 0.900, in graph 4"
    assert (shown.locator("circle").count(), shown.locator("line").count()) == (2, 1)


def test_names_and_documents_stay_text(page, cora):
    assert page.title() == "gnnxbench report"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert ODD in cora.locator("tbody th").all_inner_texts()
    assert f"broken: failed: {ODD}" in cora.inner_text()
    assert ODD in page.locator("#metric option").all_text_contents()
    assert page.locator(".document p").first.inner_text() == "<b>bad</b> &amp; <img/src=x>"


def test_both_themes_are_legible_and_a_phone_does_not_scroll_sideways(page):
    def lightness(part):
        color = page.evaluate(f"getComputedStyle(document.body).{part}")
        return np.mean([int(channel) for channel in color[4:-1].split(",")])

    for theme, sign in [("light", 1), ("dark", -1)]:
        page.get_by_label("Theme").select_option(theme)
        assert sign * (lightness("backgroundColor") - lightness("color")) > 180
    size = page.viewport_size
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    page.set_viewport_size(size)
