"""Trained weights in the cache, as safetensors."""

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

# Raise this when a change to the networks or their training makes stored weights stale.
FORMAT = 2


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Tensor]  # on the CPU
    facts: dict[str, Any]  # as JSON holds them

    @property
    def digest(self) -> str:
        """SHA-256 of the weights."""
        return hashlib.sha256(save(self.weights)).hexdigest()


def remember(cache: Path, key: dict[str, Any], make: Callable[[], Checkpoint]) -> Checkpoint:
    """The checkpoint stored under `key`. One that is missing or damaged is made and stored."""
    text = json.dumps({"format": FORMAT, **key}, sort_keys=True)
    path = cache / "models" / f"{hashlib.sha256(text.encode()).hexdigest()}.safetensors"
    if stored := _read(path):
        return stored
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            # Another process may have held the lock in order to train the same model.
            if stored := _read(path):
                return stored
            made = make()
            metadata = {"key": text, "facts": json.dumps(made.facts), "seal": _seal(made)}
            partial = path.with_suffix(".partial")
            try:
                partial.write_bytes(save(made.weights, metadata))
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write to the cache ({error}); point GNNXBENCH_CACHE at a writable folder"
        ) from None
    return made


def _seal(checkpoint: Checkpoint) -> str:
    # Safetensors checks a file's layout, but would load flipped bits.
    return hashlib.sha256(f"{checkpoint.digest}{checkpoint.facts}".encode()).hexdigest()


def _read(path: Path) -> Checkpoint | None:
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in list(file.keys())}
        stored = Checkpoint(weights, json.loads(metadata["facts"]))
        return stored if _seal(stored) == metadata["seal"] else None
    except (OSError, SafetensorError, KeyError, ValueError):
        return None
