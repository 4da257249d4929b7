"""A results folder: a JSON file for each cell, and beside them what the cells explained."""

import os
import re
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from filelock import FileLock
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from gnnxbench.core.errors import InputError
from gnnxbench.harness.cell import FORMAT_VERSION, Cell, Packed, Status, digest, name_in
from gnnxbench.harness.current import current, merged

if TYPE_CHECKING:
    from gnnxbench.core.explanations import Explanations

# For a few targets, what a picture needs besides their scores.
Exhibits = dict[int, dict[str, Any]]

_SETTLED: tuple[Status, ...] = ("ok", "unsupported")
_SETBACKS: tuple[Status, ...] = ("skipped", "failed")


class Damaged(InputError):
    """A stored cell is not whole."""


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers, and a run that is killed, see the old file or the new one, never a part."""
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def refuse_newer(path: Path, content: bytes, field: str, known: int) -> None:
    """Raise if `content` is a JSON object whose version `field` is above `known`."""
    try:
        newer = from_json(content)[field] > known
    except (ValueError, LookupError, TypeError):
        return
    if newer:
        raise InputError(
            f"{path} was written by a newer gnnxbench: this one reads {field} {known}. "
            "Upgrade gnnxbench, or use another results folder"
        )


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cells, self._explained = folder / "cells", folder / "explanations"
        self.lock = FileLock(self._cells / ".lock")
        self._known: dict[Path, tuple[bytes, Cell]] = {}

    def create(self) -> None:
        """Make the folder, so that one that cannot be written to is refused before any work."""
        try:
            self._cells.mkdir(parents=True, exist_ok=True)
            self._explained.mkdir(exist_ok=True)
            with self.lock:
                # Cells are written under the lock, so these were left by a run that was killed.
                for folder in (self._cells, self._explained):
                    for partial in folder.glob(".*.partial"):
                        partial.unlink()
        except OSError as error:
            raise InputError(
                f"cannot store results in {self.folder}: {error.strerror}. Name another folder"
            ) from None

    def set_aside(self) -> list[Path]:
        """Rename the damaged cells, so that their work is done again. Returns the new names."""
        moved = []
        with self.lock:
            for path in self._listing():
                try:
                    self._read(path)
                except Damaged:
                    moved.append(path.replace(path.with_suffix(".damaged")))
        return moved

    def put(
        self, cell: Cell, packed: Packed | None = None, exhibits: Exhibits | None = None
    ) -> Cell:
        """Store `cell`, in place of the same work if that is there. Returns it as it is stored."""
        path = self._path(cell, cell.status)
        with self.lock:
            before = self._find(path)
            cell = merged(before, cell) if before else cell
            # The cell comes last, so that all it names is there whenever the run is killed.
            for file, content in zip(self._files(cell), packed or (), strict=False):
                if _content(file) != content:
                    write_atomically(file, content)
            if exhibits:
                text = to_json({"format_version": FORMAT_VERSION, "targets": exhibits})
                write_atomically(self._exhibits(cell), text)
            write_atomically(path, cell.model_dump_json() + "\n")
            for scores in self._files(before)[1:] if before else ():
                if scores not in self._files(cell):
                    scores.unlink(missing_ok=True)
        return cell

    def settled(self, attempt: Cell) -> list[Cell]:
        """The stored cells that did the work of `attempt`, or found it unsupported."""
        found = (self._find(self._path(attempt, status)) for status in _SETTLED)
        return [cell for cell in found if cell]

    def overtake(self, cell: Cell) -> None:
        """Drop the setbacks that came after `cell`, as doing its work again would."""
        for unknown in ({}, {"weights": None}, {"task": None}, {"model": None}):
            cell = cell.model_copy(update=unknown)
            for status in _SETBACKS:
                self._path(cell, status).unlink(missing_ok=True)

    def cells(self) -> list[Cell]:
        """The stored cells, oldest first, less those that later ones overtook."""
        return current(filter(None, map(self._read, self._listing())))

    def packed(self, cell: Cell) -> Packed | None:
        """The files of the cell's explanations, if they are there and whole."""
        if not (cell.result and (explained := cell.result.explained)):
            return None
        packed = Packed(*map(_content, self._files(cell)))
        whole = tuple(map(digest, packed)) == (explained.fields, explained.scores)
        return packed if whole else None

    def explanations(self, cell: Cell) -> "Explanations | None":
        """None for a cell of format 1, and if a file is missing or damaged."""
        # Reading only the scores must not cost the import of torch.
        from gnnxbench.harness.tensors import from_files

        packed = self.packed(cell)
        return from_files(packed, cell.result) if packed and cell.result else None

    def exhibits(self, cell: Cell) -> Exhibits:
        """For up to three of the cell's targets, what a picture needs besides their scores."""
        try:
            stored = from_json(_content(self._exhibits(cell)))["targets"]
            return {int(target): dict(facts) for target, facts in stored.items()}
        except (ValueError, LookupError, TypeError, AttributeError):
            return {}

    def _listing(self) -> list[Path]:
        # Copying a folder from macOS leaves a hidden "._" twin beside each file.
        return list(self._cells.glob("[!.]*.json"))

    def _stem(self, cell: Cell) -> str:
        specs = (cell.dataset.spec, cell.model or "", cell.explainer.spec)
        names = (re.sub(r"\W", "", name_in(spec), flags=re.ASCII)[:40] for spec in specs)
        work = sha256("\n".join(cell.work).encode()).hexdigest()[:16]
        return f"{'-'.join(filter(None, names))}-{work}"

    def _path(self, cell: Cell, status: Status) -> Path:
        # The status is part of the name, so that a failure never replaces a result.
        return self._cells / f"{self._stem(cell)}.{status}.json"

    def _files(self, cell: Cell) -> list[Path]:
        if not (cell.result and (explained := cell.result.explained)):
            return []
        stems = f"fields-{explained.fields}", f"{self._stem(cell)}-{explained.scores}"
        return [self._explained / f"{stem}.safetensors" for stem in stems]

    def _exhibits(self, cell: Cell) -> Path:
        return self._explained / f"exhibits-{digest(cell.setting.encode())}.json"

    def _find(self, path: Path) -> Cell | None:
        try:
            return self._read(path)
        except Damaged:
            return None

    def _read(self, path: Path) -> Cell | None:
        """None if it is not there: another run may have overtaken it just now."""
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        if path not in self._known or self._known[path][0] != content:
            self._known[path] = content, _parse(path, content)
        return self._known[path][1]


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _parse(path: Path, content: bytes) -> Cell:
    refuse_newer(path, content, "format_version", FORMAT_VERSION)
    try:
        return Cell.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise Damaged(
            f"{path} is damaged ({cause}). Delete that file, or run its cell again"
        ) from None
