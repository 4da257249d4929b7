"""Highlighted text: the shades follow the scores, and the text stays text."""

from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from gnnxbench import InputError
from gnnxbench.report.text import draw, highlight, token_scores

TOKENS = ["<script>alert(1)</script>", "the", "$5_$", "&amp;", "naïve"]
NODES = torch.tensor([0, -1, 1, 2, 0])


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.opacities = set(), "", []
        self.feed(str(markup))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "span":
            self.opacities.append(int(dict(attrs)["style"][-2:], 16))

    def handle_data(self, data):
        self.text += data


def test_a_word_gives_its_score_to_every_occurrence():
    scores = token_scores(torch.tensor([3.0, -1.0, 2.0]), NODES)
    np.testing.assert_array_equal(scores, [3, np.nan, -1, 2, 3])


def test_the_text_stays_text():
    page = Page(highlight(TOKENS, {"<i>ours</i>": token_scores([3, -1, 1], NODES)}))
    assert page.tags == {"div", "b", "p", "span"}
    assert page.text == "<i>ours</i>" + " ".join(TOKENS)
    high, middle, again = page.opacities  # neither the lowest score nor a removed token is shaded
    assert high == again == pytest.approx(2 * middle, abs=1)


def test_a_rationale_and_degenerate_scores_can_be_shown():
    columns = {"human": [False, True, True, False, False], "zero": [0] * 5, "none": [np.nan] * 5}
    assert len(Page(highlight(TOKENS, columns)).opacities) == 2
    assert len(Page(highlight(TOKENS, {"constant": [1] * 5})).opacities) == 5
    with pytest.raises(InputError, match="each of 5 tokens"):
        highlight(TOKENS, {"nodes": [1, 2, 3]})


def test_a_drawn_document_has_every_token_once_and_none_overlap():
    tokens = TOKENS * 12
    marked = torch.arange(60) < 7
    graph = {"text": " ".join(tokens), "token_node": NODES.repeat(12), "token_mask": marked}
    item = SimpleNamespace(graph=graph, node_scores=torch.tensor([3, 1, 2]), target=4, predicted=1)
    figure = Figure(figsize=(5, 2))
    ax = draw(item, figure.subplots())
    figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == tokens
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    shades, underlines = ax.collections
    assert shades.get_facecolor()[:5, 3].argsort(kind="stable").tolist() == [1, 2, 3, 0, 4]
    assert len(underlines.get_segments()) == 7
