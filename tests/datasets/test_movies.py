"""Text as graphs: the graphs themselves, files as people save them, and the real reviews."""

import gzip
import hashlib
import json
import os
import shutil
import zipfile
from codecs import BOM_UTF8
from dataclasses import replace
from itertools import product
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gnnxbench
from gnnxbench import InputError
from gnnxbench.datasets import movies
from gnnxbench.datasets.files import Files, Missing
from gnnxbench.datasets.movies import MoviesComplex, MoviesLinear
from gnnxbench.datasets.words import REMOVED, Vocabulary
from gnnxbench.models import MODELS
from gnnxbench.models.network import Encoded
from gnnxbench.models.words import WordVectors
from tests import corpus


@pytest.fixture
def options(tmp_path):
    return corpus.write(tmp_path)


@pytest.fixture
def load(options, no_files):
    return lambda **changed: MoviesLinear(**options | changed).load(no_files)


def append(path, line):
    with path.open("a", encoding="utf-8") as file:
        file.write((line if isinstance(line, str) else json.dumps(line)) + "\n")


def annotate(options, text, *spans, name="new.txt", label="POS"):
    """Add a document to the test split, in line 9."""
    if text is not None:
        (options["path"] / "docs" / name).write_text(text, encoding="utf-8")
    evidences = [[{"docid": name, "start_token": a, "end_token": b} for a, b in spans]]
    line = {"annotation_id": name, "classification": label, "evidences": evidences}
    append(options["path"] / "test.jsonl", line)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(["x", "y", "z", "w", "the", ","]), st.booleans())),
    st.booleans(),
)
def test_graphs_equal_a_sliding_window(pairs, merge):
    tokens, marks = zip(("x", False), *pairs, strict=True)
    vocabulary = Vocabulary.of(tokens, {"x": np.ones(2, dtype=np.float32)})
    graph = vocabulary.graph(tokens, marks, merge=merge)

    kept = [place for place, token in enumerate(tokens) if token not in REMOVED]
    keys = [tokens[place] if merge else place for place in kept]
    nodes = [list(dict.fromkeys(keys)).index(key) for key in keys]
    windows = [nodes[start : start + 3] for start in range(len(nodes))]
    edges = {(a, b) for window in windows for a, b in product(window, window) if a != b}
    assert sorted(edges) == [tuple(edge) for edge in graph.edge_index.T.tolist()]
    node_of = dict(zip(kept, nodes, strict=True))
    assert graph.token_node.tolist() == [node_of.get(place, -1) for place in range(len(tokens))]
    assert graph.x[nodes].tolist() == [vocabulary.ids[tokens[place]] for place in kept]
    assert set(graph.node_mask.nonzero()[:, 0].tolist()) == {node_of[p] for p in kept if marks[p]}
    assert (graph.text.split(" "), graph.token_mask.tolist()) == (list(tokens), list(marks))


def test_each_token_finds_its_row_of_the_file(options, load):
    append(options["embeddings"], "unused 1 2 3 4 5 6")
    append(options["embeddings"], "Witty 6 5 4 3 2 1")
    annotate(options, "The Plot is Witty", (3, 4))
    dataset = load()
    lines = options["embeddings"].read_text(encoding="utf-8").splitlines()
    rows = {word: list(map(float, rest)) for word, *rest in map(str.split, lines)}
    rows |= {"zzyzx": [0.0] * 6, "Plot": rows["plot"]}
    for graph in dataset.data:
        kept = [token for token in graph.text.split(" ") if token.lower() not in REMOVED]
        assert torch.equal(dataset.vectors[graph.x], torch.tensor([rows[t] for t in kept]))
    assert dataset.vectors.shape == (14, 6)
    assert dataset.class_names == ["NEG", "POS"]
    assert dataset.notes[0].startswith("1 of 14 words")


def test_documents_without_a_rationale_or_tokens_are_counted_and_left_out(options, load):
    whole = load()
    annotate(options, "witty plot", name="unmarked.txt")
    annotate(options, "it is the .", (0, 2), name="bare.txt")
    annotate(options, "", name="blank.txt")
    dataset = load()
    assert dataset.digest == whole.digest
    assert dataset.notes[:2] == (
        "left out 2 documents with no tokens left (bare.txt, blank.txt)",
        "left out 1 document with no rationale (unmarked.txt)",
    )


def test_files_saved_on_windows_read_as_clean_ones(options, load):
    clean = load()
    for path in [options["embeddings"], *filter(Path.is_file, options["path"].rglob("*"))]:
        path.write_bytes(BOM_UTF8 + (b"\n" + path.read_bytes()).replace(b"\n", b" \r\n\r\n"))
    assert load().digest == clean.digest


def test_accents_and_labels_match_however_they_are_written(options, load):
    clean = load()
    for path in (options["path"] / "docs").iterdir():
        path.write_text(normalize("NFD", path.read_text(encoding="utf-8")), encoding="utf-8")
    listing = options["path"] / "val.jsonl"
    listing.write_text(listing.read_text().replace("POS", "pos "))
    other = load()
    assert torch.equal(other.vectors, clean.vectors)
    for ours, theirs in zip(other.data, clean.data, strict=True):
        assert (ours.x.tolist(), ours.y) == (theirs.x.tolist(), theirs.y)


@pytest.mark.parametrize("kind", ["gztar", "zip", "parent"])
def test_archives_read_as_their_folder(tmp_path, load, kind):
    packed = kind != "parent" and shutil.make_archive(tmp_path / "c", kind, tmp_path, "corpus")
    assert load(path=packed or tmp_path).digest == load().digest


def test_an_annotation_can_cover_several_listed_documents(options, load):
    for name, text in {"premise": "a dull\nplot", "claim": "witty music"}.items():
        append(options["path"] / "docs.jsonl", {"docid": name, "document": text})
    span = {"docid": "claim", "start_token": 0, "end_token": 1}
    line = {"annotation_id": 7, "classification": "POS", "docids": ["premise", "claim"]}
    append(options["path"] / "test.jsonl", line | {"evidences": [[span]]})
    graph = load().data[-1]
    assert graph.text == "a dull plot witty music"
    assert graph.token_mask.tolist() == [False, False, False, True, False]


def test_vectors_read_alike_in_every_wrapping(tmp_path, options, load):
    clean, plain = load(), options["embeddings"].read_bytes()
    spaced = b". . . 1 2 3 4 5 6\n" + plain + b"plot name@domain.com 1 2 3 4 5 6\n"
    forms = {
        "v.gz": gzip.compress(plain),
        "spaced.txt": spaced,
        "titled.vec": b"15 6\n" + plain,
        "tabs.tsv": plain.replace(b" ", b"\t"),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
    for name, members in {"one.zip": ["a.txt"], "two.zip": ["a.txt", "b.txt"]}.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member in members:
                archive.writestr(member, plain)
    for name in [*forms, "one.zip", "two.zip/b.txt"]:
        assert load(embeddings=tmp_path / name).digest == clean.digest, name
    with pytest.raises(InputError, match=r"holds a\.txt, b\.txt"):
        load(embeddings=tmp_path / "two.zip")
    (tmp_path / "v.gz").write_bytes(forms["v.gz"][:-20])
    with pytest.raises(InputError, match=r"v\.gz is damaged"):
        load(embeddings=tmp_path / "v.gz")


@pytest.mark.parametrize("word", ["plot", "unused"])
@pytest.mark.parametrize("values", ["1 2 3 4 5", "1 2 3 4 5 6 7", "", "1 2 3 4  6"])
def test_a_ragged_vector_file_names_its_line(options, load, word, values):
    append(options["embeddings"], f"\n{word} {values}")
    with pytest.raises(InputError, match=r"vectors\.txt, line 17: .* but line 1 in 6"):
        load()


@pytest.mark.parametrize("values", ["1 2 3 nan 5 6", "1 2 3 4 5 1e60", "1,5 2 3 4 5 6"])
def test_a_vector_that_is_no_numbers_names_its_line(options, load, values):
    append(options["embeddings"], f"zzyzx {values}")
    with pytest.raises(InputError, match=r"vectors\.txt, line 16"):
        load()


@pytest.mark.parametrize("span", [(1, 3), (-1, 1), (2, 1)])
def test_a_rationale_outside_its_document_names_its_line(options, load, span):
    annotate(options, "witty plot", span)
    with pytest.raises(InputError, match=r"test\.jsonl, line 9: .* outside new\.txt"):
        load()


def test_a_missing_document_names_its_line(options, load):
    annotate(options, None, (0, 1))
    with pytest.raises(InputError, match=r"test\.jsonl, line 9: the document new\.txt is missing"):
        load()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"annotation_id": "x"', "Invalid JSON"),
        ({"annotation_id": "x"}, "classification: Field required"),
        (
            {"annotation_id": "x", "classification": 1, "evidences": [[{"end_token": 1}]]},
            "evidences: start_token: Field required",
        ),
    ],
)
def test_a_broken_annotation_names_its_line(options, load, line, cause):
    append(options["path"] / "val.jsonl", line)
    with pytest.raises(InputError, match=rf"val\.jsonl, line 9: {cause}"):
        load()


def test_other_faults_name_their_cause(tmp_path, options, load):
    with pytest.raises(InputError, match="neither a file nor one of"):
        load(embeddings="glove.6B.51d")
    with pytest.raises(InputError, match="no tar or zip archive"):
        load(path=options["embeddings"])
    with pytest.raises(InputError, match="No such file"):
        load(path=tmp_path / "nothing")
    (tmp_path / "other.txt").write_text("unused 1 2")
    with pytest.raises(InputError, match="no word of the documents has a vector"):
        load(embeddings=tmp_path / "other.txt")
    (options["path"] / "val.jsonl").write_text("")
    with pytest.raises(InputError, match=r"val\.jsonl has no document"):
        load()
    (options["path"] / "docs" / "test_0.txt").write_text("plot\ncafé", encoding="cp1252")
    with pytest.raises(InputError, match=r"test_0\.txt, line 2: this is not UTF-8"):
        load()


def test_a_named_release_is_read_from_the_data_directory(tmp_path, options, load, monkeypatch):
    name, folder = "glove.840B.300d", tmp_path / "data" / "GloVe"
    folder.mkdir(parents=True)
    files = Files(folder.parent, tmp_path / "cache", offline=True)
    source = MoviesLinear(path=options["path"], embeddings=name)
    with pytest.raises(Missing, match=f"download movies_linear:embeddings={name}"):
        source.load(files)
    with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
        archive.write(options["embeddings"], f"{name}.txt")
    hashes = {f"{name}.zip": hashlib.sha256((folder / f"{name}.zip").read_bytes()).hexdigest()}
    monkeypatch.setitem(movies._VECTORS, name, replace(movies._VECTORS[name], hashes=hashes))
    assert source.load(files).digest == load().digest


@pytest.fixture(scope="module", params=[MoviesLinear, MoviesComplex])
def reviews(request, tmp_path_factory):
    if not (folder := os.environ.get("GNNXBENCH_DATA")):
        pytest.skip("GNNXBENCH_DATA is not set")
    return request.param().load(Files(Path(folder), tmp_path_factory.mktemp("cache"), True))


def test_the_reviews_have_their_published_counts(reviews):
    parts = reviews.train, reviews.val, reviews.test
    assert [len(part) for part in parts] == [1599, 200, 199]
    totals = [sum(reviews.data[i].token_mask.numpy().mean() for i in part) for part in parts]
    shares = np.divide(totals, [1600, 200, 199])  # with the review that has no rationale
    assert shares == pytest.approx([0.093, 0.072, 0.314], abs=5e-4)
    assert "1 document with no rationale (posR_161.txt)" in reviews.notes[0]
    assert "3,697 of 40,122 words" in reviews.notes[1]


def test_constant_scores_get_the_published_figures(reviews):
    graphs = [reviews.data[i] for i in reviews.test]
    network = MODELS.create("graphconv:widths=2").build(50, 2, graphs=True)
    bound = gnnxbench.bind(Encoded(WordVectors(reviews.vectors, graphs), network), graphs)
    found = bound.from_scores(None, [torch.ones(len(graph.x)) for graph in graphs])
    means = bound.score(found, ["eraser_auprc", "average_precision:over=tokens"]).mean()
    assert means.tolist() == pytest.approx([0.547, 0.320], abs=5e-4)
