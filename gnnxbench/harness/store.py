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
from gnnxbench.harness.cell import FORMAT_VERSION, Cell, Status, name_in

_SETTLED: tuple[Status, ...] = ("ok", "unsupported")
_SETBACKS: tuple[Status, ...] = ("skipped", "failed")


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
        path = self._path(cell, cell.status)
        with self._lock:
            if cell.result and path.exists() and (before := (stored := _read(path)).result):
                scores = {one.metric.key: one for one in before.scores + cell.result.scores}
                inapplicable = dict.fromkeys(before.inapplicable + cell.result.inapplicable)
                both = {"scores": list(scores.values()), "inapplicable": list(inapplicable)}
                result = cell.result.model_copy(update=both)
                cell = cell.model_copy(update={"result": result, "code": stored.code | cell.code})
            write_atomically(path, cell.model_dump_json() + "\n")

    def resume(self, attempt: Cell) -> Cell | None:
        """The stored cell that has settled the work of `attempt`, by the same code, if any.

        It overtakes the setbacks that came after it, as the attempt would have.
        """
        if not (attempt.code and all(attempt.code.values())):
            return None
        with self._lock:
            paths = (self._path(attempt, status) for status in _SETTLED)
            stored = (_read(path) for path in paths if path.exists())
            cell = next((one for one in stored if attempt.code.items() <= one.code.items()), None)
            if cell:
                stage = attempt
                for unknown in ({}, {"weights": None}, {"task": None}, {"model": None}):
                    stage = stage.model_copy(update=unknown)
                    for status in _SETBACKS:
                        self._path(stage, status).unlink(missing_ok=True)
        return cell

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

    def _path(self, cell: Cell, status: Status) -> Path:
        # The status is part of the name, so that a failure never replaces a result.
        specs = (cell.dataset.spec, cell.model or "", cell.explainer.spec)
        names = (re.sub(r"\W", "", name_in(spec), flags=re.ASCII)[:40] for spec in specs)
        digest = sha256("\n".join(cell.work).encode()).hexdigest()[:16]
        return self._cells / f"{'-'.join(filter(None, names))}-{digest}.{status}.json"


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
