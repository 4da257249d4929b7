"""Word vectors in GloVe's text format (Pennington, Socher and Manning 2014)."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import IO
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from gnnxbench.core.errors import InputError

Vectors = dict[str, NDArray[np.float32]]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GAP = re.compile(r"[ \t]+")
_SHAPE = re.compile(r"\d+ \d+")  # the first line of word2vec's and fastText's files
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_file(path: Path, words: Collection[str]) -> Vectors:
    """As `read`. The path may lead into a zip archive: `glove.6B.zip/glove.6B.100d.txt`."""
    outer = next((each for each in path.parents if each.is_file()), path)
    member = None if outer == path else path.relative_to(outer).as_posix()
    try:
        with outer.open("rb") as file:
            return read(str(path), file, words, member)
    except OSError as error:
        raise InputError(f"cannot read the word vectors: {error}") from None


def read(name: str, file: IO[bytes], words: Collection[str], member: str | None = None) -> Vectors:
    """The vectors of those `words` that a plain, gzipped or zipped file has, in one pass."""
    try:
        with _text(name, file, member) as text:
            stripped = ((number, line.strip(" \t\n")) for number, line in enumerate(text, 1))
            return _parse(name, (each for each in stripped if each[1]), words)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is damaged ({error}); fetch it again") from None


@contextmanager
def _text(name: str, file: IO[bytes], member: str | None) -> Iterator[IO[str]]:
    magic = file.read(4)
    file.seek(0)
    with ExitStack() as opened:
        if magic == b"PK\x03\x04":
            archive = opened.enter_context(zipfile.ZipFile(file))
            file = opened.enter_context(archive.open(_member(name, archive, member)))
        elif member:
            raise InputError(f"cannot read the word vectors: there is no {name}")
        elif magic.startswith(b"\x1f\x8b"):
            file = opened.enter_context(gzip.open(file))  # type: ignore[arg-type]
        yield opened.enter_context(TextIOWrapper(file, "utf-8-sig", "surrogateescape"))


def _member(name: str, archive: zipfile.ZipFile, member: str | None) -> str:
    files = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX/"))]
    if member in files or (member is None and len(files) == 1):
        return member or files[0]
    raise InputError(
        f"{name}: the archive holds {', '.join(files) or 'nothing'}. Name one of them, as in "
        "embeddings=ARCHIVE.zip/FILE.txt"
    )


def _parse(name: str, lines: Iterator[tuple[int, str]], words: Collection[str]) -> Vectors:
    start = list(islice(lines, 2))
    if start[1:] and _SHAPE.fullmatch(start[0][1]) and len(_split(start[1][1])[1]) > 1:
        del start[0]
    if not start:
        raise InputError(f"{name} is empty. It needs a line for each word: `word 0.1 -0.2 ...`")
    first, width = start[0][0], len(_split(start[0][1])[1])
    found: Vectors = {}
    for number, line in chain(start, lines):
        word = line.partition(" ")[0]
        if not word.isascii() and _UNDECODED.search(word):
            raise InputError(f"{name}, line {number}: this is not UTF-8; save the file as UTF-8")
        # Nearly all lines are regular and unwanted, and counting is far quicker than splitting.
        regular = width and line.count(" ") == width and "  " not in line
        if regular and normalize("NFC", word) not in words:
            continue
        word, values = _split(line)
        if not values or len(values) != width:
            beside = f", but line {first} in {width}" if width else ""
            raise InputError(
                f"{name}, line {number}: the line ends in {len(values)} numbers{beside}. Each "
                "line needs a word and then the same count of numbers, separated by spaces"
            )
        if (word := normalize("NFC", word)) in words and word not in found:
            with np.errstate(over="ignore"):
                found[word] = np.array(values, dtype=np.float32)
            if not np.isfinite(found[word]).all():
                raise InputError(f"{name}, line {number}: a number is too large for float32")
    return found


def _split(line: str) -> tuple[str, list[str]]:
    """A line's entry, which may hold spaces, and the numbers that follow it."""
    fields = _GAP.split(line)
    count = len(list(takewhile(_NUMBER.fullmatch, fields[:0:-1])))
    return " ".join(fields[: len(fields) - count]), fields[len(fields) - count :]
