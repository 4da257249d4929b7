"""Tensors in the cache, as safetensors. Processes may share it, and it heals itself."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gnnxbench.core.errors import InputError


@dataclass(frozen=True)
class Stored:
    tensors: dict[str, Tensor]  # on the CPU
    facts: dict[str, Any]  # as JSON holds them

    @property
    def digest(self) -> str:
        """SHA-256 of the tensors."""
        return hashlib.sha256(save(self.tensors)).hexdigest()


def remember(folder: Path, key: dict[str, Any], make: Callable[[], Stored]) -> Stored:
    """The entry stored under `key`. One that is missing or damaged is made and stored."""
    text = json.dumps(key, sort_keys=True)
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()}.safetensors"
    if stored := _read(path):
        return stored
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            # Another process may have held the lock in order to make the same entry.
            if stored := _read(path):
                return stored
            made = make()
            metadata = {"key": text, "facts": json.dumps(made.facts), "seal": _seal(made)}
            partial = path.with_suffix(".partial")
            try:
                partial.write_bytes(save(made.tensors, metadata))
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write to the cache ({error}); point GNNXBENCH_CACHE at a writable folder"
        ) from None
    return made


def _seal(stored: Stored) -> str:
    # Safetensors checks a file's layout, but would load flipped bits.
    return hashlib.sha256(f"{stored.digest}{stored.facts}".encode()).hexdigest()


def _read(path: Path) -> Stored | None:
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        stored = Stored(tensors, json.loads(metadata["facts"]))
        return stored if _seal(stored) == metadata["seal"] else None
    except (OSError, SafetensorError, KeyError, ValueError):
        return None
