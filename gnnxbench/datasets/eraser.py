"""A corpus in ERASER's format (DeYoung et al. 2020): documents, labels and human rationales."""

import sys
import tarfile
import zipfile
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from gnnxbench.core.errors import InputError

SPLITS = ("train", "val", "test")
_LAYOUT = "train.jsonl, val.jsonl and test.jsonl, beside a folder docs or a file docs.jsonl"


class Document(NamedTuple):
    name: str
    split: str
    label: str
    tokens: list[str]
    marked: NDArray[np.bool_]  # [tokens] the union of the rationale's spans


class _Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Span(_Line):
    docid: str | None = None
    start_token: int
    end_token: int


class _Annotation(_Line):
    annotation_id: str
    classification: str | bool
    docids: list[str] | None = None
    evidences: list[list[_Span] | _Span] | None = None

    @property
    def spans(self) -> list[_Span]:
        groups = [each if isinstance(each, list) else [each] for each in self.evidences or []]
        return [span for group in groups for span in group]


class _Text(_Line):
    docid: str
    document: str


L = TypeVar("L", bound=_Line)


@dataclass(frozen=True)
class Corpus:
    place: str  # the corpus's folder, as messages name it
    files: Mapping[str, bytes]  # by their paths in that folder

    @classmethod
    def open(cls, path: Path) -> "Corpus":
        """From a folder, or a tar or zip archive of one."""
        try:
            if not path.is_dir():
                return cls.unpack(str(path), path.read_bytes())
            lists = [*path.glob("*.jsonl")] or [*path.glob("*/*.jsonl")]
            root = path / _root(str(path), [each.relative_to(path).as_posix() for each in lists])
            found = filter(Path.is_file, [*root.glob("*.jsonl"), *root.glob("docs/**/*")])
            return cls(str(root), {f.relative_to(root).as_posix(): f.read_bytes() for f in found})
        except OSError as error:
            raise InputError(f"cannot read the corpus: {error}") from None

    @classmethod
    def unpack(cls, name: str, archive: bytes) -> "Corpus":
        try:
            files = {PurePosixPath(path).as_posix(): data for path, data in _members(archive)}
        except Exception:  # One wrong byte can raise any of half a dozen unrelated types.
            raise InputError(
                f"{name} is no tar or zip archive, or is damaged. Give a folder, or an archive of "
                f"one, with {_LAYOUT}"
            ) from None
        root = _root(name, list(files))
        inside = {p.removeprefix(root): data for p, data in files.items() if p.startswith(root)}
        return cls(f"{name}/{root}".rstrip("/"), inside)

    def documents(self) -> Iterator[Document]:
        """One for each annotation. Where it covers several documents, they follow each other."""
        listed = self._lines("docs.jsonl", _Text) if "docs.jsonl" in self.files else []
        texts = {line.docid: line.document for _, line in listed}
        for split in SPLITS:
            for where, annotation in self._lines(f"{split}.jsonl", _Annotation):
                spans = annotation.spans
                cited = [span.docid for span in spans if span.docid]
                names = [*(annotation.docids or []), *cited] or [annotation.annotation_id]
                parts = {name: self._tokens(name, texts, where) for name in dict.fromkeys(names)}
                marks = {name: np.zeros(len(part), dtype=bool) for name, part in parts.items()}
                for span in spans:
                    name, start, end = span.docid or names[0], span.start_token, span.end_token
                    if not 0 <= start <= end <= len(parts[name]):
                        raise InputError(
                            f"{where}: the rationale from token {start} to {end} lies outside "
                            f"{name}, which has {len(parts[name])} tokens. Count from 0 over the "
                            "whole document, with the end excluded"
                        )
                    marks[name][start:end] = True
                if not (label := str(annotation.classification)):
                    raise InputError(f"{where}: classification is empty; give the document's label")
                tokens = [token for part in parts.values() for token in part]
                marked = np.concatenate(list(marks.values()))
                yield Document(annotation.annotation_id, split, label, tokens, marked)

    def _tokens(self, name: str, texts: Mapping[str, str], where: str) -> list[str]:
        if name not in texts and f"docs/{name}" not in self.files:
            raise InputError(f"{where}: the document {name} is missing from {self.place}/docs")
        text = texts[name].encode() if name in texts else self._content(f"docs/{name}")
        # Unlike text, bytes are not split at a no-break space, and ERASER's offsets count so too.
        return [sys.intern(token.decode()) for token in text.split()]

    def _content(self, name: str) -> bytes:
        content = self.files[name].removeprefix(BOM_UTF8)
        try:
            content.decode()
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{self.place}/{name}, line {line}: this is not UTF-8; save the file as UTF-8"
            ) from None
        return content

    def _lines(self, name: str, kind: type[L]) -> Iterator[tuple[str, L]]:
        if name not in self.files:
            raise InputError(f"{self.place} has no {name}. A corpus has {_LAYOUT}")
        for number, line in enumerate(self._content(name).splitlines(), 1):
            if not line.strip():
                continue
            where = f"{self.place}/{name}, line {number}"
            try:
                yield where, kind.model_validate_json(line)
            except ValidationError as error:
                fault = max(error.errors(), key=lambda each: len(each["loc"]))
                keys = [key for key in fault["loc"] if str(key).isidentifier() and key != "_Span"]
                raise InputError(": ".join([where, *map(str, keys), fault["msg"]])) from None


def _members(archive: bytes) -> Iterator[tuple[str, bytes]]:
    if zipfile.is_zipfile(BytesIO(archive)):
        with zipfile.ZipFile(BytesIO(archive)) as packed:
            yield from ((name, packed.read(name)) for name in packed.namelist() if name[-1] != "/")
        return
    with tarfile.open(fileobj=BytesIO(archive)) as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield member.name, file.read()


def _root(place: str, paths: list[str]) -> str:
    """The folder among `paths` that holds the corpus: empty, or ending in a slash."""
    name = f"{SPLITS[0]}.jsonl"
    roots = sorted(path.removesuffix(name) for path in paths if PurePosixPath(path).name == name)
    if not roots:
        raise InputError(f"{place} has no {name}. A corpus has {_LAYOUT}")
    if roots[0] and roots[1:]:
        raise InputError(f"{place} holds several corpora ({', '.join(roots)}); give one of them")
    return roots[0]
