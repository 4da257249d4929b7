"""Scores on a document's words, as highlighted text: in HTML, or on matplotlib's axes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

from gnnxbench.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gnnxbench.core.explanations import Explanation

Scores = NDArray[np.float64]

_INK = (240, 110, 20)
_DEEPEST = 0.85  # the opacity of the highest score, on which black text is still legible
_COLUMNS, _POINTS, _LEADING = 100, 9.0, 1.6  # of a drawn page
_ADVANCE = 0.602  # the width of a character in DejaVu Sans Mono, by the font's size


def token_scores(node_scores: ArrayLike, token_node: ArrayLike) -> Scores:
    """Each token's score, which is its node's. A removed token, whose node is -1, gets NaN."""
    return np.append(np.asarray(node_scores, dtype=np.float64), np.nan)[np.asarray(token_node)]


def highlight(tokens: Sequence[str], columns: Mapping[str, ArrayLike]) -> Markup:
    """The document once for each column, side by side, shaded by its score for each token.

    A column may be a rationale, in booleans. Labels and tokens are escaped.
    """
    blocks = []
    for label, scores in columns.items():
        words = map(_word, tokens, _opacities(scores, len(tokens), label))
        blocks.append(
            Markup('<div style="flex:1 1 18em"><b>{}</b><p>{}</p></div>').format(
                label, Markup(" ").join(words)
            )
        )
    layout = "display:flex;flex-wrap:wrap;gap:1.5em;overflow-wrap:anywhere"
    return Markup('<div class="highlights" style="{}">{}</div>').format(
        layout, Markup().join(blocks)
    )


def draw(explanation: "Explanation", ax: "Axes | None" = None) -> "Axes":
    """The explained document, shaded by score, with the human rationale underlined."""
    import matplotlib.pyplot as plt  # A page of HTML does not pay for this import.
    from matplotlib.collections import PolyCollection

    graph = explanation.graph
    tokens = graph["text"].split(" ")
    scores = token_scores(explanation.node_scores, graph["token_node"].cpu())
    row, left, right = _places(tokens)
    rows, columns = row[-1] + 1, max(_COLUMNS, right.max())
    if ax is None:
        inches = np.array([columns * _ADVANCE, rows * _LEADING]) * _POINTS / 72
        page = inches + np.array([0.4, 0.6])  # with margins, and room for the title
        ax = plt.figure(figsize=tuple(page)).add_axes((*(0.2 / page), *(inches / page)))
    ax.set(xlim=(0, columns), ylim=(rows - 0.5, -0.5))
    ax.set_axis_off()
    across, down = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    size = min(across / columns / _ADVANCE, down / rows / 1.2)

    sides = [(left - 0.3, row - 0.42), (right + 0.3, row - 0.42)]
    sides += [(right + 0.3, row + 0.42), (left - 0.3, row + 0.42)]
    colors = [(*np.divide(_INK, 255), each) for each in _opacities(scores, len(tokens), "text")]
    boxes = list(np.transpose(sides, (2, 0, 1)))
    ax.add_collection(PolyCollection(boxes, facecolors=colors, linewidths=0, clip_on=False))
    style = {"family": "DejaVu Sans Mono", "size": size, "ha": "center", "va": "center_baseline"}
    for token, x, y in zip(tokens, (left + right) / 2, row, strict=True):
        # Prices would otherwise be set as formulas.
        ax.text(x, y, token, style, parse_math=False, usetex=False)
    title = f"document {explanation.target}, predicted {explanation.predicted:g}"
    if "token_mask" in graph:
        marked = graph["token_mask"].bool().cpu().numpy()
        ends = left[marked] - 0.5, right[marked] + 0.5
        ax.hlines(row[marked] + 0.42, *ends, colors="C0", linewidth=size / 7, clip_on=False)
        title += "; the human rationale is underlined"
    ax.set_title(title, fontsize=10)
    return ax


def _opacities(scores: ArrayLike, count: int, label: str) -> Scores:
    """From 0 for the lowest score, or none, to the deepest for the highest, as in Nauen (2021)."""
    values = np.asarray(scores, dtype=np.float64)
    if values.shape != (count,):
        raise InputError(f"{label} needs a score for each of {count} tokens, not {values.shape}")
    scored = np.isfinite(values)
    if not scored.any():
        return np.zeros(count)
    low, spread = values[scored].min(), np.ptp(values[scored])
    shares = (values - low) / spread if spread else np.full(count, 0.5 * (low != 0))
    return np.where(scored, shares * _DEEPEST, 0)


def _word(token: str, opacity: float) -> Markup:
    if opacity < 0.02:
        return Markup.escape(token)
    color = bytes([*_INK, round(255 * opacity)]).hex()
    return Markup('<span style="background:#{}">{}</span>').format(color, token)


def _places(tokens: Sequence[str]) -> NDArray[np.int64]:
    """[3, tokens]: each token's line, and the columns at which it starts and ends."""
    places, row, column = [], 0, 0
    for token in tokens:
        if column and column + len(token) > _COLUMNS:
            row, column = row + 1, 0
        places.append((row, column, column + len(token)))
        column += len(token) + 1
    return np.transpose(places)
