"""A user's text file, perhaps compressed, measured in constant memory before it is parsed."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import Any, Self

from gnnxbench.core.errors import InputError
from gnnxbench.datasets.own import limits

HEAD_LINES = 30
_UNPACK: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NO_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "compressed, but not named .gz",
}
_LINE = "characters in a line"


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    head: list[str]  # the first lines
    lines: int

    @classmethod
    def survey(cls, path: Path) -> Self:
        """Refuses a file that is missing, is no text, or is past a limit."""
        path = path.expanduser()
        if not path.is_file():
            raise InputError(f"{path} is not a file (looked from {Path.cwd()}); correct the path")
        limits.check(path, "bytes", path.stat().st_size)
        with _bytes(path) as stream:
            start = stream.read(4)
        for magic, kind in _NO_TEXT.items():
            if start.startswith(magic):
                raise InputError(f"{path} is {kind}. Unpack it, or save it as a CSV file")
        wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        # Excel on Windows saves cp1252 unless it is told otherwise.
        for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
            try:
                return cls(path, encoding, *_measure(path, encoding))
            except UnicodeError:
                continue
        raise InputError(f"{path} is not text in a known encoding; save it as UTF-8")

    @contextmanager
    def open(self) -> Iterator[TextIOWrapper]:
        with _bytes(self.path) as stream, TextIOWrapper(stream, self.encoding) as text:
            yield text


@contextmanager
def _bytes(path: Path) -> Iterator[Any]:
    try:
        with _UNPACK.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read, or is damaged: {error}") from None


def _measure(path: Path, encoding: str) -> tuple[list[str], int]:
    longest = limits.LIMITS[_LINE]
    head: list[str] = []
    lines = 0
    with _bytes(path) as stream, TextIOWrapper(stream, encoding) as text:
        while True:
            block = "" if len(head) < HEAD_LINES else text.read(2**20)
            rest = text.readline(longest + 1)  # So each block ends with a whole line.
            if not (block or rest):
                return head, lines
            limits.check(path, _LINE, len(block.rpartition("\n")[2] + rest), "Is it a table?")
            if "\0" in block or "\0" in rest:
                raise InputError(f"{path} holds binary data, not text; save it as CSV in UTF-8")
            if not block:
                head.append(rest.rstrip("\n"))
            lines += block.count("\n") + (bool(rest) or not block.endswith("\n"))
            limits.check(path, "rows", lines)
            if path.suffix.lower() in _UNPACK:
                limits.check(path, "unpacked bytes", stream.tell(), "Unpack it first")
