"""ERASER's movie reviews, or any corpus in their format, as graphs of words."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.datasets import glove
from gnnxbench.datasets.base import Dataset, Source
from gnnxbench.datasets.eraser import SPLITS, Corpus, Document
from gnnxbench.datasets.files import Files, Missing, Remote
from gnnxbench.datasets.settings import every_model
from gnnxbench.datasets.words import Vocabulary, spellings

TARGETS = 20
DEFAULT_VECTORS = "glove.6B.50d"

_REVIEWS = Remote(
    dataset="movies_linear",
    url="https://www.eraserbenchmark.com/zipped/movies.tar.gz",
    folder="ERASER",
    hashes={"movies.tar.gz": "66e18d4e6c9df9e9f5544572b0bfe92a39673f74ecbfc3859b46cedb2f5b2dee"},
    megabytes=4,
)
_VECTORS = {
    DEFAULT_VECTORS: Remote(
        dataset="movies_linear",
        url="https://nlp.stanford.edu/data/glove.6B.zip",
        folder="GloVe",
        hashes={
            "glove.6B.50d.txt": "d8f717f8dd4b545cb7f418ef9f3d0c3e6e68a6f48b97d32f8b7aae40cb31f96f"
        },
        megabytes=863,
    ),
    # This one stays packed: its text is 5.6 GB.
    "glove.840B.300d": Remote(
        dataset="movies_linear:embeddings=glove.840B.300d",
        url="https://nlp.stanford.edu/data/glove.840B.300d.zip",
        folder="GloVe",
        hashes={
            "glove.840B.300d.zip": (
                "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f"
            )
        },
        megabytes=2177,
    ),
}
# The default's rows for the words of the reviews. A data directory may hold this in its place.
_EXCERPT = replace(
    _VECTORS[DEFAULT_VECTORS],
    hashes={
        "glove.6B.50d.movies.txt.gz": (
            "3c4416b6da010f67ddd76c40172df2035a11982b7f9a50dacc4c987e11ea9eb7"
        )
    },
)


@dataclass(frozen=True, kw_only=True)
class _Movies(Source):
    """Reviews by Pang and Lee (2004), as split by DeYoung et al. (2020). Class 1 is positive.

    The rationales were marked by the annotators of Zaidan, Eisner and Piatko (2007), and those of
    the test split by the annotators of DeYoung et al.
    """

    path: Path | None = None  # another corpus: a folder, or an archive of one
    embeddings: str | Path = DEFAULT_VECTORS  # the name of a GloVe release, or a file

    remotes = (_REVIEWS, _VECTORS[DEFAULT_VECTORS])
    merge: ClassVar[bool]  # whether all occurrences of a word share a node
    pool: ClassVar[str]  # that of Tables 8 and 9 in Nauen (2021)

    def download(self, files: Files) -> None:
        if self.path is None:
            files.read([_REVIEWS])
        remote = _VECTORS.get(str(self.embeddings))
        if remote and (self.path or not self._excerpt(files)):
            files.read([remote], any_size=True)

    def load(self, files: Files) -> Dataset:
        if self.path is None:
            corpus = Corpus.unpack(*files.read([_REVIEWS]).popitem())
        else:
            corpus = Corpus.open(self.path.expanduser())
        listed = list(corpus.documents())
        forms = spellings(token for each in listed for token in each.tokens)
        empty = [each for each in listed if forms.keys().isdisjoint(each.tokens)]
        worded = [each for each in listed if not forms.keys().isdisjoint(each.tokens)]
        unmarked = [each for each in worded if not each.marked.any()]
        documents = [each for each in worded if each.marked.any()]
        notes = [*_left_out(empty, "no tokens left"), *_left_out(unmarked, "no rationale")]
        splits = _splits(documents, corpus.place, notes)
        names, labels = _classes(documents, corpus.place)

        source, vectors = self._vectors(files, {form for pair in forms.values() for form in pair})
        vocabulary = Vocabulary.of((token for each in documents for token in each.tokens), vectors)
        graphs, counts = [], torch.zeros(len(vocabulary.known), dtype=torch.long)
        for document, label in zip(documents, labels.split(1), strict=True):
            graph = vocabulary.graph(document.tokens, document.marked, merge=self.merge)
            graph.y = label
            graphs.append(graph)
            words = graph.x[graph.token_node[graph.token_node >= 0]]
            counts.index_add_(0, words, torch.ones_like(words))
        if len(unknown := counts[~vocabulary.known]):
            notes.append(
                f"{len(unknown):,} of {len(counts):,} words ({unknown.sum() / counts.sum():.2%} "
                f"of the tokens kept) are unknown to {source}, and have a vector of zeros"
            )
        training = {"epochs": 6, "lr": 0.002, "schedule": "one_cycle", "batch_size": 16}
        return Dataset(
            data=graphs,
            train=splits["train"],
            val=splits["val"],
            test=splits["test"],
            classes=len(names),
            candidates=splits["test"],
            targets=min(TARGETS, len(splits["test"])),
            model="graphconv",
            model_options=every_model(
                training | {"widths": "64-64", "pool": self.pool},
                # Nauen (2021), Table 7
                graphconv={"widths": "300-200", "activation": "leaky_relu", "mlp": "100-10-5"},
            ),
            metric_options={
                "average_precision": {"over": "tokens"},
                "auroc": {"over": "tokens"},
                "integrated_fidelity": {"samples": 5},
                "rdt_fidelity": {"samples": 20},
                "robust_fidelity_plus": {"samples": 10},
                "robust_fidelity_minus": {"samples": 10},
            },
            vectors=vocabulary.vectors,
            own=self.path is not None,
            ids=[each.name for each in documents],
            class_names=names,
            notes=tuple(notes),
        )

    def _excerpt(self, files: Files) -> dict[str, bytes]:
        if str(self.embeddings) == DEFAULT_VECTORS:
            with suppress(Missing):
                return replace(files, offline=True).read([_EXCERPT])
        return {}

    def _vectors(self, files: Files, words: Collection[str]) -> tuple[str, glove.Vectors]:
        """The name of the file that was read, and its vectors for `words`."""
        if not (remote := _VECTORS.get(str(self.embeddings))):
            path = Path(self.embeddings).expanduser()
            if not any(each.is_file() for each in (path, *path.parents)):
                raise InputError(
                    f"embeddings={self.embeddings} is neither a file nor one of "
                    f"{', '.join(_VECTORS)}"
                )
            return path.name, glove.read_file(path, words)
        try:
            found = files.read([remote])
        except Missing:
            if not (found := self._excerpt(files)):
                raise
        name, content = found.popitem()
        return name, glove.read(name, BytesIO(content), words)


class MoviesLinear(_Movies):
    """A node for each token."""

    merge, pool = False, "mean"


class MoviesComplex(_Movies):
    """A node for each word."""

    merge, pool = True, "attention"


def _left_out(documents: list[Document], why: str) -> Iterator[str]:
    if documents:
        names = ", ".join(each.name for each in documents[:3]) + ", ..." * bool(documents[3:])
        noun = "documents" if documents[1:] else "document"
        yield f"left out {len(documents):,} {noun} with {why} ({names})"


def _splits(documents: list[Document], place: str, notes: list[str]) -> dict[str, Tensor]:
    splits = {}
    for split in SPLITS:
        if not (members := [i for i, each in enumerate(documents) if each.split == split]):
            cause = f"{place}/{split}.jsonl has no document with tokens and a rationale"
            raise InputError("; ".join([cause, *notes]))
        splits[split] = torch.tensor(members)
    return splits


def _classes(documents: list[Document], place: str) -> tuple[list[str], Tensor]:
    """The labels in alphabetical order, whatever their letter case, and each document's class."""
    spelled = {each.label.casefold(): each.label for each in reversed(documents)}
    keys = sorted(spelled)
    if len(keys) < 2:
        raise InputError(f"{place}: every document has the label {keys[0]!r}; a task needs two")
    labels = torch.tensor([keys.index(each.label.casefold()) for each in documents])
    return [spelled[key] for key in keys], labels
