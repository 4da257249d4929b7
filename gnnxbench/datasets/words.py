"""Text as a graph of words (Rousseau and Vazirgiannis 2013), as in Section 4.3 of Nauen (2021)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch_geometric.data import Data

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.glove import Vectors

WINDOW = 3
# The thesis prints its list garbled. With this one, constant scores get the AUPRC that it reports.
REMOVED = frozenset(
    """, . 's " - ? ! / ( ) _ the be to of and a an in that it you me i is at""".split()  # noqa: SIM905
)


def spellings(tokens: Iterable[str]) -> dict[str, tuple[str, str]]:
    """For each token that stays in a graph, the two forms under which it is looked up."""
    composed = {token: normalize("NFC", token) for token in set(tokens)}
    return {t: (form, form.lower()) for t, form in composed.items() if form.lower() not in REMOVED}


@dataclass(frozen=True)
class Vocabulary:
    """The words of a corpus. A token is its own word if that has a vector, or else lower-cased."""

    ids: Mapping[str, int]  # by token, without those that are removed
    vectors: Tensor  # [words, width]; zeros for a word that has none
    known: Tensor  # [words] bool

    @classmethod
    def of(cls, tokens: Iterable[str], vectors: Vectors) -> Self:
        word_of = {
            token: exact if exact in vectors else lower
            for token, (exact, lower) in spellings(tokens).items()
        }
        words = sorted(set(word_of.values()))
        known = [word in vectors for word in words]
        if not any(known):
            raise InputError("no word of the documents has a vector; check `embeddings`")
        zeros = np.zeros_like(next(iter(vectors.values())))
        table = np.stack([vectors.get(word, zeros) for word in words])
        place = {word: position for position, word in enumerate(words)}
        ids = {token: place[word] for token, word in word_of.items()}
        return cls(ids, torch.from_numpy(table), torch.tensor(known))

    def graph(self, tokens: Sequence[str], marked: ArrayLike, *, merge: bool) -> Data:
        """A node for each token that stays, or with `merge` for each word, by first occurrence.

        Nodes that share a window are linked both ways, once, and never to themselves.
        """
        word = np.array([self.ids.get(token, -1) for token in tokens], dtype=np.int64)
        x = word[word >= 0]
        node = np.arange(len(x))
        if merge:
            _, first, group = np.unique(x, return_index=True, return_inverse=True)
            x, node = x[np.sort(first)], first.argsort().argsort()[group]
        count = len(x)
        pairs = np.concatenate([[node[:-gap], node[gap:]] for gap in range(1, WINDOW)], axis=1)
        a, b = pairs[:, pairs[0] != pairs[1]]
        keys = np.sort(np.concatenate([a * count + b, b * count + a]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        token_node = np.full(len(tokens), -1)
        token_node[word >= 0] = node
        token_mask = np.array(marked, dtype=bool)
        node_mask = np.bincount(node[token_mask[word >= 0]], minlength=count) > 0
        return Data(
            x=torch.from_numpy(x),
            edge_index=torch.from_numpy(np.stack(np.divmod(keys, count))),
            text=" ".join(tokens),
            token_node=torch.from_numpy(token_node),
            token_mask=torch.from_numpy(token_mask),
            node_mask=torch.from_numpy(node_mask).float(),
        )
