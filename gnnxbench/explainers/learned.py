"""Explainers that are fitted to a model once, and then explain any target."""

import json
from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar, Self

import torch
from pydantic import PositiveInt
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gnnxbench.core.errors import InputError
from gnnxbench.engine import Binding
from gnnxbench.engine.draws import stream_key
from gnnxbench.engine.lending import seeded
from gnnxbench.explainers import EXPLAINERS
from gnnxbench.explainers.base import Explainer

FORMAT_VERSION = 1

Weights = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class Learned(Explainer):
    # The most targets to fit on. They are drawn by the seed, whatever is explained later.
    examples: PositiveInt = 200

    # Set on the copy that `fitted` returns. They are no options, so they are no fields.
    weights: ClassVar[Weights | None] = None
    candidates: ClassVar[Tensor | None] = None  # what it was offered, unless it was loaded

    @abstractmethod
    def learn(self, binding: Binding, targets: Tensor, seed: int) -> Weights:
        """What `__call__` finds in `self.weights`. The global generator is seeded, and restored."""

    def fitted(self, binding: Binding, candidates: Tensor, seed: int) -> Self:
        key = stream_key(seed, "fit")
        candidates = candidates.unique()
        order = torch.randperm(len(candidates), generator=torch.Generator().manual_seed(key))
        targets = candidates[order[: self.examples].to(candidates.device)]
        # `torch.manual_seed` would also seed a GPU that is not yet in use, for good.
        with seeded(seed, "fit"):
            twin = self._with(self.learn(binding, targets, seed))
        vars(twin)["candidates"] = candidates.cpu()
        return twin

    def _with(self, weights: Weights) -> Self:
        twin = copy(self)
        vars(twin)["weights"] = {name: each.detach().cpu() for name, each in weights.items()}
        return twin

    def save(self, path: str | Path) -> None:
        """Write the options and what was learned as one safetensors file."""
        if self.weights is None:
            raise InputError("this explainer is not fitted; save what gnnxbench.fit returns")
        name = EXPLAINERS.describe(self).partition(":")[0]
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        metadata = {"format_version": str(FORMAT_VERSION), "explainer": json.dumps([name, options])}
        try:
            save_file(
                {key: t.contiguous().clone() for key, t in self.weights.items()}, path, metadata
            )
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from None

    @classmethod
    def load(cls, path: str | Path) -> "Learned":
        """A saved explainer. One of your own class is loaded through that class."""
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                version, (name, options) = (
                    int(metadata["format_version"]),
                    json.loads(metadata["explainer"]),
                )
                weights = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError) as error:
            raise InputError(f"{path} is no file of a fitted explainer: {error}") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}; upgrade gnnxbench to read it")
        kind = cls if name == cls.__name__ else EXPLAINERS.load(name)
        if not issubclass(kind, cls):
            raise InputError(f"{path} holds a {name}, which is no {cls.__name__}")
        return kind.configure(options)._with(weights)
