"""A results folder: one JSON file for each cell, under `cells/`."""

import os
import re
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from filelock import FileLock
from pydantic import ValidationError
from pydantic_core import from_json

from gnnxbench.core.errors import InputError
from gnnxbench.harness.cell import FORMAT_VERSION, Cell, name_in


def write_atomically(path: Path, text: str) -> None:
    """Readers, and a run that is killed, see the old file or the new one, never a part."""
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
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
        self._cells = folder / "cells"
        self._lock = FileLock(self._cells / ".lock")

    def create(self) -> None:
        """Make the folder, so that one that cannot be written to is refused before any work."""
        try:
            self._cells.mkdir(parents=True, exist_ok=True)
            with self._lock:
                pass
        except OSError as error:
            raise InputError(
                f"cannot store results in {self.folder}: {error.strerror}. Name another folder"
            ) from None

    def put(self, cell: Cell) -> None:
        """Store `cell`. It replaces only the same work, and keeps that cell's other metrics."""
        path = self._cells / _name(cell)
        with self._lock:
            if cell.result and path.exists() and (before := _read(path).result):
                scores = {one.metric.key: one for one in before.scores + cell.result.scores}
                inapplicable = dict.fromkeys(before.inapplicable + cell.result.inapplicable)
                both = {"scores": list(scores.values()), "inapplicable": list(inapplicable)}
                cell = cell.model_copy(update={"result": cell.result.model_copy(update=both)})
            write_atomically(path, cell.model_dump_json() + "\n")

    def cells(self) -> list[Cell]:
        """The stored cells, oldest first, less the setbacks that a later attempt overtook."""
        # Copying a folder from macOS leaves a hidden "._" twin beside each file.
        stored = sorted(map(_read, self._cells.glob("[!.]*.json")), key=lambda cell: cell.finished)
        attempted: set[tuple[str, ...]] = set()
        current = []
        for cell in reversed(stored):
            work = cell.work
            if cell.result or work not in attempted:
                current.append(cell)
            attempted.update(work[: stage + 1] for stage in range(len(work)))
        return current[::-1]


def _name(cell: Cell) -> str:
    # The status is part of the name, so that a failure never replaces a result.
    specs = (cell.dataset.spec, cell.model or "", cell.explainer.spec)
    names = (re.sub(r"\W", "", name_in(spec), flags=re.ASCII)[:40] for spec in specs)
    digest = sha256("\n".join(cell.work).encode()).hexdigest()[:16]
    return f"{'-'.join(filter(None, names))}-{digest}.{cell.status}.json"


def _read(path: Path) -> Cell:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    refuse_newer(path, content, "format_version", FORMAT_VERSION)
    try:
        return Cell.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(
            f"{path} is damaged ({cause}). Delete that file and run its cell again"
        ) from None
